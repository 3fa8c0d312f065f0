package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"os"
	"strings"
	"testing"
)

func TestASubjectMatchesAsKeytoolAndOpenSSLPrintIt(t *testing.T) {
	certificate, certErr := os.ReadFile("keystore/testdata/client.pem")
	printed, err := os.ReadFile("keystore/testdata/subjects.txt")
	lines := strings.Split(strings.TrimSpace(string(printed)), "\n")
	if certErr != nil || err != nil || len(lines) != 2 {
		t.Fatal(certErr, err, lines)
	}
	for _, line := range lines {
		if got, err := ParseSubject(line); err != nil || got != subjectOf(parseCertificates(string(certificate))[0]) {
			t.Errorf("%s gave %s, %v", line, got, err)
		}
	}
}

func TestOnlyTheWholeSubjectMatches(t *testing.T) {
	of := func(name pkix.Name) Subject {
		raw, err := asn1.Marshal(name.ToRDNSequence())
		if err != nil {
			t.Fatal(err)
		}
		return subjectOf(&x509.Certificate{RawSubject: raw})
	}
	kim := of(pkix.Name{CommonName: "kim lee", Organization: []string{"shop"}})
	for text, want := range map[string]bool{
		"CN=kim lee, O=shop":                true,
		` cn = "Kim  Lee" ;o=SHOP `:         true,
		`OID.2.5.4.3=kim\20lee,O=\73hop`:    true,
		"CN=kim lee,2.5.4.10=#0c0473686f70": true,
		"CN=kim lee":                        false,
		"O=shop, CN=kim lee":                false,
		"CN=kim lee + O=shop":               false,
		"CN=kim lee, OU=shop":               false,
		"CN=kim lee, O=shop, C=US":          false,
		`CN="kim lee, O=shop"`:              false,
		"CN=\u212aim lee, O=shop":           false,
	} {
		if got, err := ParseSubject(text); err != nil || (got == kim) != want {
			t.Errorf("%s gave %s, %v; want a match: %v", text, got, err, want)
		}
	}
	if of(pkix.Name{CommonName: "kim lee, O=shop"}) == kim {
		t.Error("a common name passed for a whole subject")
	}
	for _, text := range []string{"", "kim", "CN=kim,", `CN="kim`, `CN=kim\`, "CN=Example, Inc.", "XY=kim", "CN=#1", "/CN=kim/O=shop"} {
		if got, err := ParseSubject(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}
