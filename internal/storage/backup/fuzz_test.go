package backup

import (
	"bytes"
	"errors"
	"testing"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// FuzzStream reads a stream whose checksums are right, and then the same with a patch over it.
func FuzzStream(f *testing.F) {
	put := record.Record{&record.Put{Slots: make([]record.Slot, 2), Header: record.EncodeHeader(new(model.Header)), Content: []byte("body")}}
	for at, patch := range map[uint16]string{0: "\x1f\x8b", 14: "2", 16: "e", 17: "\x3f\xff", 500: "more"} {
		for _, kind := range []frameKind{recordFrame, failureFrame} {
			f.Add([]byte(`{"broker":"b","taken":"2026-01-02T03:04:05Z","messages":2}`), byte(kind), put.Encode(), at, []byte(patch))
		}
	}
	f.Fuzz(func(t *testing.T, manifest []byte, kind byte, payload []byte, at uint16, patch []byte) {
		var sound bytes.Buffer
		w := newFrameWriter(&sound, record.NewestFormat)
		if err := errors.Join(w.write(manifestFrame, manifest), w.write(frameKind(kind), payload), w.write(endFrame, nil), w.out.Flush()); err != nil {
			t.Fatal(err)
		}
		verify := func(stream []byte) (m Manifest, err error) {
			testheap.Within(t, 4*bufferBytes+200*len(stream), func() { m, err = Verify(t.Context(), bytes.NewReader(stream), nil) })
			return m, err
		}
		ops, decodeErr := record.Decode(payload)
		var want tally
		for _, op := range ops {
			want.add(op)
		}
		if m, err := verify(sound.Bytes()); err == nil && (frameKind(kind) != recordFrame || decodeErr != nil || m.Messages != want.done) {
			t.Fatalf("a frame of kind %q with %d messages (%v) passes with %d", kind, want.done, decodeErr, m.Messages)
		}
		start := min(int(at), sound.Len())
		patched := append(append(bytes.Clone(sound.Bytes()[:start]), patch...), sound.Bytes()[min(start+len(patch), sound.Len()):]...)
		// A CRC-32 is certain to find a change within 32 bits.
		if _, err := verify(patched); err == nil && len(patch) <= 4 && !bytes.Equal(patched, sound.Bytes()) {
			t.Fatal("a changed backup passes")
		}
	})
}
