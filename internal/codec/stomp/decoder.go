package stomp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/internal/codec/buffer"
)

// Limits on what comes before a frame's body. The first two are ActiveMQ's.
const (
	maxLineBytes = 10240
	maxHeaders   = 1000
	maxHeadBytes = 1 << 20
	// maxLoginBytes is how far into a frame a passcode may reach whatever its length, since it may be an access token.
	maxLoginBytes = 32 << 10
)

// The errors after which a stream cannot be read any further.
var (
	ErrMalformed = errors.New("malformed STOMP frame")
	ErrTooLarge  = errors.New("the frame is too large")
)

// ForeignError means that a stream starts as another protocol does.
type ForeignError struct{ Protocol string }

func (e *ForeignError) Error() string { return "the peer speaks " + e.Protocol + ", not STOMP" }

// Budget is asked for permission before a large frame takes memory. Its functions may block.
type Budget struct {
	// FreeBytes is the frame size up to which no permission is needed, as long as Borrow agrees.
	FreeBytes int
	// Borrow is asked before a frame outgrows the read buffer. It must not wait, and may be nil.
	Borrow func() bool
	// Unsized lets a frame whose size is not yet known grow to UnsizedBytes,
	// which is at least maxHeadBytes.
	Unsized      func() error
	UnsizedBytes int
	// Sized lets a frame grow to the given size. It is the last call for a frame.
	Sized func(bytes int) error
}

// Decoder reads frames from a stream.
type Decoder struct {
	Version       Version
	MaxFrameBytes int
	// Budget is optional.
	Budget *Budget

	source io.Reader
	// in is nil from Release until the next read.
	in *bufio.Reader
	// outgrown is set if the small buffer has been filled, and is yet to be replaced.
	outgrown bool
	started  bool
	// size is what the current frame has taken, and granted what the budget has allowed it.
	size, granted int
}

// A decoder starts with the small read buffer, and changes to the large one once a read has filled it.
const (
	smallBufferBytes = 512
	largeBufferBytes = 8 << 10
)

// NewDecoder returns a decoder for STOMP 1.0.
func NewDecoder(r io.Reader, maxFrameBytes int) *Decoder {
	return &Decoder{source: r, in: bufio.NewReaderSize(r, smallBufferBytes), MaxFrameBytes: maxFrameBytes}
}

var largeBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, largeBufferBytes) }}

// HeldBytes is the size of the buffer for the next read.
func (d *Decoder) HeldBytes() int {
	if d.in == nil {
		return largeBufferBytes
	}
	return d.in.Size()
}

// Drained drops the heart-beats that have arrived, and reports whether no other input is buffered.
func (d *Decoder) Drained() bool { return d.in == nil || !d.dropFiller() }

// Release gives up the read buffer of a decoder that is drained. The next read takes another.
func (d *Decoder) Release() {
	if d.in != nil && d.in.Size() == largeBufferBytes {
		d.in.Reset(nil)
		largeBuffers.Put(d.in)
	}
	d.in = nil
}

// filler is what may stand between frames: heart-beats, and stray NULs.
const filler = "\r\n\x00"

// Decode returns the next frame, which shares no memory with the decoder. It
// returns io.EOF only between frames. Its errors quote no input, which may be a password.
func (d *Decoder) Decode() (*Frame, error) {
	if err := d.skipFiller(); err != nil {
		return nil, err
	}
	d.size, d.granted = 0, 0
	f := &Frame{Headers: make([]Header, 0, 8)}
	err := d.readHead(f)
	if err == nil {
		err = d.readBody(f)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// buffered returns what has arrived, and waits only if that is nothing.
func (d *Decoder) buffered() ([]byte, error) {
	if d.in == nil || d.outgrown && d.in.Buffered() == 0 {
		d.in, d.outgrown = largeBuffers.Get().(*bufio.Reader), false
		d.in.Reset(d.source)
	}
	if _, err := d.in.Peek(1); err != nil {
		return nil, err
	}
	d.outgrown = d.outgrown || d.in.Size() == smallBufferBytes && d.in.Buffered() == smallBufferBytes
	return d.in.Peek(d.in.Buffered())
}

func (d *Decoder) skipFiller() error {
	for {
		if started, err := d.SkipHeartBeats(); started || err != nil {
			return err
		}
	}
}

// SkipHeartBeats waits for input, and reports whether a frame has started after the heart-beats in it.
func (d *Decoder) SkipHeartBeats() (started bool, err error) {
	b, err := d.buffered()
	if err != nil {
		return false, err
	}
	if protocol := foreignByte[b[0]]; !d.started && protocol != "" {
		return false, &ForeignError{protocol}
	}
	d.started = true
	return d.dropFiller(), nil
}

// dropFiller reports whether more input is buffered.
func (d *Decoder) dropFiller() (more bool) {
	b, _ := d.in.Peek(d.in.Buffered()) // never more than is there
	rest := bytes.TrimLeft(b, filler)
	_, _ = d.in.Discard(len(b) - len(rest)) // nor is this
	return len(rest) > 0
}

// foreignByte names the other protocols that can be recognised by their first byte.
var foreignByte = [256]string{0x00: "OpenWire", 0x01: "OpenWire", 0x10: "MQTT", 0x16: "TLS"}

func (d *Decoder) readHead(f *Frame) error {
	command, err := d.readLine()
	if err != nil {
		return err
	}
	if strings.HasSuffix(command, " HTTP/1.1") || strings.HasSuffix(command, " HTTP/1.0") {
		return &ForeignError{"HTTP"}
	}
	f.Command = strings.TrimSpace(command)
	for {
		line, err := d.readLine()
		if err != nil || line == "" {
			return err
		}
		name, value, ok := strings.Cut(line, ":")
		switch {
		case len(f.Headers) == maxHeaders:
			return fmt.Errorf("%w: it has more than %d headers", ErrTooLarge, maxHeaders)
		case d.size > maxHeadBytes-maxLineBytes:
			return fmt.Errorf("%w: its headers take about %d bytes, which is the limit", ErrTooLarge, maxHeadBytes)
		}
		if name = strings.TrimSpace(name); d.Version > V10 {
			name = Unescape(name, d.Version)
		}
		if f.Command == "CONNECT" || f.Command == "STOMP" {
			f.Literal = append(f.Literal, Header{name, value})
		}
		f.LacksColon = f.LacksColon || !ok
		f.Add(name, Unescape(value, d.Version))
	}
}

func (d *Decoder) readLine() (string, error) {
	var start []byte
	for {
		b, err := d.buffered()
		if err != nil {
			return "", err
		}
		part, _, whole := bytes.Cut(b, []byte{'\n'})
		line, taken := part, min(len(part)+1, len(b))
		if len(start) > 0 || !whole {
			start = append(start, part...)
			line = start
		}
		switch {
		case bytes.IndexByte(part, 0) >= 0 && bytes.HasPrefix(line, []byte("AMQP")):
			return "", &ForeignError{"AMQP"}
		case bytes.IndexByte(part, 0) >= 0:
			return "", fmt.Errorf("%w: a NUL byte comes before the blank line that ends the headers", ErrMalformed)
		case bytes.HasPrefix(line, []byte("passcode:")) && d.size+taken <= maxLoginBytes:
		case len(line) > maxLineBytes:
			return "", fmt.Errorf("%w: a header line is longer than %d bytes", ErrTooLarge, maxLineBytes)
		}
		if err := d.grow(taken); err != nil {
			return "", err
		}
		var text string
		if whole {
			text = string(bytes.TrimSuffix(line, []byte{'\r'}))
		}
		if _, err := d.in.Discard(taken); err != nil || whole {
			return text, err
		}
	}
}

func (d *Decoder) tooLarge() error {
	return fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, d.MaxFrameBytes)
}

// allows reports whether a frame may reach a size without waiting for the budget.
func (d *Decoder) allows(size int) bool {
	b := d.Budget
	return size <= d.granted || size <= b.FreeBytes && (size <= largeBufferBytes || b.Borrow == nil || b.Borrow())
}

// grow counts more of a frame whose size is not known.
func (d *Decoder) grow(n int) error {
	d.size += n
	switch b := d.Budget; {
	case d.size > d.MaxFrameBytes:
		return d.tooLarge()
	case b == nil || d.allows(d.size):
		return nil
	case d.size <= b.UnsizedBytes:
		d.granted = b.UnsizedBytes
		return b.Unsized()
	default:
		d.granted = d.MaxFrameBytes
		return b.Sized(d.MaxFrameBytes)
	}
}

func parseLength(text string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	return n, err == nil && n >= 0
}

func (d *Decoder) readBody(f *Frame) error {
	text, counted := f.Lookup(ContentLength)
	if !counted || !isCounted(f.Command) {
		return d.readToNUL(f)
	}
	length, ok := parseLength(text)
	if !ok {
		return fmt.Errorf("%w: content-length is not a number of bytes", ErrMalformed)
	}
	if length > d.MaxFrameBytes-d.size {
		return d.tooLarge()
	}
	if b := d.Budget; b != nil && !d.allows(d.size+length) {
		if err := b.Sized(d.size + length); err != nil {
			return err
		}
	}
	f.Body = make([]byte, length)
	if _, err := io.ReadFull(d.in, f.Body); err != nil {
		return err
	}
	end, err := d.in.ReadByte()
	if err == nil && end != 0 {
		return fmt.Errorf("%w: no NUL byte follows the %d bytes that content-length counts (it counts bytes, not characters)", ErrMalformed, length)
	}
	return err
}

func (d *Decoder) readToNUL(f *Frame) error {
	for {
		b, err := d.buffered()
		if err != nil {
			return err
		}
		part, _, whole := bytes.Cut(b, []byte{0})
		if err := d.grow(len(part)); err != nil {
			return err
		}
		if len(part) > cap(f.Body)-len(f.Body) {
			f.Body = buffer.Grown(f.Body, len(f.Body)+max(len(part), min(len(f.Body), d.MaxFrameBytes-d.size)))
		}
		f.Body = append(f.Body, part...)
		if _, err := d.in.Discard(min(len(part)+1, len(b))); err != nil || whole {
			return err
		}
	}
}

// Ready reports whether Decode would return without reading from the stream.
func (d *Decoder) Ready() bool {
	if d.in == nil {
		return false
	}
	b, _ := d.in.Peek(d.in.Buffered()) // never more than is there
	command, b, _ := bytes.Cut(bytes.TrimLeft(b, filler), []byte{'\n'})
	counted, length := isCounted(string(bytes.TrimSpace(command))), -1
	for {
		line, rest, whole := bytes.Cut(b, []byte{'\n'})
		if b, line = rest, bytes.TrimSuffix(line, []byte{'\r'}); !whole {
			return false
		}
		if len(line) == 0 {
			break
		}
		if name, value, _ := bytes.Cut(line, []byte{':'}); counted && length < 0 && string(bytes.TrimSpace(name)) == ContentLength {
			var ok bool
			if length, ok = parseLength(string(value)); !ok {
				return false
			}
		}
	}
	if length < 0 {
		return bytes.IndexByte(b, 0) >= 0
	}
	return length < len(b)
}
