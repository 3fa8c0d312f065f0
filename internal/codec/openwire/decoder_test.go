package openwire

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// framed returns the frame with the given hex after its size prefix.
func framed(text string) []byte {
	b := must(hex.DecodeString(strings.ReplaceAll(text, " ", "")))
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...)
}

// socket returns its chunks one per read, as far as they fit. A nil chunk is a timeout.
type socket struct {
	chunks [][]byte
	reads  []int // the room offered by each read
}

func (s *socket) Read(p []byte) (int, error) {
	s.reads = append(s.reads, len(p))
	if len(s.chunks) == 0 {
		return 0, io.EOF
	}
	if s.chunks[0] == nil {
		s.chunks = s.chunks[1:]
		return 0, os.ErrDeadlineExceeded
	}
	n := copy(p, s.chunks[0])
	if s.chunks[0] = s.chunks[0][n:]; len(s.chunks[0]) == 0 {
		s.chunks = s.chunks[1:]
	}
	return n, nil
}

func TestMalformedFrameIsRefusedWithItsCause(t *testing.T) {
	looseCached := Format{Version: MaxVersion, CacheSize: 1024}
	for _, c := range []struct {
		format      Format
		frame, want string
	}{
		{loose, "", "size is 0"},
		{loose, "0d", "type 13 is unknown"},
		{loose, "64 01 0001 71", "not a command"},
		{Format{Version: 2}, "13 00000000 00 00 00000000", "needs wire version 3"},
		{loose, "0a 00000000", "ends in the middle"},
		{loose, "0a 00000000 00 ffff", "2 bytes follow"},
		{stock, "0a 00 00000000", "ends in the middle"},
		{stock, "0a 80 ffff", "negative length"},
		{loose, "3c 00000000 01 7fffffff", "ends in the middle"},
		{loose, "3c 00000000 01 ffffffff", "negative length"},
		{loose, "0e 00000000 00 01 0001 ff", "not valid UTF-8"},
		{loose, "04 00000000 00 01 64 01 0001 71", "holds ActiveMQQueue"},
		{loose, "04 00000000 00 01 00", "holds null"},
		{loose, "15 00000000 00 00 00 01 0a 00000000 00 00000000", "holds KeepAliveInfo"},
		{loose, "0c 00000000 00 01 0a 00000000 00 0000000000000000", "holds KeepAliveInfo"},
		{loose, "0c 00000000 00 01 6e", "cached field holds a MessageId"},
		{loose, "21 00000000 00 00000000 01 ffff", "array of 65535"},
		{loose, strings.Repeat("20 00000000 00 00000000 01 ", MaxDepth+1), "deeper than the limit"},
		{loose, "10 00000000 00" + strings.Repeat("01 00 00 0000", MaxDepth), "deeper than the limit"},
		{stock, "20 01 06 00000000 00000000 17", "frame of its own"},
		{looseCached, "04 00000000 00 01 0400 00", "slot 1024 is outside"},
		{looseCached, "04 00000000 00 00 ffff", "slot -1 is outside"},
		{looseCached, "07 00000000 00 01 0000 01 78 01 0001 63 00 0000 00", "holds ConnectionId"},
	} {
		d := newDecoder(c.format, bytes.NewReader(append(framed(c.frame), encodeAll(c.format, &KeepAliveInfo{})...)))
		for range 2 { // the good frame behind it is not to be trusted
			cmd, err := d.Decode()
			if wantError(t, err, c.want); cmd != nil || !errors.Is(err, ErrMalformed) {
				t.Errorf("%.40s gave %v, %v", c.frame, cmd, err)
			}
		}
	}
}

func TestDecoderAcceptsWhatActiveMQAccepts(t *testing.T) {
	wantCommands(t, Format{Version: MaxVersion, CacheSize: 1024}, framed("04 00000000 00 00 0123"), &SessionInfo{})
	wantCommands(t, stock, framed("0e 01 06 00000000 0002 61e9"), &ControlCommand{Command: "aé"})
}

func TestTruncatedFrameIsAnUnexpectedEOF(t *testing.T) {
	for _, f := range layouts(MaxVersion) {
		for size, step := range map[int]int{10: 1, 200000: 19999} {
			wire := encodeAll(f, order(size))
			for cut := 1; cut < len(wire); cut += step {
				if _, err := newDecoder(f, bytes.NewReader(wire[:cut])).Decode(); !errors.Is(err, io.ErrUnexpectedEOF) {
					t.Fatalf("%+v: %d of %d bytes gave %v", f, cut, len(wire), err)
				}
			}
		}
	}
}

func TestFramesOfEverySizeSurviveTimeouts(t *testing.T) {
	var want []Command
	for _, edge := range []int{idleBufferBytes, smallBufferBytes, busyBufferBytes, 2 * busyBufferBytes, 8 * busyBufferBytes} {
		for size := edge - 48; size <= edge-32; size++ {
			want = append(want, order(size), &KeepAliveInfo{})
		}
	}
	wire := encodeAll(stock, want...)
	for _, chunkBytes := range []int{509, 4096, 70001} {
		s := &socket{}
		for chunk := range slices.Chunk(wire, chunkBytes) {
			s.chunks = append(s.chunks, chunk, nil)
		}
		d := newDecoder(stock, s)
		var got []Command
		for len(got) < len(want) {
			if cmd, err := d.Decode(); err == nil {
				got = append(got, cmd)
			} else if !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatal(err)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("chunks of %d bytes changed a frame", chunkBytes)
		}
	}
}

func TestMemoryFollowsTheBytesThatArrived(t *testing.T) {
	const frameBytes = 24 << 20
	for _, f := range []Format{stock, {Version: MaxVersion, NoSizePrefix: true}} {
		wire := encodeAll(f, &Message{Content: make([]byte, frameBytes)})
		for _, arrived := range []int{4, 200, 5000, 40000, 1 << 20, len(wire)} {
			d := newDecoder(f, bytes.NewReader(wire[:arrived]))
			var err error
			used := testheap.Allocated(func() { _, err = d.Decode() })
			limit := min(16<<10+20*min(arrived, smallBufferBytes)+6*arrived, frameBytes*14/10)
			if used > limit || (err == nil) != (arrived == len(wire)) {
				t.Errorf("%+v: %d bytes allocated %d, over %d (%v)", f, arrived, used, limit, err)
			}
		}
	}
}

func TestSmallFrameCannotExpandIntoMuchMemory(t *testing.T) {
	wire := encodeAll(stock, &ConsumerInfo{NetworkConsumerPath: make([]ConsumerID, 32000)})
	var err error
	used := testheap.Allocated(func() { _, err = decodeAll(stock, bytes.NewReader(wire)) })
	if wantError(t, err, "decodes into more than"); used > 2<<20 {
		t.Errorf("%d bytes allocated %d", len(wire), used)
	}

	wire = framed("04 00000000 00 01 3ffe 00")
	used = testheap.Allocated(func() { _, err = decodeAll(Format{Version: 1, CacheSize: unstatedCacheSize}, bytes.NewReader(wire)) })
	if err != nil || used > 32<<10 {
		t.Errorf("one high cache slot allocated %d bytes (%v)", used, err)
	}
}

func TestLargestRecoveryListDecodes(t *testing.T) {
	list := &DataArrayResponse{}
	for i := range int32(32767) {
		list.Data = append(list.Data, TransactionID{XA: true, FormatID: i, GlobalTransactionID: "g"})
	}
	wantCommands(t, stock, encodeAll(stock, list), list)
}

func TestReadCacheIsBoundedInBytes(t *testing.T) {
	const nameBytes = 60000
	store := func(slot func(int) int) ([]Command, error) {
		var wire []byte
		frame := framed("0c 00000000 00 01 0000 01 64 01 ea60" + strings.Repeat("71", nameBytes))
		for i := range 100 {
			binary.BigEndian.PutUint16(frame[11:], uint16(slot(i)))
			wire = append(wire, frame...)
		}
		return decodeAll(Format{Version: 1, CacheSize: 1024}, bytes.NewReader(wire))
	}
	got, err := store(func(i int) int { return i })
	if wantError(t, err, "cached ids and names exceed"); len(got) != MaxCacheBytes/nameBytes {
		t.Errorf("the cache took %d names", len(got))
	}
	if _, err := store(func(i int) int { return i % 10 }); err != nil {
		t.Errorf("overwritten slots still count: %v", err)
	}
}

func TestOnlyPayloadKeepsAFrameInMemory(t *testing.T) {
	m := order(4 << 20)
	m.CorrelationID = "kept"
	wire := encodeAll(stock, m)
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	d := newDecoder(stock, bytes.NewReader(wire))
	before := live()
	got := must(d.Decode()).(*Message)
	got.Content = nil
	if held := live() - before; held > 1<<20 {
		t.Errorf("the decoder and a message's header hold %d bytes", held)
	}
	runtime.KeepAlive([]any{d, got, m})
}

func TestAppendingToContentLeavesPropertiesAlone(t *testing.T) {
	for _, size := range []int{10, 1 << 20} {
		m := order(size)
		m.Properties = []byte{1, 2, 3}
		got := must(newDecoder(stock, bytes.NewReader(encodeAll(stock, m))).Decode()).(*Message)
		if got.Content = append(got.Content, "overflowing"...); !bytes.Equal(got.Properties, m.Properties) {
			t.Errorf("properties became %v", got.Properties)
		}
	}
}

func TestReadBufferGrowsUnderTrafficAndShrinksAfter(t *testing.T) {
	keepAlive := encodeAll(loose, &KeepAliveInfo{})
	s := &socket{chunks: [][]byte{keepAlive, keepAlive, bytes.Repeat(encodeAll(loose, order(1000)), 1000)}}
	must(decodeAll(loose, s))
	if first, last := s.reads[2], s.reads[len(s.reads)-1]; first > idleBufferBytes || last > smallBufferBytes || len(s.reads) > 26 {
		t.Errorf("1.2 MB between two quiet spells took reads of %v", s.reads)
	}
}

func TestReadyMeansDecodeWillNotWait(t *testing.T) {
	small, admitted := encodeAll(loose, &KeepAliveInfo{}), encodeAll(loose, order(100))
	for name, c := range map[string]struct {
		behind []byte
		ready  bool
	}{
		"nothing":           {nil, false},
		"part of a prefix":  {small[:3], false},
		"part of a frame":   {small[:len(small)-1], false},
		"a frame":           {small, true},
		"one to admit":      {admitted, false},
		"an oversized size": {[]byte{1, 0, 0, 0}, true},
	} {
		s := &socket{chunks: [][]byte{slices.Concat(small, c.behind)}}
		d, asked := NewDecoder(s, 1000), false
		d.SetAdmit(100, func(int) error { asked = true; return nil })
		must(d.Decode())
		ready := d.Ready()
		_, err := d.Decode()
		if waited := asked || len(s.reads) > 1; ready != c.ready || ready == waited {
			t.Errorf("%s: ready %v, waited %v (%v)", name, ready, waited, err)
		}
	}
}

func TestOwnerIsAskedOnceBeforeALargeFrameIsRead(t *testing.T) {
	small, large := encodeAll(loose, order(10)), encodeAll(loose, order(1<<20))
	s := &socket{chunks: [][]byte{small, large[:500000], nil, large[500000:]}}
	d, errFull := newDecoder(loose, s), errors.New("full")
	var asked []int
	answer := errFull
	d.SetAdmit(1000, func(size int) error { asked = append(asked, size); return answer })
	must(d.Decode())
	if _, err := d.Decode(); !errors.Is(err, errFull) || len(s.reads) != 2 {
		t.Fatalf("a refused frame gave %v after %d reads", err, len(s.reads))
	}
	answer = nil
	if _, err := d.Decode(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	size := len(large) - sizePrefixBytes
	if m := must(d.Decode()).(*Message); len(m.Content) != 1<<20 || !slices.Equal(asked, []int{size, size}) {
		t.Errorf("got %d bytes after being asked for %v", len(m.Content), asked)
	}
}

func TestLimitsHoldWithAndWithoutSizePrefix(t *testing.T) {
	errFull := errors.New("full")
	for _, f := range layouts(MaxVersion) {
		wire := encodeAll(f, order(5000), order(5000))
		d := newDecoder(f, bytes.NewReader(wire))
		must(d.Decode())
		d.SetMaxFrameBytes(4096)
		_, err := d.Decode()
		if got, ok := errors.AsType[*FrameTooLargeError](err); !ok || got.Limit != 4096 || got.Size < 5000 {
			t.Errorf("%+v: a lowered limit gave %v", f, err)
		}

		d = newDecoder(f, bytes.NewReader(wire))
		d.SetAdmit(4096, func(int) error { return errFull })
		if _, err := d.Decode(); !errors.Is(err, errFull) {
			t.Errorf("%+v: a refusal gave %v", f, err)
		}
	}
}

// moodyLender grants loans at random, and counts them.
type moodyLender struct {
	random *rand.Rand
	lent   bool
}

func (l *moodyLender) BorrowInput() bool {
	l.lent = l.lent || l.random.IntN(3) == 0
	return l.lent
}

func (l *moodyLender) ReturnInput() { l.lent = false }

// pieces reads a stream in parts of random size.
type pieces struct {
	io.Reader
	random *rand.Rand
}

func (r pieces) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), 1+r.random.IntN(1<<r.random.IntN(18)))])
}

func TestAFrameBeyondTheSmallBufferNeedsALoanOrAdmission(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		var wire []byte
		var sent [][]byte
		for e := NewEncoder(uncached); len(sent) < 100; {
			content := bytes.Repeat([]byte{byte(len(sent))}, 1+random.IntN(1<<random.IntN(18)))
			wire, sent = must(e.Append(wire, &Message{BodyType: BodyBytes, Content: content})), append(sent, content)
		}
		d, lender, admitted := newDecoder(uncached, pieces{bytes.NewReader(wire), random}), &moodyLender{random: random}, false
		d.SetLender(lender)
		d.SetAdmit(busyBufferBytes, func(int) error {
			admitted = true
			return nil
		})
		for i, content := range sent {
			admitted = false
			if m := must(d.Decode()).(*Message); !bytes.Equal(m.Content, content) {
				t.Fatalf("seed %d: message %d has changed", seed, i)
			}
			if d.in.isBusy() != lender.lent || len(content) > smallBufferBytes && !lender.lent && !admitted {
				t.Fatalf("seed %d: %d bytes were read into a buffer of %d; loan %v, admitted %v", seed, len(content), len(d.in.buf), lender.lent, admitted)
			}
		}
	}
}
