package stomp

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// FuzzTransform reads its input as a map in JSON, in XML and in Java's encoding.
func FuzzTransform(f *testing.F) {
	const everyType = `<map><entry><string>a</string><null/></entry><entry><string>b</string><boolean>true</boolean></entry>
<entry><string>c</string><byte>-1</byte></entry><entry><string>d</string><char>é</char></entry><entry><string>e</string><short>2</short></entry>
<entry><string>f</string><int>3</int></entry><entry><string>g</string><long>4</long></entry><entry><string>h</string><float>NaN</float></entry>
<entry><string>i</string><double>-1.5E-9</double></entry><entry><string>j</string><string>&lt;"😀</string></entry>
<entry><string>k</string><byte-array>AP8=</byte-array></entry></map>`
	body, err := parseTransformed(mapXML, []byte(everyType))
	asJSON, jsonErr := renderMap(mapJSON, body)
	if err != nil || jsonErr != nil {
		f.Fatal(err, jsonErr)
	}
	for _, seed := range []string{
		everyType, string(asJSON), string(body.Content), `{"map":[{"entry":{"string":"k","double":1e3}}]}`, `{"map":{"entry":[]}}`,
		`<?xml version="1.0"?><map><!-- --><entry><string><![CDATA[k]]></string><int>&#49;</int></entry></map>`,
		"\x00\x00\x00\x01\x00\x01k\x0c\x00\x00\x00\x01\x0b\x00\x00\x00\x01\x00\x00\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, form := range []string{mapJSON, mapXML} {
			var parsed openwire.Body
			var err error
			testheap.Within(t, 256<<10+1000*len(input), func() { parsed, err = parseTransformed(form, input) })
			if err == nil {
				if text := wantStableText(t, form, parsed); text == nil && len(parsed.Content) <= maxTransformedBytes {
					t.Fatal("a map that was read cannot be written")
				}
			} else if len(err.Error()) > 1000+2*len(input) {
				t.Fatalf("an error of %d bytes", len(err.Error()))
			}
			wantStableText(t, form, openwire.Body{Type: openwire.BodyMap, Content: input})
		}
	})
}

// wantStableText returns nil if the map cannot be written. Otherwise a consumer must be able
// to read the text, and to send it back. JSON also keeps every value that UTF-8 can hold.
func wantStableText(t *testing.T, form string, body openwire.Body) []byte {
	text, err := renderMap(form, body)
	if err != nil || len(text) > maxTransformedBytes || len(body.Content) >= 1<<15 { // a longer key may outgrow its length
		return text
	}
	if form == mapJSON && !json.Valid(text) || form == mapXML && xml.Unmarshal(text, new(struct{})) != nil {
		t.Fatalf("%q is not well formed", text)
	}
	back, err := parseTransformed(form, text)
	if err != nil {
		t.Fatalf("%q cannot be sent back: %v", text, err)
	}
	if again, err := renderMap(form, back); err != nil || !bytes.ContainsRune(text, '\uFFFD') && !bytes.Equal(again, text) {
		t.Fatalf("%q became %q (%v)", text, again, err)
	}
	return text
}
