package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const maxCredentialBytes = 4 << 20

// ReadCredential returns the text of a file that holds a secret, a key or certificates. setting is the key or flag
// that named the file, and starts each error.
func ReadCredential(setting, name string) (string, error) {
	text, err := readFile(setting, name)
	// Windows editors start a file with a byte order mark, which would hide a PEM block. Remove every mark, since
	// such files may have been concatenated.
	return strings.ReplaceAll(text, "\uFEFF", ""), err
}

// ReadPassword drops only the line ending, since a password may end with a space. If the file cannot be opened, the
// error leaves out its name, which may be the password itself.
func ReadPassword(setting, name string) (string, error) {
	text, err := ReadCredential(setting, name)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return "", fmt.Errorf("%s: cannot read the file (%w): give the name of a file that holds the password", setting, pathErr.Err)
	}
	return strings.TrimRight(text, "\r\n"), err
}

// readFile returns a file's bytes as they are.
func readFile(setting, name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", setting, err)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxCredentialBytes+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return "", fmt.Errorf("%s: %w", setting, err)
	}
	if len(data) > maxCredentialBytes {
		return "", fmt.Errorf("%s: %s has over %d MiB, which is too much for credentials", setting, name, maxCredentialBytes>>20)
	}
	return string(data), nil
}

// readPEM is ReadCredential for a file that must be PEM.
func readPEM(setting, name string) (string, error) {
	text, err := ReadCredential(setting, name)
	if err == nil && !strings.Contains(text, "-----BEGIN ") {
		remedy := "convert a keystore or a DER file with openssl"
		if strings.Contains(setting, "tls.") {
			remedy = "give a Java key store as key-store or trust-store, and convert a DER file with openssl"
		}
		return "", fmt.Errorf("%s: %s is not a PEM file, which has a line that starts with -----BEGIN: %s", setting, name, remedy)
	}
	return text, err
}

// ReadAuthorities returns the certificates in a PEM file.
func ReadAuthorities(setting, name string) (*x509.CertPool, error) {
	text, err := readPEM(setting, name)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("%s: %s holds no certificate in PEM form", setting, name)
	}
	return pool, nil
}

// ReadKeyPair returns a certificate with its key. The two files may be one.
func ReadKeyPair(certSetting, certName, keySetting, keyName string) (tls.Certificate, error) {
	cert, certErr := readPEM(certSetting, certName)
	key, keyErr := readPEM(keySetting, keyName)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return parseKeyPair(certName, cert, keySetting, keyName, key)
}

func parseKeyPair(certName, cert, keySetting, keyName, key string) (tls.Certificate, error) {
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil && (strings.Contains(key, "BEGIN ENCRYPTED") || strings.Contains(key, "4,ENCRYPTED")) {
		return pair, fmt.Errorf("%s: %s has a passphrase: remove it with openssl pkey", keySetting, keyName)
	}
	if err == nil && pair.Leaf == nil { // as under GODEBUG=x509keypairleaf=0
		pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0])
	}
	if err != nil {
		return pair, fmt.Errorf("cannot use the certificate %s with the key %s: %w", certName, keyName, err)
	}
	return pair, nil
}
