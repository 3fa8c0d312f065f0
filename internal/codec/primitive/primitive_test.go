package primitive

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func unhex(text string) []byte { return must(hex.DecodeString(strings.ReplaceAll(text, " ", ""))) }

func everyKind() Map {
	return Map{
		"null": {}, "bool": Bool(true), "byte": Byte(-128), "char": Char(0xFFFF), "short": Short(-2),
		"int": Int(math.MinInt32), "long": Long(math.MinInt64), "double": Double(math.NaN()), "float": Float(1.5),
		"\x00😀": String("é\x00😀"), "long text": String(strings.Repeat("€", 3000)), "bytes": Bytes([]byte{0, 255}),
		"map": MapOf(Map{"list": ListOf(Int(1), Value{}, MapOf(Map{}))}),
	}
}

func TestEveryJavaStringRoundTrips(t *testing.T) {
	units := []rune{0, 1, 'a', 'b', 'c', 0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xD800, 0xDBFF, 0xDC00, 0xDFFF, 0xFFFD, 0xFFFF}
	r := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		var java []byte
		var text []uint16
		for range r.IntN(24) {
			u := units[r.IntN(len(units))]
			if r.IntN(2) == 0 {
				u = 'x'
			}
			switch text = append(text, uint16(u)); {
			case u > 0 && u < 0x80:
				java = append(java, byte(u))
			case u < 0x800:
				java = append(java, 0xC0|byte(u>>6), 0x80|byte(u&0x3F))
			default:
				java = append(java, 0xE0|byte(u>>12), 0x80|byte(u>>6&0x3F), 0x80|byte(u&0x3F))
			}
		}
		s := must(DecodeUTF(java))
		if got := must(AppendUTF(nil, s)); !bytes.Equal(got, java) || !equalUTF(java, s) || IsASCII(s) != (len(java) == len(text)) {
			t.Fatalf("%x became %q and then %x", java, s, got)
		}
		// Go replaces a lone surrogate, so only the characters between them compare.
		want := strings.ReplaceAll(string(utf16.Decode(text)), "\uFFFD", "")
		if got := strings.ReplaceAll(strings.ToValidUTF8(s, ""), "\uFFFD", ""); got != want {
			t.Fatalf("%x became %q, want %q", java, got, want)
		}
	}
}

func TestStandardAndModifiedUTF8MayMix(t *testing.T) {
	if got := must(DecodeUTF([]byte("😀\x00\xc0\x80\xed\xa0\xbd\xed\xb8\x80"))); got != "😀\x00\x00😀" {
		t.Errorf("got %q", got)
	}
}

func TestInvalidTextIsRefusedInBothDirections(t *testing.T) {
	for _, text := range []string{"a\xff", "\x80", "\xc1\x81", "\xc0", "\xe2\x82", "\xed\xa0", "\xf4\x90\x80\x80"} {
		_, decodeErr := DecodeUTF([]byte(text))
		out, encodeErr := AppendUTF([]byte("kept"), "😀"+text)
		if !errors.Is(decodeErr, ErrInvalidText) || !errors.Is(encodeErr, ErrInvalidText) || string(out) != "kept" {
			t.Errorf("%q gave %v, and %q with %v", text, decodeErr, out, encodeErr)
		}
	}
}

func TestValuesHaveJavasBytes(t *testing.T) {
	values := []Value{
		{}, Bool(true), Byte(-128), Char('€'), Short(-2), Int(math.MinInt32), Long(math.MinInt64), Float(1.5),
		Double(math.Copysign(0, -1)), String("\x00"), Bytes([]byte{0, 255}), ListOf(MapOf(Map{"b": {}, "a": {}})),
	}
	want := unhex("00 0101 0280 0320ac 04fffe 0580000000 068000000000000000 083fc00000 078000000000000000" +
		"090002c080 0a0000000200ff 0c00000001 0b00000002 000161 00 000162 00")
	if got := must(AppendStream(nil, values...)); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	if got := must(DecodeStream(want)); !reflect.DeepEqual(got, values) {
		t.Errorf("got %v, want %v", got, values)
	}
	for size, tag := range map[int]byte{8190: 9, 8191: 13} {
		if got := must(AppendStream(nil, String(strings.Repeat("a", size))))[0]; got != tag {
			t.Errorf("a string of %d has tag %d", size, got)
		}
	}
}

func TestAccessorsAnswerOnlyForTheirKind(t *testing.T) {
	got := []any{Byte(-1).Int64(), Char(0xFFFF).Int64(), Float(1.5).Float64(), Double(1).Int64(), Int(1).Bool(), Int(1).Float64(), Bool(true).Int64()}
	if want := []any{int64(-1), int64(0xFFFF), 1.5, int64(0), false, 0.0, int64(0)}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEmptyNullAndPaddedMapsAreEmpty(t *testing.T) {
	for _, text := range []string{"", "00000000", "ffffffff", "00000000 0000"} {
		if m := must(DecodeMap(unhex(text))); m == nil || len(m) != 0 {
			t.Errorf("%q gave %v", text, m)
		}
		if got := must(With(unhex(text), Map{"a": {}})); !bytes.Equal(got, unhex("00000001 000161 00")) {
			t.Errorf("adding to %q gave %x", text, got)
		}
	}
}

func TestLastOfEqualKeysWinsInEitherSpelling(t *testing.T) {
	encoded := unhex("00000003 0004f09f9880 0201 000161 0202 0006eda0bdedb880 0203")
	if got := must(Lookup(encoded, "😀")); got != Byte(3) || must(DecodeMap(encoded))["😀"] != got {
		t.Errorf("got %v", got)
	}
	if got := must(With(encoded, nil, "😀")); !bytes.Equal(got, unhex("00000001 000161 0202")) {
		t.Errorf("removing it left %x", got)
	}
}

func TestWithLeavesOtherEntriesUntouched(t *testing.T) {
	const unusual = "00017a 0d00000004f09f9880 000179 01ff" // neither is how it would be written
	encoded := unhex("00000004 000161 00" + unusual + "000162 00")
	original := bytes.Clone(encoded)
	got := must(With(encoded, Map{"b": Byte(1), "c": Byte(2)}, "a", "c", "absent"))
	if want := unhex("00000004" + unusual + "000162 0201 000163 0202"); !bytes.Equal(got, want) || !bytes.Equal(encoded, original) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestCheckAndLookupDoNotAllocate(t *testing.T) {
	encoded := must(AppendMap(nil, everyKind()))
	allocs := testing.AllocsPerRun(10, func() {
		if Check(encoded) != nil || must(Lookup(encoded, "short")) != Short(-2) || must(Lookup(encoded, "x")).Kind() != KindNull {
			t.Error("wrong answer")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestMalformedMapIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"0000":                      "end in the middle",
		"7fffffff":                  "exceeds the 0 bytes left",
		"00000001 0000 0c 7fffffff": "exceeds the 0 bytes left",
		"00000001 0000 0a ffffffff": "end in the middle",
		"00000001 0000 0d 7fffffff": "end in the middle",
		"00000001 0000 0e":          "unknown tag 14",
		"00000002 0001 ff 00 00":    "not valid UTF-8",
	} {
		_, decodeErr := DecodeMap(unhex(text))
		_, lookupErr := Lookup(unhex(text), "")
		_, withErr := With(unhex(text), nil)
		if decodeErr == nil || !strings.Contains(decodeErr.Error(), want) || lookupErr == nil || withErr == nil {
			t.Errorf("%s gave %v, %v and %v, want %q", text, decodeErr, lookupErr, withErr, want)
		}
	}
	encoded := must(AppendMap(nil, everyKind()))
	for cut := 1; cut < len(encoded); cut++ {
		if Check(encoded[:cut]) == nil {
			t.Fatalf("%d of %d bytes passed", cut, len(encoded))
		}
	}
}

func TestWriterAndReaderShareTheirLimits(t *testing.T) {
	deep := Value{}
	for range MaxDepth - 1 {
		deep = ListOf(deep)
	}
	for want, v := range map[error]Value{errTooDeep: deep, errTooMany: ListOf(make([]Value, MaxValues-1)...)} {
		encoded := must(AppendMap(nil, Map{"": v}))
		if err := Check(encoded); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		out, writeErr := AppendMap([]byte("kept"), Map{"": ListOf(v)})
		readErr := Check(append(unhex("00000001 0000 0c 00000001"), encoded[6:]...))
		if !errors.Is(writeErr, want) || !errors.Is(readErr, want) || string(out) != "kept" {
			t.Errorf("past the limit: %v and %v, want %v", writeErr, readErr, want)
		}
	}
	if _, err := AppendMap(nil, Map{strings.Repeat("k", 1<<16): {}}); err == nil {
		t.Error("a key too long for its length was written")
	}
}

func BenchmarkLookup(b *testing.B) {
	m := Map{}
	for i := range uint64(10) {
		m[hex.EncodeToString(binary.BigEndian.AppendUint64(nil, i))] = String("a typical value")
	}
	m["priority"] = Int(3)
	encoded := must(AppendMap(nil, m))
	b.ReportAllocs()
	for b.Loop() {
		must(Lookup(encoded, "priority"))
	}
}
