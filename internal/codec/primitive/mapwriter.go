package primitive

import "encoding/binary"

// MapWriter encodes a map one entry at a time, as AppendMapForJava does, but in the order of the calls. The zero value is an empty map.
type MapWriter struct {
	w     writer
	count uint32
}

// Grow makes room for about so many bytes. Call it before Add.
func (m *MapWriter) Grow(bytes int) { m.w.out = make([]byte, 0, bytes) }

// Add appends an entry. On an error the map stays as it was.
func (m *MapWriter) Add(key string, v Value) error {
	before := m.w
	if m.w.standard = true; m.count == 0 {
		m.w.number(4, 0)
	}
	err := m.w.text(2, key)
	if err == nil {
		err = m.w.value(v, 1)
	}
	if err != nil {
		m.w = before
		return err
	}
	m.count++
	binary.BigEndian.PutUint32(m.w.out, m.count)
	return nil
}

// Bytes returns the encoded map, or nil if it has no entry.
func (m *MapWriter) Bytes() []byte {
	if m.count == 0 {
		return nil
	}
	return m.w.out
}
