package auth

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"
)

// Expiry says when the certificates in a file stop working.
type Expiry struct {
	// Setting is the flag that names the file, without its dashes, or a key such as listeners.NAME.tls.cert.
	Setting, File string
	At            time.Time
	// Soon is set once the certificate is due for renewal, and stays set after At.
	Soon bool
}

// A certificate is due for renewal in the last quarter of its life, or in its last maxNotice if that is shorter.
// Automatic renewal, such as ACME's, has normally happened by then.
const maxNotice = 30 * 24 * time.Hour

func expiryOf(setting, file string, c *x509.Certificate, now time.Time) Expiry {
	notice := min(c.NotAfter.Sub(c.NotBefore)/4, maxNotice)
	return Expiry{Setting: setting, File: file, At: c.NotAfter, Soon: now.After(c.NotAfter.Add(-notice))}
}

// Expiries returns an entry for the broker's own certificate, and one for the authorities if there are any. Like a
// handshake, it first reloads files that have changed.
func (t *TLS) Expiries() []Expiry {
	now, m := time.Now(), t.refreshed()
	key, file := t.ownSource()
	expiries := []Expiry{expiryOf(t.settings.expiryPrefix+key, file, slices.MinFunc(m.chain, byEnd), now)}
	if len(m.authorities) > 0 {
		key, file = t.authoritySource()
		expiries = append(expiries, expiryOf(t.settings.expiryPrefix+key, file, t.nextAuthorityToEnd(m, now), now))
	}
	return expiries
}

func byEnd(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

// nextAuthorityToEnd picks the authority whose expiry matters. It ignores authorities that were replaced and are
// still in the file.
func (t *TLS) nextAuthorityToEnd(m *loadedFiles, now time.Time) *x509.Certificate {
	var issuers, valid []*x509.Certificate
	for _, authority := range m.authorities {
		if t.settings.signsOwn && m.chain[len(m.chain)-1].CheckSignatureFrom(authority) == nil {
			issuers = append(issuers, authority)
		}
		if !now.After(authority.NotAfter) {
			valid = append(valid, authority)
		}
	}
	switch {
	case len(issuers) > 0:
		return slices.MaxFunc(issuers, byEnd)
	case len(valid) > 0:
		return slices.MinFunc(valid, byEnd)
	}
	return slices.MaxFunc(m.authorities, byEnd)
}

// parseCertificates skips what is not a certificate, as an x509.CertPool does.
func parseCertificates(text string) (certificates []*x509.Certificate) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			certificates = append(certificates, c)
		}
	}
	return certificates
}
