package primitive

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"
)

// longStringBytes is the length from which a string gets a 32-bit length. It is
// Java's threshold, and keeps the 16-bit form positive for peers that read it signed.
const longStringBytes = 8191

// AppendMap appends m with its keys in order, so that equal maps give equal bytes.
// On an error it returns dst.
func AppendMap(dst []byte, m Map) ([]byte, error) {
	return appendMap(writer{out: dst}, m)
}

// AppendMapForJava is like AppendMap, but writes the strings of the outermost map in standard UTF-8. Java writes
// those strings in modified UTF-8 but reads them as standard UTF-8, which garbles a NUL or a character beyond
// U+FFFF.
func AppendMapForJava(dst []byte, m Map) ([]byte, error) {
	return appendMap(writer{out: dst, standard: true}, m)
}

func appendMap(w writer, m Map) ([]byte, error) {
	dst := w.out
	w.number(4, uint64(len(m)))
	if err := w.entries(m, 1); err != nil {
		return dst, err
	}
	return w.out, nil
}

// AppendStream appends values back to back, without a count. On an error it returns dst.
func AppendStream(dst []byte, values ...Value) ([]byte, error) {
	w := writer{out: dst}
	if err := w.list(values, 1); err != nil {
		return dst, err
	}
	return w.out, nil
}

// With returns a copy of an encoded map without the keys in remove and with the
// entries of set, which wins if a key is in both. Other entries keep their bytes and order.
func With(encoded []byte, set Map, remove ...string) ([]byte, error) {
	dropped := slices.AppendSeq(slices.Clone(remove), maps.Keys(set))
	w := writer{out: make([]byte, 4, 4+len(encoded)+64*len(set))}
	count := len(set)
	s := scanner{rest: encoded}
	for n := s.mapCount(); n > 0; n-- {
		entry, valuesBefore := s.rest, s.values
		key, _ := s.entry(1)
		if s.err != nil {
			break
		}
		if !slices.ContainsFunc(dropped, func(name string) bool { return equalUTF(key, name) }) {
			w.out = append(w.out, entry[:len(entry)-len(s.rest)]...)
			w.values += s.values - valuesBefore
			count++
		}
	}
	if s.err != nil {
		return nil, s.err
	}
	if err := w.entries(set, 1); err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(w.out, uint32(count))
	return w.out, nil
}

// writer encodes values under the limits that scanner enforces.
type writer struct {
	out    []byte
	values int
	// standard is set if the strings of the outermost map are written in standard UTF-8.
	standard bool
}

// number appends the low size bytes of v.
func (w *writer) number(size int, v uint64) {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], v)
	w.out = append(w.out, b[8-size:]...)
}

func (w *writer) text(lengthSize int, s string) error {
	w.number(lengthSize, 0)
	start := len(w.out)
	var err error
	if w.out, err = AppendUTF(w.out, s); err != nil {
		return err
	}
	size, limit := len(w.out)-start, math.MaxInt32
	if lengthSize == 2 {
		limit = math.MaxUint16
		binary.BigEndian.PutUint16(w.out[start-2:], uint16(size))
	} else {
		binary.BigEndian.PutUint32(w.out[start-4:], uint32(size))
	}
	if size > limit {
		return fmt.Errorf("text of %d bytes exceeds the limit of %d", size, limit)
	}
	return nil
}

func (w *writer) entries(m Map, depth int) error {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	for _, key := range keys {
		err := w.text(2, key)
		if err == nil {
			err = w.value(m[key], depth)
		}
		if err != nil && depth == 1 {
			return fmt.Errorf("key %.64q: %w", key, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) list(values []Value, depth int) error {
	for _, v := range values {
		if err := w.value(v, depth); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) stringValue(s string, standard bool) error {
	tag, lengthSize := KindString, 2
	if len(s) >= longStringBytes {
		tag, lengthSize = tagLongString, 4
	}
	w.out = append(w.out, byte(tag))
	if !standard || !utf8.ValidString(s) || len(s) > math.MaxInt32 {
		return w.text(lengthSize, s)
	}
	w.number(lengthSize, uint64(len(s)))
	w.out = append(w.out, s...)
	return nil
}

// value appends one value of a container at the given depth.
func (w *writer) value(v Value, depth int) error {
	if w.values++; w.values > MaxValues {
		return errTooMany
	}
	if v.kind == KindString {
		return w.stringValue(v.text, w.standard && depth == 1)
	}
	if (v.kind == KindMap || v.kind == KindList) && depth >= MaxDepth {
		return errTooDeep
	}
	w.out = append(w.out, byte(v.kind))
	switch v.kind {
	case KindBytes:
		if len(v.Bytes()) > math.MaxInt32 {
			return fmt.Errorf("byte array of %d bytes exceeds the limit of %d", len(v.Bytes()), math.MaxInt32)
		}
		w.number(4, uint64(len(v.Bytes())))
		w.out = append(w.out, v.Bytes()...)
	case KindMap:
		w.number(4, uint64(len(v.Map())))
		return w.entries(v.Map(), depth+1)
	case KindList:
		w.number(4, uint64(len(v.List())))
		return w.list(v.List(), depth+1)
	default:
		w.number(fixedSize[v.kind], v.bits)
	}
	return nil
}
