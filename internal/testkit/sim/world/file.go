package world

import (
	"io"
	"maps"

	"github.com/cockroachdb/pebble/v2/vfs"
)

type directory struct {
	vfs.File
	disk *disk
	path string
}

func (*directory) Close() error { return nil }

func (dir *directory) Sync() error {
	d := dir.disk
	if d.spin(); d.failsSync() {
		return errSync
	}
	if dir.path == journalDir {
		d.storedNames, d.renames = maps.Clone(d.names), nil
	}
	return nil
}

type file struct {
	vfs.File
	*inode
	disk  *disk
	wrote bool
}

type fileInfo struct {
	vfs.FileInfo
	size int
}

func (i fileInfo) Size() int64 { return int64(i.size) }

func (f *file) Stat() (vfs.FileInfo, error) { return fileInfo{size: len(f.cached)}, nil }
func (*file) Close() error                  { return nil }

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if n := copy(p, f.cached[min(int(offset), len(f.cached)):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	d, at := f.disk, int(offset)
	if d.beforeChange(); d.full() && at+len(p) > len(f.cached) {
		d.w.count(spaceRanOut)
		p, err = p[:d.w.random.IntN(len(p))/tearBytes*tearBytes], errDiskFull
	}
	written := extent{at, at + len(p)}
	f.unflip(written)
	f.cached, f.dirty, f.wrote = writeAt(f.cached, p, at), append(f.dirty, written), true
	return len(p), err
}

// SyncData fails as on Linux: the pages count as clean afterwards, so no later sync
// writes them, and they may stay in the cache, where the next process reads them.
func (f *file) SyncData() error {
	d := f.disk
	if d.spin(); d.failsSync() {
		if d.storeSome(f.inode); d.w.oneIn(3) {
			f.cached = append(f.cached[:0], f.stored...)
		}
		return errSync
	}
	if f.wrote && len(f.dirty) > 0 {
		f.vouched = f.dirty[0].from
	}
	d.w.trace("%s: synced %v", d.name, f.dirty)
	f.storeAll()
	return nil
}
