package openwire

import (
	"io"
	"sync"

	"github.com/keelmq/keelmq/internal/codec/buffer"
)

const (
	// A connection starts with idleBufferBytes and moves up a size each time one read
	// fills its buffer. It borrows the largest size only while data keeps coming.
	idleBufferBytes  = 512
	smallBufferBytes = 4 << 10
	busyBufferBytes  = 64 << 10

	// growthFactor limits the memory of a large frame to this multiple of the bytes that have arrived. The
	// buffer's sizes are the frame's size divided by powers of growthFactor, so all its allocations add up to 4/3
	// of the frame.
	growthFactor = 4

	maxEmptyReads = 100
)

var busyBuffers = sync.Pool{New: func() any { return new([busyBufferBytes]byte) }}

// Lender decides whether a decoder may use its largest read buffer. Its methods must not wait.
type Lender interface {
	// BorrowInput may be called again while the loan lasts.
	BorrowInput() bool
	ReturnInput()
}

// input is a read buffer whose memory follows the bytes that have arrived.
type input struct {
	source     io.Reader
	lender     Lender // may be nil
	buf        []byte // small, or one of busyBuffers
	small      []byte
	start, end int   // the unread part of buf
	saturated  bool  // whether the last read filled buf
	err        error // came along with data, and is yet to be reported

	large []byte // what has arrived of a run too long for buf
}

func (in *input) buffered() []byte { return in.buf[in.start:in.end] }

func (in *input) discard(n int) { in.start += n }

func (in *input) isBusy() bool { return len(in.buf) == busyBufferBytes }

// holds reports whether a read buffer can take n bytes. If that needs the largest buffer, it changes to that one now.
func (in *input) holds(n int) bool {
	return n <= smallBufferBytes || n <= busyBufferBytes && (in.isBusy() || in.takeBusyBuffer())
}

func (in *input) takeBusyBuffer() bool {
	if in.lender != nil && !in.lender.BorrowInput() {
		return false
	}
	in.moveTo(busyBuffers.Get().(*[busyBufferBytes]byte)[:])
	return true
}

// returnBusyBuffer needs the buffer to be drained.
func (in *input) returnBusyBuffer() {
	busyBuffers.Put((*[busyBufferBytes]byte)(in.buf))
	if in.moveTo(in.small); in.lender != nil {
		in.lender.ReturnInput()
	}
}

func (in *input) release() {
	if in.isBusy() {
		in.returnBusyBuffer()
	}
	*in = input{source: in.source, lender: in.lender}
}

// moveTo copies the unread bytes to the front of the buffer for the next read.
func (in *input) moveTo(buf []byte) { in.buf, in.start, in.end = buf, 0, copy(buf, in.buffered()) }

// next consumes n bytes. If owned, they are the caller's; otherwise they last until the
// next call. After an error, a call with the same n carries on.
func (in *input) next(n int) (b []byte, owned bool, err error) {
	if in.large != nil || !in.holds(n) {
		b, err = in.nextLarge(n)
		return b, true, err
	}
	if err := in.fill(n); err != nil {
		return nil, false, err
	}
	in.start += n
	return in.buf[in.start-n : in.start], false, nil
}

func (in *input) nextLarge(n int) ([]byte, error) {
	if in.large == nil {
		if err := in.fill(smallBufferBytes); err != nil {
			return nil, err
		}
		// The lender may have agreed during fill, and the largest buffer then holds later frames too.
		arrived := in.buffered()
		in.large = grown(arrived[:min(len(arrived), n)], n)
		in.start, in.saturated = in.start+len(in.large), false
	}
	for len(in.large) < n {
		if len(in.large) == cap(in.large) {
			in.large = grown(in.large, n)
		}
		count, err := in.read(in.large[len(in.large):cap(in.large)])
		if err != nil {
			return nil, err
		}
		in.large = in.large[:len(in.large)+count]
	}
	b := in.large
	in.large = nil
	return b, nil
}

// grown copies arrived into the next larger step on the way to total bytes.
func grown(arrived []byte, total int) []byte {
	size := total
	for size/growthFactor > len(arrived) {
		size /= growthFactor
	}
	return buffer.Grown(arrived, size)
}

// fill reads until n bytes are buffered. The buffer must hold so many.
func (in *input) fill(n int) error {
	for in.end-in.start < n {
		in.makeRoom(n)
		count, err := in.read(in.buf[in.end:])
		in.end += count
		in.saturated = in.end == len(in.buf)
		if err != nil {
			return err
		}
	}
	return nil
}

// makeRoom picks the buffer for the next read, which is on its way to n bytes.
func (in *input) makeRoom(n int) {
	switch {
	case in.isBusy() && !in.saturated && in.start == in.end && n <= smallBufferBytes:
		// The source is drained, so the next read may wait for a long time.
		in.returnBusyBuffer()
	case in.buf == nil:
		in.small = make([]byte, idleBufferBytes)
		in.moveTo(in.small)
	case in.saturated && len(in.buf) == idleBufferBytes:
		in.small = make([]byte, smallBufferBytes)
		in.moveTo(in.small)
	case in.saturated && !in.isBusy() && in.takeBusyBuffer():
	case in.start > 0:
		in.moveTo(in.buf)
	}
}

// read returns some bytes or an error, never both or neither.
func (in *input) read(p []byte) (int, error) {
	for range maxEmptyReads {
		if err := in.err; err != nil {
			in.err = nil
			return 0, err
		}
		var n int
		if n, in.err = in.source.Read(p); n > 0 {
			return n, nil
		}
	}
	return 0, io.ErrNoProgress
}
