package openwire

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// FuzzFrames gives its first frame the right size prefix, so that a field can grow or
// shrink and still be read. The rest is taken as it comes.
func FuzzFrames(f *testing.F) {
	add := func(format Format, first, rest []byte) {
		layout := slices.IndexFunc(layouts(format.Version), func(l Format) bool {
			return l.Tight == format.Tight && l.StackTrace == format.StackTrace &&
				l.NoSizePrefix == format.NoSizePrefix && (l.CacheSize > 0) == (format.CacheSize > 0)
		})
		if !format.NoSizePrefix {
			first = first[sizePrefixBytes:]
		}
		f.Add(uint8(format.Version-1), uint8(layout), first, rest)
	}
	for _, s := range goldenStreams(f) {
		for _, g := range s.cases {
			if len(g.Hex) < 2000 && s.format.Version == MaxVersion {
				add(s.format, must(hex.DecodeString(g.Hex)), nil)
			}
		}
	}
	// Every type of every version, twice: the second comes out of the cache.
	r := rand.New(rand.NewPCG(1, 1))
	for version := range int32(MaxVersion) {
		for _, cmd := range randomCommands(r, version+1, 1) {
			format := layouts(version + 1)[r.IntN(16)]
			e := NewEncoder(format)
			add(format, must(e.Append(nil, cmd)), must(e.Append(nil, cmd)))
		}
	}
	add(stock, encodeAll(stock, &KeepAliveInfo{}), encodeAll(stock, order(busyBufferBytes)))

	f.Fuzz(func(t *testing.T, version, layout uint8, first, rest []byte) {
		format := layouts(int32(version%MaxVersion) + 1)[layout%16]
		wire := slices.Concat(first, rest)
		if !format.NoSizePrefix {
			wire = append(binary.BigEndian.AppendUint32(nil, uint32(len(first))), wire...)
		}
		var commands []Command
		var err error
		// The worst is an array of absent ids: a bit on the wire each, and 32 bytes in a slice that grows.
		testheap.Within(t, 256<<10+1500*len(wire), func() { commands, err = decodeAll(format, bytes.NewReader(wire)) })
		wantKnownError(t, err)
		trickled, trickledErr := decodeAll(format, iotest.OneByteReader(bytes.NewReader(wire)))
		if !reflect.DeepEqual(commands, trickled) || fmt.Sprint(err) != fmt.Sprint(trickledErr) {
			t.Fatalf("whole, it gives %d commands and %v; a byte at a time, %d others and %v", len(commands), err, len(trickled), trickledErr)
		}

		// Whatever was accepted can be sent on, and means the same in the plainest layout.
		plain := Format{Version: format.Version, StackTrace: format.StackTrace}
		commands = slices.DeleteFunc(commands, func(cmd Command) bool {
			_, err := NewEncoder(format).Append(nil, cmd)
			return errors.Is(err, ErrStringTooLong)
		})
		again, err := decodeAll(format, bytes.NewReader(encodeAll(format, commands...)))
		if want, got := encodeAll(plain, commands...), encodeAll(plain, again...); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("a second round made\n%.2000x\nof\n%.2000x\n(%v)", got, want, err)
		}
	})
}

func wantKnownError(t *testing.T, err error) {
	t.Helper()
	_, tooLarge := errors.AsType[*FrameTooLargeError](err)
	if err != nil && !tooLarge && !errors.Is(err, ErrMalformed) && !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("the error %q is none that Decode promises", err)
	}
}

// FuzzOffer reads raw as an opening frame, and then as the options in a sound one.
func FuzzOffer(f *testing.F) {
	described := DefaultOffer()
	described.Host, described.ProviderName, described.NoSizePrefix, described.CacheSize = "é😀", "ActiveMQ", true, 0
	for _, o := range []Offer{{Version: 1}, DefaultOffer(), described} {
		f.Add(o.Version, must(AppendOffer(nil, o)))
		f.Add(o.Version, must(o.Info()).Properties)
	}
	f.Add(int32(0), []byte("CONNECT\n\n\x00"))
	f.Fuzz(func(t *testing.T, version int32, raw []byte) {
		sound := encodeAll(openingFormat, &WireFormatInfo{Magic: [8]byte([]byte(magic)), Version: version, Properties: raw})
		for _, wire := range [][]byte{raw, sound} {
			var peer Offer
			var err error
			testheap.Within(t, 256<<10+100*len(wire), func() { peer, err = NewDecoder(bytes.NewReader(wire), 0).ReadOffer() })
			if err != nil {
				if len(wire) > 0 && !errors.Is(err, ErrNotOpenWire) {
					wantKnownError(t, err)
				}
				continue
			}
			ours, err := Negotiate(DefaultOffer(), peer)
			if theirs, _ := Negotiate(peer, DefaultOffer()); ours != theirs {
				t.Fatalf("one side concludes %+v and the other %+v", ours, theirs)
			}
			if err != nil {
				continue
			}
			if most := DefaultOffer(); ours.MaxFrameBytes <= 0 || ours.MaxFrameBytes > most.MaxFrameBytes || ours.MaxInactivity > most.MaxInactivity {
				t.Fatalf("the peer raised a limit: %+v", ours)
			}
			// Any terms that are agreed carry commands, however small the cache.
			ours.MaxFrameBytes = 0
			want := []Command{&ProducerInfo{ProducerID: producer, Destination: orders}, order(3), order(4)}
			wantCommands(t, ours.Format, encodeAll(ours.Format, want...), want...)
		}
	})
}

// FuzzBody reads content as it is and, to get behind zlib's checksum, after compressing it.
func FuzzBody(f *testing.F) {
	for _, s := range goldenStreams(f) {
		for _, cmd := range must(decodeAll(s.format, bytes.NewReader(s.wire))) {
			if m, ok := cmd.(*Message); ok && s.format == loose && len(m.Content) < 1000 {
				f.Add(uint8(m.BodyType), m.Compressed, m.Content)
			}
		}
	}
	const limit = 1 << 14
	for _, bodyType := range []BodyType{BodyBytes, BodyStream} {
		f.Add(uint8(bodyType), true, must(Body{Type: bodyType, Content: make([]byte, 64*limit)}.Compress()).Content)
	}
	f.Fuzz(func(t *testing.T, bodyType uint8, compressed bool, content []byte) {
		b := Body{BodyType(bodyType % 8), compressed, content}
		var err error
		testheap.Within(t, 128<<10+8*limit+8*len(content), func() { b, err = b.Inflate(limit) })
		if err != nil {
			return
		}
		if compressed && len(b.Content) > limit {
			t.Fatalf("inflated to %d bytes", len(b.Content))
		}
		var want primitive.Value
		var wantErr error
		testheap.Within(t, 64<<10+200*len(b.Content), func() { want, wantErr = b.Value(0) })
		got, err := must(b.Compress()).Value(len(b.Content))
		if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
			t.Fatalf("compressed, %v (%v) became %v (%v)", want, wantErr, got, err)
		}
	})
}
