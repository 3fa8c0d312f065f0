package openwire

import "testing"

var uncached = Format{Version: MaxVersion, Tight: true}

type hotCase struct {
	cmd          Command
	decodeAllocs float64
}

func hotPath() []hotCase {
	m := order(1024)
	return []hotCase{
		{m, 2}, // the message and its payload
		{&MessageDispatch{ConsumerID: consumer, Destination: orders, Message: m}, 3},
		{&MessageAck{
			ConsumerID: consumer, Destination: orders, AckType: AckStandard,
			FirstMessageID: m.MessageID, LastMessageID: m.MessageID, MessageCount: 1,
		}, 1},
	}
}

// endless returns its frames over and over.
type endless struct{ unread, frames []byte }

func (e *endless) Read(p []byte) (int, error) {
	if len(e.unread) == 0 {
		e.unread = e.frames
	}
	n := copy(p, e.unread)
	e.unread = e.unread[n:]
	return n, nil
}

// steadyState returns functions that encode and decode cmd with warm caches.
func steadyState(f Format, cmd Command) (encode, decode func()) {
	e := NewEncoder(f)
	source := &endless{unread: must(e.Append(nil, cmd))}
	for len(source.frames) < 1<<20 {
		source.frames = must(e.Append(source.frames, cmd))
	}
	d, buf := newDecoder(f, source), make([]byte, 0, 4096)
	return func() { must(e.Append(buf, cmd)) }, func() { must(d.Decode()) }
}

func TestHotPathAllocatesOnlyWhatItReturns(t *testing.T) {
	for _, f := range []Format{stock, uncached, loose} {
		for _, c := range hotPath() {
			encode, decode := steadyState(f, c.cmd)
			if got := testing.AllocsPerRun(200, encode); got != 0 {
				t.Errorf("encoding %v allocates %v times", c.cmd.Type(), got)
			}
			if got := testing.AllocsPerRun(200, decode); got > c.decodeAllocs {
				t.Errorf("decoding %v allocates %v times, want %v", c.cmd.Type(), got, c.decodeAllocs)
			}
		}
	}
}

func BenchmarkHotPath(b *testing.B) {
	run := func(name string, step func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
	for _, layout := range []struct {
		name   string
		format Format
	}{{"tight-cache", stock}, {"tight", uncached}, {"loose", loose}} {
		for _, c := range hotPath() {
			encode, decode := steadyState(layout.format, c.cmd)
			run(layout.name+"/encode/"+c.cmd.Type().String(), encode)
			run(layout.name+"/decode/"+c.cmd.Type().String(), decode)
		}
	}
}
