package peer

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
)

// Credentials is how nodes know one another. Whoever has them can read and change
// everything in the cluster. The zero value is none, which serves loopback only.
type Credentials struct {
	kind credentialKind
	// config returns the settings for one handshake, which the caller must not change.
	config func() *tls.Config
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

const (
	minSecretBytes = 16
	// Anyone who connects sees the public key and can test guesses against it, so guesses are made costly.
	secretRounds = 100_000
)

// Secret returns credentials made from a shared secret. Every holder derives the
// same key from it, and accepts a TLS peer only if it has that key.
func Secret(secret string) (Credentials, error) {
	if len(secret) < minSecretBytes {
		return Credentials{}, fmt.Errorf("the cluster's secret has %d bytes and needs at least %d: make one with `openssl rand -hex 32`", len(secret), minSecretBytes)
	}
	seed, err := pbkdf2.Key(sha256.New, secret, []byte("KeelMQ peer key 1"), secretRounds, ed25519.SeedSize)
	if err != nil {
		return Credentials{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return Credentials{}, err
	}
	config := &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		// The comparison below takes the place of a chain of trust, in both directions.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the two sides have different cluster secrets")
			}
			return nil
		},
	}
	return Credentials{sharedSecret, func() *tls.Config { return config }}, nil
}

// Certificates returns credentials for mutual TLS. A peer needs a certificate from
// one of the authorities and, if it is dialled, one that names its host.
// Each handshake calls current for the node's certificate and the authorities, so both can be renewed.
func Certificates(current func() (tls.Certificate, *x509.CertPool)) Credentials {
	return Credentials{certificates, func() *tls.Config {
		own, authorities := current()
		return &tls.Config{
			MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, Certificates: []tls.Certificate{own},
			RootCAs: authorities, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert,
		}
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
