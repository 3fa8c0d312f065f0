package auth

import (
	"encoding/pem"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

const stores = "keystore/testdata/"

func fileWith(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestARenewedKeyStoreIsTakenUpWithItsPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := TLSFiles{KeyStore: fileWith(t, ""), KeyStorePasswordFile: fileWith(t, "")}
		replace(t, files.KeyStore, stores+"openssl-open.p12")
		server := mustLoadTLS(t, files, io.Discard)
		want := func(name string) {
			t.Helper()
			if own, _ := server.Current(); own.Leaf.Subject.CommonName != name {
				t.Errorf("got the certificate of %s, want that of %s", own.Leaf.Subject, name)
			}
		}
		replace(t, files.KeyStore, stores+"client.p12")
		want("broker")
		replace(t, files.KeyStorePasswordFile, fileWith(t, "\uFEFFstore-secret\r\n"))
		want("Ann Müller")
	})
}

func TestACommonNameCountsForAHostOnlyWithoutDNSNames(t *testing.T) {
	files := TLSFiles{KeyStore: stores + "several.jks", KeyStorePasswordFile: fileWith(t, "store-secret"), KeyAlias: "other"}
	server := mustLoadTLS(t, files, io.Discard)
	if !server.Names("Other.example.com") || server.Names("example.com") || server.Names("127.0.0.1") {
		t.Error("the common name is not the only name")
	}
	if server.current.Load().chain[0].DNSNames = []string{"example.com"}; server.Names("other.example.com") || !server.Names("example.com") {
		t.Error("the DNS name is not the only name")
	}
}

func TestABadStoreIsNamedWithItsListener(t *testing.T) {
	password := fileWith(t, "store-secret\n")
	own := testcert.Authority(t).Issue(t, strings.Repeat("x", 1000))
	many := fileWith(t, strings.Repeat(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Leaf.Raw})), 70))
	for want, files := range map[string]TLSFiles{
		"listeners.a.tls.key-store: cannot use keystore/testdata/one.p12: it needs a password": {KeyStore: stores + "one.p12"},
		"listeners.a.tls.key-store-password-file: cannot read the file (no such file":          {KeyStore: stores + "one.p12", KeyStorePasswordFile: "store-secret"},

		"neither a JKS nor":                          {KeyStore: fileWith(t, "")},
		"give a Java key store as key-store":         {Cert: stores + "one.p12", Key: stores + "one.p12"},
		"name the file in trust-store-password-file": {KeyStore: stores + "one.p12", KeyStorePasswordFile: password, TrustStore: stores + "trust.p12"},
		"more than a TLS handshake can list":         {Cert: own.CertFile, Key: own.KeyFile, ClientCA: many},
	} {
		if _, err := LoadListenerTLS("a", files, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
