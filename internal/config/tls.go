package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/internal/auth"
)

// TLS is off unless Cert or KeyStore is set.
type TLS struct {
	Cert                   Path `key:"cert" flag:"a PEM file with the broker's certificate chain, which turns TLS on"`
	Key                    Path `key:"key" flag:"a PEM file with the certificate's private key"`
	KeyStore               Path `key:"key-store" flag:"a JKS or PKCS #12 file with the certificate and its key, in place of the PEM files"`
	KeyStorePasswordFile   Path `key:"key-store-password-file" flag:"a file with the key store's password"`
	KeyPasswordFile        Path `key:"key-password-file" flag:"a file with the key's password, if that is not the store's"`
	KeyAlias               Name `key:"key-alias" flag:"the key's alias, if the store has several keys"`
	ClientCA               Path `key:"client-ca" flag:"a PEM file with the authorities whose certificates clients must show"`
	TrustStore             Path `key:"trust-store" flag:"a JKS or PKCS #12 file with those authorities, in place of the PEM file"`
	TrustStorePasswordFile Path `key:"trust-store-password-file" flag:"a file with the trust store's password"`
	ClientOptional         Bool `key:"client-optional" flag:"also let in clients that show no certificate"`
	// Except lists the protocols whose listeners stay plain.
	Except []Protocol `key:"except"`

	// off is set by "tls: off".
	off bool
}

// turnOff implements optionalSection.
func (t *TLS) turnOff() { *t = TLS{off: true} }

// On reports whether there is a certificate.
func (t *TLS) On() bool { return t.Cert != "" || t.KeyStore != "" }

// Covers reports whether a listener without TLS settings of its own uses these.
func (t *TLS) Covers(p Protocol) bool { return t.On() && !slices.Contains(t.Except, p) }

func (t *TLS) verifiesClients() bool { return t != nil && (t.ClientCA != "" || t.TrustStore != "") }

// Files returns what auth.LoadTLS takes.
func (t *TLS) Files() auth.TLSFiles {
	return auth.TLSFiles{
		Cert: string(t.Cert), Key: string(t.Key), KeyStore: string(t.KeyStore), KeyStorePasswordFile: string(t.KeyStorePasswordFile),
		KeyPasswordFile: string(t.KeyPasswordFile), KeyAlias: string(t.KeyAlias), ClientCA: string(t.ClientCA), TrustStore: string(t.TrustStore),
		TrustStorePasswordFile: string(t.TrustStorePasswordFile), ClientOptional: bool(t.ClientOptional),
	}
}

func (t *TLS) checkFiles() error {
	for _, rule := range []struct {
		key, needs string
		broken     bool
	}{
		{"key-store-password-file", "key-store", t.KeyStorePasswordFile != "" && t.KeyStore == ""},
		{"key-password-file", "key-store", t.KeyPasswordFile != "" && t.KeyStore == ""},
		{"key-alias", "key-store", t.KeyAlias != "" && t.KeyStore == ""},
		{"trust-store-password-file", "trust-store", t.TrustStorePasswordFile != "" && t.TrustStore == ""},
		{"client-optional", "client-ca or tls.trust-store", bool(t.ClientOptional) && !t.verifiesClients()},
	} {
		if rule.broken {
			return fmt.Errorf("tls.%s needs tls.%s", rule.key, rule.needs)
		}
	}
	switch {
	case t.KeyStore != "" && (t.Cert != "" || t.Key != ""):
		return errors.New("give either tls.key-store, or tls.cert and tls.key")
	case t.TrustStore != "" && t.ClientCA != "":
		return errors.New("give either tls.trust-store or tls.client-ca")
	case !t.On() && (t.Key != "" || t.verifiesClients()):
		return errors.New("tls.cert is missing: give the PEM file with the broker's certificate, or a tls.key-store")
	case t.Cert != "" && t.Key == "":
		return errors.New("tls.key is missing: give the PEM file with the certificate's private key, which may be the same file")
	}
	return nil
}

// verifiesClients reports whether any TLS settings ask for clients' certificates.
func (c *Config) verifiesClients() bool {
	return c.TLS.verifiesClients() || slices.ContainsFunc(c.Listeners, func(l Listener) bool { return l.TLS.verifiesClients() })
}
