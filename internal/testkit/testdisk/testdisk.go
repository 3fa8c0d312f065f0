// Package testdisk is a disk that fills, for tests that run without root.
package testdisk

import (
	"os"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Disk is the real file system with a capacity. It counts the files that are written through it.
type Disk struct {
	vfs.FS
	capacity int64

	mu sync.Mutex
	// files has the size of each file. Links to one file share the size.
	files map[string]*fileSize
	used  int64
	// foreign is what other programs have taken.
	foreign   int64
	leastFree int64
}

type fileSize struct{ bytes, links int64 }

// New returns an empty disk.
func New(capacityBytes int64) *Disk {
	return &Disk{FS: vfs.Default, capacity: capacityBytes, leastFree: capacityBytes, files: map[string]*fileSize{}}
}

func (d *Disk) free() int64 { return d.capacity - d.used - d.foreign }

// Leave makes other programs take or give back space, so that freeBytes are free.
func (d *Disk) Leave(freeBytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.foreign = max(0, d.capacity-d.used-freeBytes)
	d.leastFree = d.free()
}

// Free returns what is free now, and the least that was free since the last Leave.
func (d *Disk) Free() (nowBytes, leastBytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.free(), d.leastFree
}

// GetDiskUsage implements vfs.FS.
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	free, _ := d.Free()
	return vfs.DiskUsage{AvailBytes: uint64(free), TotalBytes: uint64(d.capacity), UsedBytes: uint64(d.capacity - free)}, nil
}

// Unwrap implements vfs.FS.
func (d *Disk) Unwrap() vfs.FS { return d.FS }

// Create implements vfs.FS.
func (d *Disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	file, err := d.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	d.unlink(name)
	return d.track(name, file), nil
}

// OpenReadWrite implements vfs.FS.
func (d *Disk) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	file, err := d.FS.OpenReadWrite(name, category, options...)
	if err != nil {
		return nil, err
	}
	return d.track(name, file), nil
}

func (d *Disk) track(name string, file vfs.File) vfs.File {
	if d.files[name] == nil {
		d.files[name] = &fileSize{links: 1}
	}
	return &countedFile{File: file, disk: d, name: name, size: d.files[name]}
}

func (d *Disk) unlink(name string) {
	if size := d.files[name]; size != nil {
		if size.links--; size.links == 0 {
			d.used -= size.bytes
		}
		delete(d.files, name)
	}
}

// within returns the name of a file, or those of the files under a directory.
func (d *Disk) within(path string) (names []string) {
	for name := range d.files {
		if name == path || len(name) > len(path) && name[:len(path)+1] == path+string(os.PathSeparator) {
			names = append(names, name)
		}
	}
	return names
}

// Remove implements vfs.FS.
func (d *Disk) Remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unlink(name)
	return d.FS.Remove(name)
}

// RemoveAll implements vfs.FS.
func (d *Disk) RemoveAll(path string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range d.within(path) {
		d.unlink(name)
	}
	return d.FS.RemoveAll(path)
}

// Rename implements vfs.FS.
func (d *Disk) Rename(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.FS.Rename(from, to); err != nil {
		return err
	}
	d.unlink(to)
	for _, name := range d.within(from) {
		d.files[to+name[len(from):]] = d.files[name]
		delete(d.files, name)
	}
	return nil
}

// Link implements vfs.FS.
func (d *Disk) Link(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.FS.Link(from, to)
	if size := d.files[from]; err == nil && size != nil {
		size.links++
		d.files[to] = size
	}
	return err
}

type countedFile struct {
	vfs.File
	disk   *Disk
	name   string
	size   *fileSize
	offset int64
}

func (f *countedFile) growTo(end int64) error {
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	more := end - f.size.bytes
	if more <= 0 || f.size.links == 0 {
		return nil
	}
	if more > d.free() {
		return &os.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
	}
	f.size.bytes, d.used = end, d.used+more
	d.leastFree = min(d.leastFree, d.free())
	return nil
}

func (f *countedFile) Write(p []byte) (int, error) {
	if err := f.growTo(f.offset + int64(len(p))); err != nil {
		return 0, err
	}
	f.offset += int64(len(p))
	return f.File.Write(p)
}

func (f *countedFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.growTo(offset + int64(len(p))); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, offset)
}
