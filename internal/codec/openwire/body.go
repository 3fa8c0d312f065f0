package openwire

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"sync"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// Body is the part of a Message that holds its payload, in the form that is sent.
//
// The methods that read one take a limit on the size that a compressed body may inflate
// to; an uncompressed body is already in memory and is not checked. Their results may
// alias Content. Absent content is an empty body, whatever Compressed says.
type Body struct {
	Type       BodyType
	Compressed bool
	Content    []byte
}

// BodyType says what the content of a message is.
type BodyType uint8

// The body types, in the order of their wire types.
const (
	BodyNone   BodyType = iota
	BodyBytes           // the bytes themselves
	BodyMap             // a primitive.Map
	BodyObject          // a Java serialization stream, never interpreted
	BodyStream          // primitive values back to back
	BodyText            // an int32 length and modified UTF-8
	BodyBlob            // nothing: the data is at Message.RemoteBlobURL
)

func (t BodyType) String() string {
	if names := [...]string{"none", "bytes", "map", "object", "stream", "text", "blob"}; int(t) < len(names) {
		return names[t]
	}
	return "body type " + strconv.Itoa(int(t))
}

// lengthBytes is the size of the length before text, and before compressed bytes.
const lengthBytes = 4

// Body returns the body of m.
func (m *Message) Body() Body { return Body{m.BodyType, m.Compressed, m.Content} }

// SetBody replaces the body of m.
func (m *Message) SetBody(b Body) {
	m.BodyType, m.Compressed, m.Content = b.Type, b.Compressed, b.Content
}

// BytesBody returns a bytes body. It does not copy data.
func BytesBody(data []byte) Body { return Body{Type: BodyBytes, Content: data} }

// TextBody returns a text body.
func TextBody(text string) (Body, error) {
	content, err := primitive.AppendUTF(make([]byte, lengthBytes, lengthBytes+len(text)), text)
	if err == nil {
		err = putLength(content, len(content)-lengthBytes)
	}
	if err != nil {
		return Body{}, fmt.Errorf("text body: %w", err)
	}
	return Body{Type: BodyText, Content: content}, nil
}

// MapBody returns a map body.
func MapBody(m primitive.Map) (Body, error) {
	if len(m) == 0 {
		return Body{Type: BodyMap}, nil
	}
	content, err := primitive.AppendMap(nil, m)
	if err != nil {
		return Body{}, fmt.Errorf("map body: %w", err)
	}
	return Body{Type: BodyMap, Content: content}, nil
}

// StreamBody returns a stream body.
func StreamBody(values ...primitive.Value) (Body, error) {
	content, err := primitive.AppendStream(nil, values...)
	if err != nil {
		return Body{}, fmt.Errorf("stream body: %w", err)
	}
	return Body{Type: BodyStream, Content: content}, nil
}

func putLength(dst []byte, n int) error {
	if n > math.MaxInt32 {
		return fmt.Errorf("%d bytes exceed the limit of %d", n, math.MaxInt32)
	}
	binary.BigEndian.PutUint32(dst, uint32(n))
	return nil
}

// deflaters saves setting up a compressor, about 1 MiB, for each message.
var deflaters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

// Compress returns b compressed. An empty or compressed body is returned as it is.
func (b Body) Compress() (Body, error) {
	if b.Compressed || len(b.Content) == 0 {
		return b, nil
	}
	var out bytes.Buffer
	if b.Type == BodyBytes {
		var length [lengthBytes]byte
		if err := putLength(length[:], len(b.Content)); err != nil {
			return Body{}, fmt.Errorf("compress bytes body: %w", err)
		}
		out.Write(length[:])
	}
	w := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(w)
	w.Reset(&out)
	_, err := w.Write(b.Content)
	if err = errors.Join(err, w.Close()); err != nil {
		return Body{}, fmt.Errorf("compress %v body: %w", b.Type, err)
	}
	content := out.Bytes()
	out = bytes.Buffer{} // the pooled writer still points here
	return Body{Type: b.Type, Compressed: true, Content: content}, nil
}

// Inflate returns b uncompressed, or ErrBodyTooLarge if that takes more than limitBytes.
func (b Body) Inflate(limitBytes int) (Body, error) {
	if !b.Compressed || len(b.Content) == 0 {
		return Body{Type: b.Type, Content: b.Content}, nil
	}
	limitBytes = min(max(limitBytes, 0), math.MaxInt32)
	var content []byte
	var err error
	if b.Type == BodyBytes {
		content, err = inflateCounted(b.Content, limitBytes)
	} else if content, err = inflate(b.Content, limitBytes); len(content) > limitBytes {
		err = fmt.Errorf("%w: the limit is %d bytes", ErrBodyTooLarge, limitBytes)
	}
	if err != nil {
		return Body{}, fmt.Errorf("compressed %v body: %w", b.Type, err)
	}
	return Body{Type: b.Type, Content: content}, nil
}

// inflateCounted inflates a bytes body. Java deflates its whole buffer, unused end
// included, so the output is cut to the length that comes first.
func inflateCounted(content []byte, limitBytes int) ([]byte, error) {
	if len(content) < lengthBytes {
		return nil, io.ErrUnexpectedEOF
	}
	length := int64(binary.BigEndian.Uint32(content))
	if length > int64(limitBytes) {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrBodyTooLarge, length, limitBytes)
	}
	data, err := inflate(content[lengthBytes:], int(length))
	if err != nil {
		return nil, err
	}
	if len(data) < int(length) {
		return nil, fmt.Errorf("it holds %d bytes, not the %d it states", len(data), length)
	}
	return data[:length], nil
}

// inflate returns up to size+1 bytes, so that the caller can tell whether there are more.
func inflate(deflated []byte, size int) ([]byte, error) {
	r, err := zlib.NewReader(bytes.NewReader(deflated))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, int64(size)+1))
}

// Value decodes a body of any type: text as a string, a map as a map, a stream as a
// list, and bytes and objects as bytes. Null text, BodyNone and BodyBlob give null.
func (b Body) Value(limitBytes int) (primitive.Value, error) {
	b, err := b.Inflate(limitBytes)
	if err != nil {
		return primitive.Value{}, err
	}
	var v primitive.Value
	switch b.Type {
	case BodyBytes, BodyObject:
		v = primitive.Bytes(b.Content)
	case BodyText:
		v, err = decodeText(b.Content)
	case BodyMap:
		var entries primitive.Map
		entries, err = primitive.DecodeMap(b.Content)
		v = primitive.MapOf(entries)
	case BodyStream:
		var values []primitive.Value
		values, err = primitive.DecodeStream(b.Content)
		v = primitive.ListOf(values...)
	case BodyNone, BodyBlob:
	}
	if err != nil {
		return primitive.Value{}, fmt.Errorf("%v body: %w", b.Type, err)
	}
	return v, nil
}

func decodeText(content []byte) (primitive.Value, error) {
	if len(content) == 0 {
		return primitive.Value{}, nil
	}
	if len(content) < lengthBytes {
		return primitive.Value{}, io.ErrUnexpectedEOF
	}
	length, encoded := int(int32(binary.BigEndian.Uint32(content))), content[lengthBytes:]
	if length < 0 {
		return primitive.Value{}, nil
	}
	if length > len(encoded) {
		return primitive.Value{}, fmt.Errorf("it holds %d bytes, not the %d it states", len(encoded), length)
	}
	text, err := primitive.DecodeUTF(encoded[:length])
	return primitive.String(text), err
}

// Text decodes a text body. Null text is "".
func (b Body) Text(limitBytes int) (string, error) {
	v, err := b.valueOf(BodyText, limitBytes)
	return v.Text(), err
}

// Bytes returns the data of a bytes or object body.
func (b Body) Bytes(limitBytes int) ([]byte, error) {
	if b.Type != BodyBytes && b.Type != BodyObject {
		return nil, b.notA(BodyBytes)
	}
	b, err := b.Inflate(limitBytes)
	return b.Content, err
}

// Map decodes a map body.
func (b Body) Map(limitBytes int) (primitive.Map, error) {
	v, err := b.valueOf(BodyMap, limitBytes)
	return v.Map(), err
}

// Stream decodes a stream body.
func (b Body) Stream(limitBytes int) ([]primitive.Value, error) {
	v, err := b.valueOf(BodyStream, limitBytes)
	return v.List(), err
}

func (b Body) valueOf(want BodyType, limitBytes int) (primitive.Value, error) {
	if b.Type != want {
		return primitive.Value{}, b.notA(want)
	}
	return b.Value(limitBytes)
}

func (b Body) notA(want BodyType) error {
	return fmt.Errorf("the body type is %v, not %v", b.Type, want)
}
