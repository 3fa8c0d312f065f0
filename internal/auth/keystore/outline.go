package keystore

import (
	"cmp"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
)

// outline is the part of a PKCS #12 file that can be read without its password (RFC 7292). That includes the aliases
// of the keys. The library knows no aliases and refuses a file with several keys, so it is given a copy with one.
type outline struct {
	file  pfx
	parts []part
	// aliases has an entry for each key, in the order of the file.
	aliases []string
}

type pfx struct {
	Version  int
	AuthSafe contentInfo
	MAC      asn1.RawValue `asn1:"optional"`
}

type contentInfo struct {
	Type    asn1.ObjectIdentifier
	Content []byte `asn1:"tag:0,explicit"`
}

// part is a list of bags. If it is encrypted as a whole, as certificates are, bags is nil.
type part struct {
	raw  asn1.RawValue
	bags []bag
}

type bag struct {
	Raw        asn1.RawContent
	Type       asn1.ObjectIdentifier
	Value      asn1.RawValue
	Attributes []struct {
		Type   asn1.ObjectIdentifier
		Values asn1.RawValue
	} `asn1:"set,optional"`
}

var (
	oidData           = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	oidKeyBag         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 1}
	oidShroudedKeyBag = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 2}
	oidFriendlyName   = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 20}
	oidPBKDF2         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
	oidPBMAC1         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 14}
	oidHMACSHA256     = asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9}
)

func (b bag) isKey() bool { return b.Type.Equal(oidKeyBag) || b.Type.Equal(oidShroudedKeyBag) }

// alias returns "1" for a key without a name, as keytool shows it.
func (b bag) alias() (name string) {
	for _, a := range b.Attributes {
		if a.Type.Equal(oidFriendlyName) {
			_, _ = asn1.Unmarshal(a.Values.Bytes, &name) // a name that is not text is no name
		}
	}
	return cmp.Or(name, "1")
}

func readOutline(data []byte) (o outline, err error) {
	var parts []asn1.RawValue
	if _, err := asn1.Unmarshal(data, &o.file); err != nil {
		return o, err
	}
	if _, err := asn1.Unmarshal(o.file.AuthSafe.Content, &parts); err != nil {
		return o, err
	}
	for _, raw := range parts {
		p, plain := part{raw: raw}, contentInfo{}
		if _, err := asn1.Unmarshal(raw.FullBytes, &plain); err == nil && plain.Type.Equal(oidData) {
			if _, err := asn1.Unmarshal(plain.Content, &p.bags); err != nil {
				return o, err
			}
		}
		for _, b := range p.bags {
			if b.isKey() {
				o.aliases = append(o.aliases, b.alias())
			}
		}
		o.parts = append(o.parts, p)
	}
	return o, nil
}

// withOnlyKey returns the file without the keys other than the one at an index of aliases, or with -1 without
// any. The copy has a new checksum, so the caller must have checked the old one.
func (o outline) withOnlyKey(index int, password string) ([]byte, error) {
	var e encoder
	var parts []asn1.RawValue
	keys := 0
	for _, p := range o.parts {
		if p.bags != nil {
			kept := slices.DeleteFunc(slices.Clone(p.bags), func(b bag) bool {
				if b.isKey() {
					keys++
				}
				return b.isKey() && keys-1 != index
			})
			p.raw = encode(&e, contentInfo{oidData, encode(&e, kept).FullBytes})
		}
		parts = append(parts, p.raw)
	}
	file := o.file
	if file.AuthSafe.Content = encode(&e, parts).FullBytes; file.MAC.FullBytes != nil {
		file.MAC = checksum(&e, file.AuthSafe.Content, password)
	}
	return encode(&e, file).FullBytes, e.err
}

// checksum returns a PBMAC1 (RFC 9579). It never leaves memory, so it needs no secret salt and only one iteration.
func checksum(e *encoder, content []byte, password string) asn1.RawValue {
	salt, hash := make([]byte, 16), pkix.AlgorithmIdentifier{Algorithm: oidHMACSHA256}
	key, err := pbkdf2.Key(sha256.New, password, salt, 1, sha256.Size)
	e.err = cmp.Or(e.err, err)
	mac := hmac.New(sha256.New, key)
	mac.Write(content)
	derivation := pkix.AlgorithmIdentifier{Algorithm: oidPBKDF2, Parameters: encode(e, struct {
		Salt                 []byte
		Iterations, KeyBytes int
		Hash                 pkix.AlgorithmIdentifier
	}{salt, 1, sha256.Size, hash})}
	type digestInfo struct {
		Algorithm pkix.AlgorithmIdentifier
		Digest    []byte
	}
	algorithm := pkix.AlgorithmIdentifier{Algorithm: oidPBMAC1, Parameters: encode(e, []pkix.AlgorithmIdentifier{derivation, hash})}
	return encode(e, struct {
		MAC  digestInfo
		Salt []byte
	}{digestInfo{algorithm, mac.Sum(nil)}, salt})
}

// encoder keeps the first error of several calls to encode.
type encoder struct{ err error }

func encode[T any](e *encoder, value T) asn1.RawValue {
	der, err := asn1.Marshal(value)
	e.err = cmp.Or(e.err, err)
	return asn1.RawValue{FullBytes: der}
}
