package journal

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// A batch longer than this takes several writes, and still one sync.
	maxWriteBytes = 8 << 20

	// A sync that grows a file must also commit the file system's metadata. On ext4 the median sync of one sector
	// took 307 µs when appending, 243 µs after fallocate, and 135 µs when overwriting zeros or a recycled file. So
	// when a small batch grows the file, the writer adds zeros after it for later batches to overwrite. It adds
	// none after a large batch, because writing 1 MiB twice cost more than the metadata commit that it saved.
	fillAheadBytes    = 256 << 10
	maxFillBatchBytes = 64 << 10
)

// writer lays batches out in sectors at the end of one segment.
type writer struct {
	file      vfs.File
	segment   *segment
	fileBytes int64
	fillLimit int64 // zeros are not written beyond this offset
	// direct is set while writes bypass the page cache, which saves a copy and the kernel's work on dirty pages.
	// They still need a sync, for the device's own cache and for the file's size.
	direct bool

	buf     []byte // whole sectors, aligned in memory for direct writes; the last is being filled
	bufAt   int64  // where buf goes in the file
	current sector
	err     error
}

func (w *writer) begin(batch uint64) {
	w.bufAt = w.segment.end
	w.buf = w.buf[:0]
	w.current = sector{batch: batch, flags: flagFirst}
	w.addSector()
}

// offset is where the next payload byte will lie in the file.
func (w *writer) offset() int64 {
	return w.bufAt + int64(len(w.buf)-payloadBytes+w.current.used)
}

func (w *writer) put(p []byte) {
	for len(p) > 0 {
		if w.current.used == payloadBytes {
			w.stamp()
			if len(w.buf) >= maxWriteBytes {
				w.flush()
			}
			w.current.used, w.current.flags = 0, 0
			w.addSector()
		}
		n := copy(w.buf[len(w.buf)-payloadBytes+w.current.used:], p)
		w.current.used += n
		p = p[n:]
	}
}

// finish writes and syncs the batch, and returns the offset at which it ends.
func (w *writer) finish() (int64, error) {
	w.current.flags |= flagLast
	w.stamp()
	end := w.bufAt + int64(len(w.buf))
	if end > w.fileBytes && end < w.fillLimit && end-w.segment.end <= maxFillBatchBytes {
		clear(w.extend(int(min(fillAheadBytes, w.fillLimit-end))))
	}
	if w.flush(); w.err != nil {
		return 0, fmt.Errorf("write journal file %s: %w", w.segment.path, w.err)
	}
	if err := w.file.SyncData(); err != nil {
		return 0, fmt.Errorf("sync journal file %s: %w", w.segment.path, err)
	}
	return end, nil
}

func (w *writer) addSector() { w.extend(sectorBytes) }

// extend lengthens buf, and returns the new part, which may hold old bytes.
func (w *writer) extend(bytes int) []byte {
	used := len(w.buf)
	if used+bytes > cap(w.buf) {
		grown := make([]byte, max(used+bytes, min(2*used, maxWriteBytes))+sectorBytes)
		toAlignment := -uintptr(unsafe.Pointer(unsafe.SliceData(grown))) % sectorBytes
		w.buf = append(grown[toAlignment:toAlignment], w.buf...)
	}
	w.buf = w.buf[:used+bytes]
	return w.buf[used:]
}

func (w *writer) stamp() {
	at := len(w.buf) - sectorBytes
	w.current.stamp(w.buf[at:], w.segment.number, w.bufAt+int64(at))
}

func (w *writer) flush() {
	if w.err == nil {
		_, w.err = w.file.WriteAt(w.buf, w.bufAt)
	}
	// EINVAL means that the device needs a coarser alignment, or that the file system takes no direct writes after all.
	if w.direct && errors.Is(w.err, syscall.EINVAL) && setDirect(w.file, false) {
		w.direct = false
		_, w.err = w.file.WriteAt(w.buf, w.bufAt)
	}
	w.bufAt += int64(len(w.buf))
	w.fileBytes = max(w.fileBytes, w.bufAt)
	w.buf = w.buf[:0]
}
