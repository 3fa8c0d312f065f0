package journal

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	sectorBytes       = 4096
	sectorHeaderBytes = 20
	payloadBytes      = sectorBytes - sectorHeaderBytes

	flagFirst = 1
	flagLast  = 2
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// sector is the decoded header of one sector.
type sector struct {
	batch uint64
	used  int
	flags uint16
}

func (s sector) first() bool { return s.flags&flagFirst != 0 }
func (s sector) last() bool  { return s.flags&flagLast != 0 }

// stamp writes the header and checksum into raw, which already holds the payload. The checksum ties the sector to
// its segment and offset.
func (s sector) stamp(raw []byte, segment uint64, offset int64) {
	clear(raw[sectorHeaderBytes+s.used:])
	le.PutUint32(raw[4:], uint32(offset/sectorBytes))
	le.PutUint64(raw[8:], s.batch)
	le.PutUint16(raw[16:], uint16(s.used))
	le.PutUint16(raw[18:], s.flags)
	le.PutUint32(raw, checksum(raw, segment))
}

// parseSector decodes the header in raw, and reports whether the sector is intact and belongs at that offset of
// that segment.
func parseSector(raw []byte, segment uint64, offset int64) (s sector, valid bool) {
	s = sector{batch: le.Uint64(raw[8:]), used: int(le.Uint16(raw[16:])), flags: le.Uint16(raw[18:])}
	return s, s.used > 0 && s.used <= payloadBytes &&
		le.Uint32(raw[4:]) == uint32(offset/sectorBytes) &&
		le.Uint32(raw) == checksum(raw, segment)
}

func checksum(raw []byte, segment uint64) uint32 {
	return crc32.Update(uint32(segment), castagnoli, raw[4:sectorBytes])
}

// sectorSpan returns the file space that a batch with this many payload bytes takes.
func sectorSpan(payload int) int64 {
	return int64((payload+payloadBytes-1)/payloadBytes) * sectorBytes
}
