package peer

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// Credentials is how nodes know one another. Whoever has them can read and change
// everything in the cluster. The zero value is none, which serves loopback only.
type Credentials struct {
	kind credentialKind
	// config returns the settings for one handshake, which the caller may change.
	config func() *tls.Config
	// trusts reports whether the certificates that a peer showed at some time would have been accepted then, with the present credentials.
	trusts func(shown []*x509.Certificate, at time.Time) bool
}

type credentialKind byte

const (
	noCredentials credentialKind = iota
	sharedSecret
	certificates
)

func (k credentialKind) String() string {
	switch k {
	case noCredentials:
		return "no credentials"
	case sharedSecret:
		return "a shared secret"
	case certificates:
		return "certificates"
	}
	return "an unknown kind of credentials"
}

// Certificates returns credentials for mutual TLS. A peer needs a certificate from
// one of the authorities and, if it is dialled, one that names its host.
// Each handshake calls current for the node's certificate and the authorities, so both can be renewed.
func Certificates(current func() (tls.Certificate, *x509.CertPool)) Credentials {
	return Credentials{kind: certificates, config: func() *tls.Config {
		own, authorities := current()
		return &tls.Config{
			MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, Certificates: []tls.Certificate{own},
			RootCAs: authorities, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert,
		}
	}, trusts: func(shown []*x509.Certificate, at time.Time) bool {
		options := x509.VerifyOptions{CurrentTime: at, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
		_, options.Roots = current()
		for _, c := range shown[1:] {
			options.Intermediates.AddCert(c)
		}
		_, err := shown[0].Verify(options)
		return err == nil
	}}
}

// Allow returns an error if the address needs credentials and there are none.
func (c Credentials) Allow(address string) error {
	if c.kind != noCredentials {
		return nil
	}
	host, _, _ := net.SplitHostPort(address) // a malformed address has no host, and is refused
	if ip, err := netip.ParseAddr(host); host == "localhost" || err == nil && ip.IsLoopback() {
		return nil
	}
	return fmt.Errorf("%s is beyond loopback, where nodes must authenticate: set --cluster-secret-file, or --cluster-cert, --cluster-key and --cluster-ca", address)
}
