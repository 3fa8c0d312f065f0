package keystore

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// pkcs12Store is a PKCS #12 file whose password has been checked.
type pkcs12Store struct {
	data     []byte
	password string
	outline  outline
}

// javaTrustAttribute is the attribute with which keytool marks a trusted entry.
const javaTrustAttribute = "2.16.840.1.113894.746875.1.1"

func openPKCS12(data []byte, passwords Passwords) (format, error) {
	if passwords.Key != "" && passwords.Key != passwords.Store {
		return nil, errors.New("the keys of a PKCS #12 store must have the store's password, as keytool and openssl give them: drop key-password-file")
	}
	outline, err := readOutline(data)
	if err != nil {
		return nil, errors.New("it is not a PKCS #12 store in DER, or it is damaged")
	}
	// Any of the library's decoders checks the password and the checksum first. Other errors come again later.
	if _, err := pkcs12.DecodeTrustStore(data, passwords.Store); errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return nil, errPassword
	}
	return &pkcs12Store{data, passwords.Store, outline}, nil
}

func (s *pkcs12Store) aliases() []string { return slices.Sorted(slices.Values(s.outline.aliases)) }

func (s *pkcs12Store) key(alias string) (crypto.PrivateKey, []*x509.Certificate, error) {
	key, all, err := s.decode(slices.Index(s.outline.aliases, alias))
	chain, _ := cutChain(all, key)
	return key, chain, err
}

// decode returns the key at an index of outline.aliases, and every certificate in the store.
func (s *pkcs12Store) decode(index int) (_ crypto.PrivateKey, _ []*x509.Certificate, err error) {
	data := s.data
	if len(s.outline.aliases) > 1 {
		if data, err = s.outline.withOnlyKey(index, s.password); err != nil {
			return nil, nil, err
		}
	}
	key, first, others, err := pkcs12.DecodeChain(data, s.password)
	if err != nil {
		return nil, nil, err
	}
	return key, append([]*x509.Certificate{first}, others...), nil
}

// cutChain takes a key's certificate and its issuers out of a list.
func cutChain(all []*x509.Certificate, key crypto.PrivateKey) (chain, rest []*x509.Certificate) {
	rest = slices.Clone(all)
	for i := slices.IndexFunc(rest, func(c *x509.Certificate) bool { return certifies(c, key) }); i >= 0; {
		last := rest[i]
		chain, rest = append(chain, last), slices.Delete(rest, i, i+1)
		if bytes.Equal(last.RawIssuer, last.RawSubject) {
			break
		}
		// A chain is stored in order, and an authority of the same name may stand elsewhere. So look here first.
		issued := func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) }
		if i == len(rest) || !issued(rest[i]) {
			i = slices.IndexFunc(rest, issued)
		}
	}
	return chain, rest
}

func (s *pkcs12Store) trusted() ([]*x509.Certificate, error) {
	if len(s.outline.aliases) == 0 {
		trusted, err := pkcs12.DecodeTrustStore(s.data, s.password)
		if err != nil {
			return nil, fmt.Errorf("%w: add the certificates with keytool -importcert, or give them as a PEM file in client-ca", err)
		}
		return trusted, nil
	}
	// In a store with keys, the library does not say which certificates are marked as trusted. keytool stores each
	// chain and each trusted entry by itself, so the trusted entries are what remains without the chains.
	var trusted, rest []*x509.Certificate
	for i, alias := range s.outline.aliases {
		key, all, err := s.decode(i)
		if err != nil {
			return nil, fmt.Errorf("the key %q: %w", alias, err)
		}
		if i == 0 {
			rest = all
		}
		var chain []*x509.Certificate
		chain, rest = cutChain(rest, key)
		trusted = append(trusted, chain[:min(len(chain), 1)]...)
	}
	// openssl can store further certificates, which are not marked and which Java does not trust.
	withoutKeys, err := s.outline.withOnlyKey(-1, s.password)
	if err != nil {
		return nil, err
	}
	//nolint:staticcheck // only ToPEM reveals the attribute, by refusing it
	if _, err := pkcs12.ToPEM(withoutKeys, s.password); err != nil && strings.Contains(err.Error(), javaTrustAttribute) {
		trusted = append(trusted, rest...)
	}
	return trusted, nil
}
