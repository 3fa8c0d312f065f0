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
// The seed makes whatever a recycled file held before invalid. Every sector has a
// header, not only the first of a batch, because recovery looks at each sector
// boundary for a later batch: message bodies never lie there, so they cannot pass
// for one. It also lets a read start in the middle of a large batch.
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
// Nothing is rewritten: an entry with an earlier index supersedes the tail.
// A segment's first batch is its header. It is synced before the file gets its
// name, so a bad header is always damage. Once the next segment is in place a
// seal is written after the end of the last, so that the loss of the newest file
// is noticed.
//
// # The high-water mark
//
// The segments alone cannot tell a last batch that was damaged from one that a
// power cut tore, or a file that was cut short from one that never grew. So after
// each batch is synced, and before Append returns, a separate file is told how far
// the segments reach. That write is not synced. It survives the end of the process
// at once, and a power cut after the next Vouch. The file has two slots, at the
// offsets 0 and 4,096, and the later of the whole ones counts:
//
//	size
//	   4  CRC-32C of the rest
//	   8  number of the newest segment
//	   8  offset after its last synced batch
//	  16  index and term of the last entry
//	  16  index and term of the last entry that damage has taken, or zeros
//	  40  State
//
// The mark is a place in a file, because that only ever advances. The last index
// falls when entries are superseded. Every start opens a new segment, so a mark
// that a start did not renew names an older segment, and is ignored.
//
// # Recovery
//
// A power cut can keep any part of the last batch. So a bad batch in the newest
// segment is damage if it lies before the high-water mark or any sector of a later
// batch exists, and a torn tail otherwise. Older segments must be whole up to the
// end that their successor states.
//
// With Config.MendEnd, a start cuts off a damaged end. The mark supplies the term
// and the vote, and remembers the last entry until the log has reached it again.
//
// A start never appends to the segment it read, where the remains of a torn batch
// could come back to life. It opens another, whose header takes over the last
// batch, since a failed sync may have left that in the page cache alone. If the old
// segment was small, the header takes over all its entries and its place in the
// chain, so restarts do not pile up files.
package journal
