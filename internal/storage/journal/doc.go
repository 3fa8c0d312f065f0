// Package journal keeps Raft's entries and hard state in synced segment files.
// It starts no goroutine and reads no clock. A Journal belongs to one goroutine.
//
// # Files
//
// NNNNNNNNNNNNNNNN.seg is the segment with that hexadecimal number. A file ending
// in .spare holds nothing of value: it is a released segment waiting to be
// overwritten, or a new one not yet renamed into place. A start deletes them.
// 0000000000000000.highwater is the high-water mark.
//
// # Sectors
//
// A segment is a run of batches. A batch is what one fdatasync makes durable, and
// fills whole sectors of 4,096 bytes, so that no write touches a sector that was
// synced before. Integers are little-endian.
//
//	offset  size
//	     0     4  CRC-32C of bytes 4 to 4095, seeded with the segment number's low 32 bits
//	     4     4  the sector's position in the file, counted in sectors
//	     8     8  batch number, rising by one with each batch
//	    16     2  payload bytes in this sector
//	    18     2  flags: 1 in the first sector of a batch, 2 in the last
//	    20  4076  payload, then zeros
//
// The seed invalidates the old contents of a recycled file.
//
// Every sector has a header, not only the first sector of a batch. Recovery looks
// for a later batch at each sector boundary, and with a header there, a message
// body can never be mistaken for a batch. The headers also let a read start in the
// middle of a large batch.
//
// # Batches
//
// The payloads of a batch's sectors, joined, are
//
//	size
//	   1  kind: 1 header, 2 ordinary, 3 seal
//	   8  header only: number of the previous segment, or 0 if the log starts here
//	   8  header only: offset at which that segment ended
//	  40  State: node, term, vote, commit, installing
//	   8  index of the entry before this batch's first
//	   8  term of that entry
//
// and then entries with consecutive indexes until the batch ends:
//
//	size
//	   8  term
//	   1  kind, which is the caller's
//	   4  length
//	   n  data
//
// Nothing is rewritten. An entry with an earlier index supersedes the entries from
// that index on.
//
// A segment's first batch is its header. The header is synced before the file gets
// its name, so a bad header is always damage. Once a new segment exists, a seal is
// written at the end of the previous one. If the newest file is lost, that seal
// reveals the loss.
//
// # The high-water mark
//
// The segments alone cannot tell a damaged last batch from one that a power cut
// tore, or a truncated file from one that never grew. So after Append has synced a
// batch, it writes the end of the journal to a separate file. That write is not
// synced. It survives the death of the process at once, and survives a power cut
// after the next SyncHighWater.
//
// The file has two slots, at the offsets 0 and 4,096. Of the intact slots, the one
// that reaches further counts:
//
//	size
//	   4  CRC-32C of the rest
//	   8  number of the newest segment
//	   8  offset after its last synced batch
//	  16  index and term of the last entry
//	  16  index and term of the last entry that damage has taken, or zeros
//	  40  State
//
// The mark is a segment and an offset, because those only advance. An index would
// not do, since the last index falls when entries are superseded. Every start
// opens a new segment. So if a start did not update the mark, the mark names an
// older segment and is ignored.
//
// # Recovery
//
// A power cut can keep any part of the last batch. So a bad batch in the newest
// segment is damage if it lies before the high-water mark or any sector of a later
// batch exists, and a torn tail otherwise. Older segments must be whole up to the
// end that their successor states.
//
// With Config.TruncateDamagedEnd, Open cuts off a damaged end. It takes the term
// and the vote from the mark. The mark also remembers the last lost entry until
// the log has reached that entry again.
//
// Open never appends to a segment that it found, because leftover sectors of a
// torn batch could then pass for part of a new batch. It starts a new segment, and
// copies the last batch into that segment's header, since a failed sync may have
// left the batch only in the page cache. If the old segment is small, the header
// gets all its entries and the new segment replaces it, so that restarts do not
// pile up files.
package journal
