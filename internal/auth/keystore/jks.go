package keystore

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/charmap"
)

// jksStore is a store in Java's own format.
type jksStore struct {
	jks.KeyStore
	keyPassword []byte
}

// invalidDigest is the library's error for a wrong password. It has no variable to compare with.
const invalidDigest = "got invalid digest"

func openJKS(data []byte, passwords Passwords) (format, error) {
	// The library takes each byte of a password for one of Java's characters.
	latin1 := charmap.ISO8859_1.NewEncoder()
	storePassword, storeErr := latin1.Bytes([]byte(passwords.Store))
	keyPassword, keyErr := latin1.Bytes([]byte(cmp.Or(passwords.Key, passwords.Store)))
	if storeErr != nil || keyErr != nil {
		return nil, errors.New("a password of a JKS store must be saved as UTF-8, and have only the characters of Latin-1: change it with keytool")
	}
	s := &jksStore{jks.New(jks.WithOrderedAliases(), jks.WithCaseExactAliases()), keyPassword}
	switch err := s.Load(bytes.NewReader(data), storePassword); {
	case err == nil:
	case err.Error() != invalidDigest:
		return nil, fmt.Errorf("the JKS store is damaged: %w", err)
	case passwords.Store != "":
		// The store's password only guards a checksum. Without a password, Java skips that check too.
		return nil, errPassword
	}
	return s, nil
}

func (s *jksStore) aliases() []string {
	return slices.DeleteFunc(s.Aliases(), func(alias string) bool { return !s.IsPrivateKeyEntry(alias) })
}

func (s *jksStore) key(alias string) (crypto.PrivateKey, []*x509.Certificate, error) {
	entry, err := s.GetPrivateKeyEntry(alias, s.keyPassword)
	if cause := errors.Unwrap(err); cause != nil && cause.Error() == invalidDigest {
		return nil, nil, errors.New("its password is wrong: if it differs from the store's, give it in key-password-file")
	} else if err != nil {
		return nil, nil, err
	}
	key, err := x509.ParsePKCS8PrivateKey(entry.PrivateKey)
	if err != nil {
		return nil, nil, fmt.Errorf("it is not an RSA, EC or Ed25519 key: %w", err)
	}
	chain, err := parseChain(entry.CertificateChain)
	return key, chain, err
}

func (s *jksStore) trusted() (trusted []*x509.Certificate, _ error) {
	for _, alias := range s.Aliases() {
		entry, err := s.GetTrustedCertificateEntry(alias)
		chain := []jks.Certificate{entry.Certificate}
		if s.IsPrivateKeyEntry(alias) {
			chain, err = s.GetPrivateKeyEntryCertificateChain(alias)
		}
		first, parseErr := parseChain(chain[:min(len(chain), 1)])
		if err = cmp.Or(err, parseErr); err != nil {
			return nil, fmt.Errorf("the entry %q: %w", alias, err)
		}
		trusted = append(trusted, first...)
	}
	return trusted, nil
}

func parseChain(stored []jks.Certificate) (chain []*x509.Certificate, _ error) {
	for _, c := range stored {
		parsed, err := x509.ParseCertificate(c.Content)
		if err != nil {
			return nil, err
		}
		chain = append(chain, parsed)
	}
	return chain, nil
}
