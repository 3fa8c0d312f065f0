// Package journal keeps Raft's entries and hard state in synced segment files.
// It starts no goroutine and reads no clock. A Journal belongs to one goroutine.
//
// # Files
//
// NNNNNNNNNNNNNNNN.seg is the segment with that hexadecimal number. A file ending
// in .spare holds nothing of value: it is a released segment waiting to be
// overwritten, or a new one not yet renamed into place. A start deletes them.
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
// # Recovery
//
// A power cut can keep any part of the last batch. So a bad batch in the newest
// segment is damage if any sector of a later batch exists, and a torn tail
// otherwise. Close writes an empty batch to vouch for the one before it. Older
// segments must be whole up to the end that their successor states.
//
// A start never appends to the segment it read, where the remains of a torn batch
// could come back to life. It opens another, whose header takes over the last
// batch, since a failed sync may have left that in the page cache alone. If the old
// segment was small, the header takes over all its entries and its place in the
// chain, so restarts do not pile up files.
package journal
