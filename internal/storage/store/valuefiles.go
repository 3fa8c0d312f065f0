package store

import (
	"errors"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// deferredErrors keeps Pebble from seeing an error while it finishes a value file. If the last write, the sync or
// the close of such a file fails, Pebble 2.1 panics on a goroutine of its own, which ends the process.
//
// The error is held back instead, and every later write to any file of the store fails with it. Pebble next writes
// the table that refers to the value file, and then the manifest. So the job fails before the incomplete file can
// become part of the store.
type deferredErrors struct {
	vfs.FS
	held *atomic.Pointer[error]
}

func deferErrors(fs vfs.FS) deferredErrors { return deferredErrors{fs, new(atomic.Pointer[error])} }

func (fs deferredErrors) Unwrap() vfs.FS { return fs.FS }

func (fs deferredErrors) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	// A value file without a category is a copy for a checkpoint, and Pebble handles its errors.
	if strings.HasSuffix(name, valuesSuffix) && category != vfs.WriteCategoryUnspecified {
		return &valueFile{guardedFile: guardedFile{file, fs.held}}, nil
	}
	return guardedFile{file, fs.held}, nil
}

// guardedFile refuses writes once an error has been held back.
type guardedFile struct {
	vfs.File
	held *atomic.Pointer[error]
}

func (f guardedFile) Write(p []byte) (int, error) {
	if err := f.held.Load(); err != nil {
		return 0, *err
	}
	return f.File.Write(p)
}

// lastWriteBytes is the size of the buffer that Pebble empties in a file's last write. A longer write is not the last.
const lastWriteBytes = 4096

// valueFile is a value file that a flush or a compaction writes.
type valueFile struct {
	guardedFile
	// stop is an ErrStopCompaction that waits for a write that is not the last.
	stop error
}

func (f *valueFile) Write(p []byte) (int, error) {
	if len(p) > lastWriteBytes {
		if f.stop != nil {
			return 0, f.stop
		}
		return f.guardedFile.Write(p)
	}
	_, err := f.guardedFile.Write(p)
	if errors.Is(err, ErrStopCompaction) {
		f.stop = err
		_, err = f.guardedFile.Write(p)
	}
	return len(p), f.hold(err)
}

func (f *valueFile) Sync() error     { return f.hold(f.File.Sync()) }
func (f *valueFile) SyncData() error { return f.hold(f.File.SyncData()) }
func (f *valueFile) Close() error    { return f.hold(f.File.Close()) }

func (f *valueFile) SyncTo(length int64) (fullSync bool, err error) {
	fullSync, err = f.File.SyncTo(length)
	return fullSync, f.hold(err)
}

// hold keeps err for the next write, and returns nil for Pebble.
func (f *valueFile) hold(err error) error {
	if err != nil {
		f.held.CompareAndSwap(nil, &err)
	}
	return nil
}
