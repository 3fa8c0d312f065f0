package store

import (
	"encoding/binary"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// contentPlace says where the content of an entry is.
type contentPlace uint8

const (
	// inBlob is also for a message without content.
	inBlob contentPlace = iota
	afterHeader
	// inBodyTable needs format 2.
	inBodyTable
)

// minBodyBytes is the least content that goes to bodyTable, where a scan of the headers does not read it.
// Reading less costs less than decoding the header does. The value is part of the data format.
const minBodyBytes = 512

// mayHaveBody is true for every entry whose content is in bodyTable. A removal does not read its entry, and so goes by this.
func (s *Store) mayHaveBody(blob record.BlobID, entryBytes uint32) bool {
	return s.format >= record.Format2 && blob == 0 && entryBytes >= minBodyBytes
}

// entryPrefix returns the start of an entry's value, which the header and any content of afterHeader follow. It is four
// varints: the blob id, the entry's size, the header's length, and the contentPlace.
func entryPrefix(op *record.Put, withBody bool) []byte {
	b := binary.AppendUvarint(make([]byte, 0, 16), uint64(op.Blob))
	b = binary.AppendUvarint(b, uint64(op.Bytes))
	b = binary.AppendUvarint(b, uint64(len(op.Header)))
	switch {
	case withBody:
		return append(b, byte(inBodyTable))
	case op.Content != nil:
		return append(b, byte(afterHeader))
	}
	return append(b, byte(inBlob))
}

// decodeEntry fills in a zero message, which then aliases value. The result has no slot.
func decodeEntry(value []byte, m *model.Message, headers *record.HeaderDecoder) (record.Entry, contentPlace, error) {
	var blob, size, headerLength, place uint64
	rest, err := uvarints(value, &blob, &size, &headerLength, &place)
	if err != nil || headerLength > uint64(len(rest)) || place > uint64(inBodyTable) {
		return record.Entry{}, 0, record.ErrMalformed
	}
	if contentPlace(place) == afterHeader {
		m.Content = rest[headerLength:]
	}
	ref := record.Ref{Blob: record.BlobID(blob), Bytes: uint32(size)}
	return record.Entry{Ref: ref, Message: m}, contentPlace(place), headers.Decode(&m.Header, rest[:headerLength])
}
