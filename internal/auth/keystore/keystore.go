// Package keystore reads Java's key stores, in the formats JKS and PKCS #12. No error shows a password.
package keystore

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Passwords opens a store. An empty Key means that the keys have the store's password.
type Passwords struct{ Store, Key string }

// format is the contents of one file.
type format interface {
	// aliases lists the entries that have a private key.
	aliases() []string
	// key returns such an entry: its key, and its chain with the key's own certificate first.
	key(alias string) (crypto.PrivateKey, []*x509.Certificate, error)
	// trusted returns what Java trusts in a store: the trusted entries, and each key's own certificate.
	trusted() ([]*x509.Certificate, error)
}

var errPassword = errors.New("the store's password is wrong, or the file is damaged")

func open(data []byte, passwords Passwords) (format, error) {
	switch {
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")):
		return openJKS(data, passwords)
	case bytes.HasPrefix(data, []byte("\xce\xce\xce\xce")):
		return nil, errors.New("it is a JCEKS store: convert it with keytool -importkeystore -deststoretype pkcs12")
	case bytes.Contains(data, []byte("-----BEGIN ")):
		return nil, errors.New("it is a PEM file: give those as cert, key and client-ca")
	case bytes.HasPrefix(data, []byte{0x30}): // an ASN.1 sequence
		return openPKCS12(data, passwords)
	}
	return nil, errors.New("it is neither a JKS nor a PKCS #12 store")
}

// KeyPair returns the key with the given alias, and its chain. Without an alias, the store must have only one key.
func KeyPair(data []byte, passwords Passwords, alias string) (tls.Certificate, error) {
	store, err := open(data, passwords)
	if err != nil {
		return tls.Certificate{}, err
	}
	if alias, err = choose(store.aliases(), alias); err != nil {
		return tls.Certificate{}, err
	}
	key, chain, err := store.key(alias)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("the key %q: %w", alias, err)
	}
	if len(chain) == 0 || !certifies(chain[0], key) {
		return tls.Certificate{}, fmt.Errorf("the key %q has no certificate, or is not an RSA, EC or Ed25519 key", alias)
	}
	pair := tls.Certificate{PrivateKey: key, Leaf: chain[0]}
	for _, c := range chain {
		pair.Certificate = append(pair.Certificate, c.Raw)
	}
	return pair, nil
}

// choose ignores the letter case of an alias, as Java does.
func choose(aliases []string, wanted string) (string, error) {
	switch i := slices.IndexFunc(aliases, func(alias string) bool { return strings.EqualFold(alias, wanted) }); {
	case len(aliases) == 0:
		return "", errors.New("it holds no private key, so it may be a trust store")
	case wanted == "" && len(aliases) == 1:
		return aliases[0], nil
	case wanted == "":
		return "", fmt.Errorf("it holds the keys %q: choose one with key-alias", aliases)
	case i < 0:
		return "", fmt.Errorf("it has no key %q: set key-alias to one of %q", wanted, aliases)
	default:
		return aliases[i], nil
	}
}

func certifies(c *x509.Certificate, key crypto.PrivateKey) bool {
	signer, canSign := key.(crypto.Signer)
	public, canCompare := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	return canSign && canCompare && public.Equal(signer.Public())
}

// Trusted returns the certificates that Java trusts in a store, of which there must be at least one.
func Trusted(data []byte, password string) ([]*x509.Certificate, error) {
	store, err := open(data, Passwords{Store: password})
	if err != nil {
		return nil, err
	}
	trusted, err := store.trusted()
	if err == nil && len(trusted) == 0 {
		return nil, errors.New("it holds no certificate")
	}
	return trusted, err
}
