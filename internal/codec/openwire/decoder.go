package openwire

import (
	"encoding/binary"
	"fmt"
	"io"
)

const sizePrefixBytes = 4

// Decoder reads the frames of one connection. It is not safe for concurrent use.
// It reads ahead, so nothing else may read from its source.
type Decoder struct {
	c   codec
	in  input
	err error // set once the stream is beyond repair

	maxFrameBytes int64
	admitAbove    int
	admit         func(size int) error

	// Progress on the current frame, kept so that Decode can resume after a timeout.
	pendingBytes int // its size, once the prefix is consumed and the frame admitted
	// For frames without a size prefix.
	admitted bool
	pullErr  error
}

// NewDecoder returns a decoder that expects the opening frame and refuses frames of
// more than maxFrameBytes (0 for no limit).
func NewDecoder(r io.Reader, maxFrameBytes int64) *Decoder {
	d := &Decoder{in: input{source: r}, maxFrameBytes: frameLimit(maxFrameBytes)}
	d.SetFormat(openingFormat)
	return d
}

// SetFormat sets the format of the frames that follow, and empties the cache.
// It ignores f.MaxFrameBytes: the limit on reading changes only by SetMaxFrameBytes.
func (d *Decoder) SetFormat(f Format) {
	d.c = codec{Format: f, decoding: true}
	if f.NoSizePrefix {
		d.c.more = d.pull
	}
}

// SetMaxFrameBytes sets the limit on the frames that follow (0 for none).
func (d *Decoder) SetMaxFrameBytes(n int64) { d.maxFrameBytes = frameLimit(n) }

// SetAdmit has Decode call admit once for each frame of more than aboveBytes that is
// within the limit, before it allocates for it. Admit may block. If it returns an
// error, so does Decode, and a further Decode asks again.
//
// Without size prefixes a frame's size is unknown, so admit gets the maximum frame size. A refusal is then final.
func (d *Decoder) SetAdmit(aboveBytes int, admit func(size int) error) {
	d.admitAbove, d.admit = aboveBytes, admit
}

// SetLender has the decoder ask before it takes its largest read buffer. If the lender refuses, any frame that is too
// large for the small buffer is passed to the admit function too.
func (d *Decoder) SetLender(l Lender) { d.in.lender = l }

// Ready reports whether Decode would return without reading or calling the admit
// function. Without size prefixes it cannot tell, and says no.
func (d *Decoder) Ready() bool {
	buffered := d.in.buffered()
	switch {
	case d.err != nil:
		return true
	case d.pendingBytes > 0 || d.c.NoSizePrefix || len(buffered) < sizePrefixBytes:
		return false
	}
	size, err := d.frameSize(buffered)
	return err != nil || (size <= len(buffered)-sizePrefixBytes && !d.needsAdmission(size))
}

// Drained reports whether the decoder is between frames, and has no input buffered.
func (d *Decoder) Drained() bool {
	return d.err == nil && d.pendingBytes == 0 && len(d.in.buffered()) == 0 && d.in.err == nil
}

// Release gives up the read buffers of a decoder that is drained. The next read takes another.
func (d *Decoder) Release() { d.in.release() }

// AwaitFrame waits until the next frame has started to arrive.
func (d *Decoder) AwaitFrame() error {
	if !d.Drained() {
		return nil
	}
	return d.in.fill(1)
}

// Decode returns the next command, which is never nil and belongs to the caller.
//
// The end of the input is io.EOF between frames and io.ErrUnexpectedEOF within one.
// A *FrameTooLargeError and ErrMalformed are final. The reader's own errors are
// returned as they are, and after a timeout Decode may be called again (except
// within a frame that has no size prefix).
func (d *Decoder) Decode() (Command, error) {
	if d.err != nil {
		return nil, d.err
	}
	if d.c.NoSizePrefix {
		return d.decodeUnsized()
	}
	if d.pendingBytes == 0 {
		if err := d.beginFrame(); err != nil {
			return nil, err
		}
	}
	frame, owned, err := d.in.next(d.pendingBytes)
	if err != nil {
		return nil, withinFrame(err)
	}
	d.pendingBytes = 0
	return d.decode(frame, owned)
}

// beginFrame checks, admits and consumes the size prefix.
func (d *Decoder) beginFrame() error {
	if err := d.in.fill(sizePrefixBytes); err != nil {
		if len(d.in.buffered()) > 0 {
			return withinFrame(err)
		}
		return err
	}
	size, err := d.frameSize(d.in.buffered())
	if err != nil {
		d.err = err
		return err
	}
	if d.needsAdmission(size) {
		if err := d.admit(size); err != nil {
			return err
		}
	}
	d.in.discard(sizePrefixBytes)
	d.pendingBytes = size
	return nil
}

func (d *Decoder) frameSize(prefix []byte) (int, error) {
	switch size := int64(binary.BigEndian.Uint32(prefix)); {
	case size == 0:
		return 0, fmt.Errorf("%w: its size is 0", ErrMalformed)
	case size > d.maxFrameBytes:
		return 0, &FrameTooLargeError{Size: size, Limit: d.maxFrameBytes}
	default:
		return int(size), nil
	}
}

func (d *Decoder) needsAdmission(size int) bool {
	return d.admit != nil && (size > d.admitAbove || size <= busyBufferBytes && !d.in.holds(size))
}

func (d *Decoder) decode(frame []byte, owned bool) (Command, error) {
	c := &d.c
	c.in, c.frameBytes, c.ownsFrame = frame, len(frame), owned
	c.flagCount, c.decodedBytes = 0, 0

	var cmd Command
	t := Type(c.read8())
	if c.known(t) && types[t].create == nil {
		c.failf("it is not a command")
	}
	if c.Tight && t != TypeNull {
		c.readFlags()
	}
	if cmd = c.command(nil, t); len(c.in) > 0 {
		c.failf("%d bytes follow the last field", len(c.in))
	}
	c.in, c.flags = nil, nil
	if c.err != nil {
		d.err = fmt.Errorf("%w (%v): %w", ErrMalformed, t, c.err)
		return nil, d.err
	}
	return cmd, nil
}

func (c *codec) readFlags() {
	length := int(c.read8())
	switch length {
	case flagsLength8:
		length = int(c.read8())
	case flagsLength16:
		length = int(int16(c.read16()))
	}
	c.flags = c.take(length)
}

// decodeUnsized decodes a frame whose end shows only as its fields are read. That costs
// an allocation for each field, but happens only if both sides offer NoSizePrefix.
func (d *Decoder) decodeUnsized() (Command, error) {
	if err := d.in.fill(1); err != nil {
		return nil, err
	}
	d.admitted = false
	cmd, err := d.decode(nil, true)
	if d.pullErr != nil {
		d.err = d.pullErr
		return nil, d.err
	}
	return cmd, err
}

// pull returns the next n bytes of a frame that has no size prefix, in memory of their own.
func (d *Decoder) pull(n int) (b []byte, err error) {
	defer func() { d.pullErr = err }()
	size := int64(d.c.frameBytes) + int64(n)
	if size > d.maxFrameBytes {
		return nil, &FrameTooLargeError{Size: size, Limit: d.maxFrameBytes}
	}
	if !d.admitted && d.needsAdmission(int(size)) {
		if err := d.admit(int(d.maxFrameBytes)); err != nil {
			return nil, err
		}
		d.admitted = true
	}
	b, owned, err := d.in.next(n)
	if err != nil {
		return nil, withinFrame(err)
	}
	if d.c.frameBytes = int(size); !owned {
		b = append(make([]byte, 0, n), b...)
	}
	return b, nil
}

func withinFrame(err error) error {
	if err == io.EOF { //nolint:errorlint // a Reader returns io.EOF itself
		return io.ErrUnexpectedEOF
	}
	return err
}
