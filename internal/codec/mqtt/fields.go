package mqtt

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// fields reads the fields of one packet. It keeps the first error, and later fields come out as zero.
// Its errors quote no text, which may be a password.
type fields struct {
	packet Type
	rest   []byte
	err    error
}

func (f *fields) fail(reason Reason, format string, args ...any) {
	if f.rest = nil; f.err == nil {
		f.err = Errorf(reason, "bad "+f.packet.String()+": "+format, args...)
	}
}

// finish returns an error unless the packet held exactly the fields that were read.
func (f *fields) finish() error {
	if len(f.rest) > 0 {
		f.fail(Malformed, "%d bytes follow its last field", len(f.rest))
	}
	return f.err
}

func (f *fields) take(n int, what string) []byte {
	if n > len(f.rest) {
		f.fail(Malformed, "it ends within its %s", what)
		return nil
	}
	taken := f.rest[:n:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) number(width int, what string) (n uint32) {
	for _, b := range f.take(width, what) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (f *fields) varint(what string) uint32 {
	n, width := readVarint(f.rest)
	if width <= 0 {
		f.fail(Malformed, "its %s is not a number of 1 to 4 bytes", what)
		return 0
	}
	f.rest = f.rest[width:]
	return n
}

func (f *fields) binary(what string) []byte { return f.take(int(f.number(2, what)), what) }

func (f *fields) text(what string) []byte {
	text := f.binary(what)
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		f.fail(Malformed, "its %s must be UTF-8 without U+0000", what)
		return nil
	}
	return text
}

func (f *fields) packetID() uint16 {
	id := uint16(f.number(2, "packet identifier"))
	if id == 0 {
		f.fail(ProtocolError, "its packet identifier is 0")
	}
	return id
}

// readVarint returns a width of 0 if b ends too soon, and of -1 if the number has more than four bytes.
func readVarint(b []byte) (n uint32, width int) {
	for i, c := range b[:min(len(b), 4)] {
		if n |= uint32(c&0x7F) << (7 * i); c < 0x80 {
			return n, i + 1
		}
	}
	if len(b) < 4 {
		return 0, 0
	}
	return 0, -1
}

func appendVarint(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func varintBytes(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func appendText[T string | []byte](dst []byte, text T) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

func appendHeader(dst []byte, t Type, flags byte, bodyBytes int) []byte {
	return appendVarint(append(dst, byte(t)<<4|flags), bodyBytes)
}

// packetBytes returns the size of a whole packet.
func packetBytes(bodyBytes int) int { return 1 + varintBytes(bodyBytes) + bodyBytes }
