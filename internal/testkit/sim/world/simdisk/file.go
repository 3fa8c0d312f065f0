package simdisk

import (
	"cmp"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file is the rest of vfs.FS, and vfs.File.

func (r rename) apply(names map[string]*inode) {
	if delete(names, r.from); r.to != "" {
		names[r.to] = r.file
	}
}

// change renames, creates or removes a name within one directory.
func (d *Disk) change(from, to string, f *inode) error {
	dir := d.lookup(path.Dir(cmp.Or(from, to)))
	if dir == nil || f == nil {
		return &fs.PathError{Op: "change", Path: cmp.Or(from, to), Err: fs.ErrNotExist}
	}
	d.beforeChange()
	d.host.Trace("%s: file %q becomes %q", d.cfg.Name, from, to)
	_, fromName := path.Split(from)
	_, toName := path.Split(to)
	r := rename{fromName, toName, f}
	r.apply(dir.names)
	dir.renames = append(dir.renames, r)
	return nil
}

func (d *Disk) Rename(from, to string) error {
	if path.Ext(from) == ".spare" && path.Ext(to) == ".seg" && strings.TrimSuffix(from, ".spare") != strings.TrimSuffix(to, ".seg") {
		d.host.Count(filesReused)
	}
	return d.change(from, to, d.lookup(from))
}

func (d *Disk) Remove(name string) error {
	f := d.lookup(name)
	if name == ballastPath && f != nil && d.full() {
		d.host.Count(ballastsUsed)
		d.NearlyFullUntil, d.LeftBytes, d.FullUntil = d.FullUntil, int64(len(f.cached)), 0
	}
	return d.change(name, "", f)
}

func (d *Disk) RemoveAll(name string) error {
	if d.lookup(name) == nil {
		return nil
	}
	return d.Remove(name)
}

// MkdirAll makes only the last element. The node never needs more.
func (d *Disk) MkdirAll(name string, _ fs.FileMode) error {
	if d.lookup(name) != nil {
		return nil
	}
	return d.change("", name, newDirectory())
}

func (d *Disk) List(name string) ([]string, error) {
	dir := d.lookup(name)
	if dir == nil {
		return nil, fs.ErrNotExist
	}
	return slices.Sorted(maps.Keys(dir.names)), nil
}

func (*Disk) PathJoin(elements ...string) string      { return path.Join(elements...) }
func (*Disk) PathDir(name string) string              { return path.Dir(name) }
func (*Disk) Unwrap() vfs.FS                          { return nil }
func (*Disk) Lock(string) (io.Closer, error)          { return new(file), nil }
func (d *Disk) OpenDir(name string) (vfs.File, error) { return d.Open(name) }

func (d *Disk) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	f := d.lookup(name)
	if f == nil {
		return nil, fs.ErrNotExist
	}
	return &file{disk: d, inode: f}, nil
}

func (d *Disk) Stat(name string) (vfs.FileInfo, error) {
	f, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	return f.Stat()
}

func (d *Disk) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.change("", name, new(inode)); err != nil {
		return nil, err
	}
	return d.Open(name)
}

func (d *Disk) OpenReadWrite(name string, category vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	if d.lookup(name) == nil {
		return d.Create(name, category)
	}
	return d.Open(name)
}

// file is an open file or directory.
type file struct {
	vfs.File
	*inode
	disk  *Disk
	wrote bool
	// offset is where Read goes on.
	offset int
}

type fileInfo struct {
	vfs.FileInfo
	size  int
	isDir bool
}

func (i fileInfo) Size() int64 { return int64(i.size) }
func (i fileInfo) IsDir() bool { return i.isDir }

func (f *file) Stat() (vfs.FileInfo, error) {
	return fileInfo{size: len(f.cached), isDir: f.names != nil}, nil
}
func (*file) Close() error                  { return nil }
func (f *file) Write(p []byte) (int, error) { return f.WriteAt(p, int64(len(f.cached))) }
func (f *file) Sync() error                 { return f.SyncData() }
func (f *file) Fd() uintptr                 { return vfs.InvalidFd }

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, int64(f.offset))
	f.offset += n
	return n, err
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if n := copy(p, f.cached[min(int(offset), len(f.cached)):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	d, at := f.disk, int(offset)
	if d.beforeChange(); d.full() && at+len(p) > len(f.cached) {
		d.host.Count(spaceRanOut)
		p, err = p[:d.intN(len(p))/tearBytes*tearBytes], errDiskFull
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
	d.syncing++
	err := d.sync()
	d.syncing--
	if f.names != nil {
		if err == nil {
			f.storedNames, f.renames = maps.Clone(f.names), nil
		}
		return err
	}
	if err != nil {
		if d.storeSome(f.inode); d.oneIn(3) {
			f.cached = append(f.cached[:0], f.stored...)
		}
		return err
	}
	if f.wrote && len(f.dirty) > 0 {
		f.lastBatchAt = f.dirty[0].from
	}
	d.host.Trace("%s: synced %v", d.cfg.Name, f.dirty)
	f.storeAll()
	return nil
}
