package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Subject is a distinguished name in a form in which equal names have the same text. The order of a name's parts
// matters. The case of ASCII letters, runs of spaces and the way in which a value is quoted do not.
type Subject string

// attributeOIDs has the keywords that Java and OpenSSL print.
var attributeOIDs = map[string]string{
	"CN": "2.5.4.3", "SURNAME": "2.5.4.4", "SN": "2.5.4.4", "SERIALNUMBER": "2.5.4.5", "C": "2.5.4.6", "L": "2.5.4.7",
	"ST": "2.5.4.8", "S": "2.5.4.8", "STREET": "2.5.4.9", "O": "2.5.4.10", "OU": "2.5.4.11", "T": "2.5.4.12", "TITLE": "2.5.4.12",
	"DESCRIPTION": "2.5.4.13", "BUSINESSCATEGORY": "2.5.4.15", "POSTALCODE": "2.5.4.17", "GIVENNAME": "2.5.4.42", "GN": "2.5.4.42",
	"INITIALS": "2.5.4.43", "GENERATION": "2.5.4.44", "GENERATIONQUALIFIER": "2.5.4.44", "DNQ": "2.5.4.46", "DNQUALIFIER": "2.5.4.46",
	"ORGANIZATIONIDENTIFIER": "2.5.4.97", "UID": "0.9.2342.19200300.100.1.1", "DC": "0.9.2342.19200300.100.1.25",
	"EMAILADDRESS": "1.2.840.113549.1.9.1", "EMAIL": "1.2.840.113549.1.9.1", "IP": "1.3.6.1.4.1.42.2.11.2.1",
}

var (
	// attributeText matches TYPE=VALUE and the separator after it. Java quotes a value that has a comma (RFC 1779),
	// and OpenSSL escapes the comma (RFC 4514).
	attributeText = regexp.MustCompile(`(?s)^\s*([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"\s*|((?:[^"\\,;+]|\\.)*))([,;+]|$)`)
	escapeText    = regexp.MustCompile(`(?s)\\([[:xdigit:]]{2}|.)`)
	oidText       = regexp.MustCompile(`^\d+(\.\d+)+$`)
)

// ParseSubject reads a distinguished name as keytool prints it, such as `CN=billing, O="Example, Inc.", C=US`.
func ParseSubject(text string) (Subject, error) {
	if strings.HasPrefix(text, "/") {
		return "", errors.New("a subject is neither a regular expression nor a path: write one like CN=billing, O=Example, C=US")
	}
	parts := [][]string{nil}
	for rest := text; ; {
		m := attributeText.FindStringSubmatch(rest)
		if m == nil {
			return "", fmt.Errorf(`the subject needs TYPE=VALUE at %.40q: write one like CN=billing, O="Example, Inc.", C=US`, rest)
		}
		attribute, err := parseAttribute(m[1], m[2], m[3])
		if err != nil {
			return "", err
		}
		parts[len(parts)-1], rest = append(parts[len(parts)-1], attribute), rest[len(m[0]):]
		switch m[4] {
		case "":
			return joinSubject(parts), nil
		case ",", ";":
			parts = append(parts, nil)
		}
	}
}

// parseAttribute takes a value that was either quoted or bare.
func parseAttribute(keyword, quoted, bare string) (string, error) {
	oid := strings.TrimPrefix(strings.ToUpper(keyword), "OID.")
	if known, ok := attributeOIDs[oid]; ok {
		oid = known
	} else if !oidText.MatchString(oid) {
		return "", fmt.Errorf("the subject has the unknown attribute %.40q: write its number, as in OID.2.5.4.3", keyword)
	}
	value := escapeText.ReplaceAllStringFunc(quoted+bare, func(escape string) string {
		if b, err := hex.DecodeString(escape[1:]); err == nil {
			return string(b)
		}
		return escape[1:]
	})
	if digits, encoded := strings.CutPrefix(strings.TrimSpace(bare), "#"); encoded {
		der, err := hex.DecodeString(digits)
		if err == nil {
			_, err = asn1.Unmarshal(der, &value)
		}
		if err != nil {
			return "", fmt.Errorf("the subject's %.40s starts with #, and is not an encoded string: put the value in quotes", keyword)
		}
	}
	return canonicalAttribute(oid, value), nil
}

// canonicalAttribute folds only ASCII letters. Unicode's folding would take the Kelvin sign for a k.
func canonicalAttribute(oid, value string) string {
	folded := []byte(strings.Join(strings.FieldsFunc(value, func(r rune) bool { return r == ' ' }), " "))
	for i, b := range folded {
		if 'A' <= b && b <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return oid + "=" + strconv.Quote(string(folded))
}

func joinSubject(parts [][]string) Subject {
	var texts []string
	for _, attributes := range parts {
		slices.Sort(attributes)
		texts = append(texts, strings.Join(attributes, "+"))
	}
	return Subject(strings.Join(texts, ","))
}

// subjectOf returns "" if the subject is empty or has a value that is not text. It reads the raw subject, because
// pkix.Name forgets the order of the parts.
func subjectOf(c *x509.Certificate) Subject {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(c.RawSubject, &name); err != nil {
		return ""
	}
	var parts [][]string
	for _, set := range slices.Backward(name) { // the text starts with the last part
		var attributes []string
		for _, a := range set {
			value, isText := a.Value.(string)
			if !isText {
				return ""
			}
			attributes = append(attributes, canonicalAttribute(a.Type.String(), value))
		}
		parts = append(parts, attributes)
	}
	return joinSubject(parts)
}
