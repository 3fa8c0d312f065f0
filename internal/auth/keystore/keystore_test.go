package keystore

import (
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"testing"
)

// The stores come from keytool and openssl: see testdata/make.
const secret, keySecret = "store-secret", "schlüssel secret "

func read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAKeyComesWithItsOwnChainOnly(t *testing.T) {
	for _, c := range []struct {
		file, alias string
		passwords   Passwords
		want        string
	}{
		{"one.p12", "", Passwords{Store: secret}, "broker authority"},
		{"one.p12", "broker", Passwords{secret, secret}, "broker authority"},
		{"several.p12", "Broker", Passwords{Store: secret}, "broker authority"},
		{"several.p12", "other", Passwords{Store: secret}, "other.example.com"},
		{"several-java8.p12", "broker", Passwords{Store: secret}, "broker authority"},
		{"several.jks", "BROKER", Passwords{Store: secret}, "broker authority"},
		{"several.jks", "other", Passwords{Store: secret}, "other.example.com"},
		{"key-password.jks", "", Passwords{secret, keySecret}, "broker authority"},
		{"openssl.p12", "", Passwords{Store: secret}, "broker authority"},
		{"openssl-legacy.p12", "", Passwords{Store: secret}, "broker authority"},
		{"openssl-open.p12", "1", Passwords{}, "broker authority"},
	} {
		pair, err := KeyPair(read(t, c.file), c.passwords, c.alias)
		var names []string
		for _, der := range pair.Certificate {
			parsed, _ := x509.ParseCertificate(der)
			names = append(names, parsed.Subject.CommonName)
		}
		if got := strings.Join(names, " "); err != nil || got != c.want {
			t.Errorf("%s, alias %q: got %q, %v; want %q", c.file, c.alias, got, err, c.want)
		}
	}
}

// Java trusts a key's own certificate, but not the authority that signed it, which may be a public one.
func TestAStoreTrustsWhatJavaTrusts(t *testing.T) {
	for _, c := range []struct{ file, password, want string }{
		{"trust.p12", secret, "Ann Müller"},
		{"trust.jks", secret, "Ann Müller"},
		{"trust.jks", "", "Ann Müller"},
		{"one.p12", secret, "authority, broker"},
		{"several.p12", secret, "Ann Müller, broker, other.example.com"},
		{"several-java8.p12", secret, "Ann Müller, broker, other.example.com"},
		{"several.jks", secret, "Ann Müller, broker, other.example.com"},
		{"key-password.jks", secret, "broker"},
		{"openssl.p12", secret, "broker"},
	} {
		trusted, err := Trusted(read(t, c.file), c.password)
		var names []string
		for _, certificate := range trusted {
			names = append(names, certificate.Subject.CommonName)
		}
		if slices.Sort(names); err != nil || strings.Join(names, ", ") != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.file, names, err, c.want)
		}
	}
}

func TestAnErrorNamesTheCauseAndNoPassword(t *testing.T) {
	const wrong = "wrong-secret"
	want := func(file string, err error, text string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", file, err, text)
		}
	}
	for _, c := range []struct {
		file, alias string
		passwords   Passwords
		want        string
	}{
		{"one.p12", "", Passwords{Store: wrong}, "the store's password is wrong"},
		{"several.p12", "broker", Passwords{Store: wrong}, "the store's password is wrong"},
		{"several.jks", "broker", Passwords{Store: wrong}, "the store's password is wrong"},
		{"several.jks", "broker", Passwords{Store: "secret€"}, "Latin-1"},
		{"key-password.jks", "", Passwords{Store: secret}, `the key "broker": its password is wrong: if it differs`},
		{"key-password.jks", "", Passwords{secret, wrong}, "its password is wrong"},
		{"one.p12", "", Passwords{secret, wrong}, "drop key-password-file"},
		{"several.p12", "", Passwords{Store: secret}, `the keys ["broker" "other"]: choose one with key-alias`},
		{"several.jks", "client", Passwords{Store: secret}, `no key "client": set key-alias to one of ["broker" "other"]`},
		{"trust.p12", "", Passwords{Store: secret}, "no private key"},
		{"trust.jks", "", Passwords{Store: secret}, "no private key"},
		{"client.jceks", "", Passwords{Store: secret}, "JCEKS"},
		{"ca.pem", "", Passwords{}, "PEM file"},
		{"subjects.txt", "", Passwords{}, "neither a JKS nor"},
	} {
		_, err := KeyPair(read(t, c.file), c.passwords, c.alias)
		want(c.file, err, c.want)
	}
	for file, text := range map[string]string{"trust.p12": "password is wrong", "trust.jks": "password is wrong"} {
		_, err := Trusted(read(t, file), wrong)
		want(file, err, text)
	}
	_, err := Trusted(read(t, "openssl-certificates.p12"), secret)
	want("openssl-certificates.p12", err, "keytool -importcert")
}

// A renewal may be read halfway through its write.
func TestAStoreThatIsCutShortOrChangedIsRefused(t *testing.T) {
	for _, file := range []string{"several.jks", "several.p12"} {
		whole := read(t, file)
		for size := range whole {
			if _, err := KeyPair(whole[:size], Passwords{Store: secret}, "broker"); err == nil {
				t.Fatalf("took the first %d bytes of %s", size, file)
			}
		}
		for at := 100; at < len(whole)-100; at += len(whole) / 20 {
			changed := slices.Clone(whole)
			changed[at] ^= 1
			if _, err := KeyPair(changed, Passwords{Store: secret}, "broker"); err == nil {
				t.Errorf("took %s with a change at %d", file, at)
			}
		}
	}
}
