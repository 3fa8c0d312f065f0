package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	journalBytes = 64 << 20
	bufferBytes  = 1 << 20
	sectorBytes  = 4 << 10
)

// A journal is one file that is overwritten in a circle. Its blocks are written once at the start, so a sync has no
// metadata to write.
type journal struct {
	fd      int
	offset  int
	pending []byte // aligned to a page, as O_DIRECT requires
}

func createJournal(dir string) (*journal, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	// With O_DSYNC a write returns once it is on the disk, as if fdatasync had followed it.
	path, flags := filepath.Join(dir, "journal"), unix.O_CREAT|unix.O_WRONLY|unix.O_DSYNC
	fd, err := unix.Open(path, flags|unix.O_DIRECT, 0o600)
	if errors.Is(err, unix.EINVAL) { // the file system has no direct writes
		fd, err = unix.Open(path, flags, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	zeros, err := unix.Mmap(-1, 0, bufferBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	j := &journal{fd: fd}
	for err == nil && j.offset < journalBytes {
		j.pending = zeros
		err = j.sync()
	}
	return j, err
}

// add takes a frame of at most bufferBytes.
func (j *journal) add(frame []byte) error {
	if len(j.pending)+len(frame) > bufferBytes {
		if err := j.sync(); err != nil {
			return err
		}
	}
	j.pending = append(j.pending, frame...)
	return nil
}

// sync returns when all that was added is on the disk.
func (j *journal) sync() error {
	if len(j.pending) == 0 {
		return nil
	}
	sectors := j.pending[:(len(j.pending)+sectorBytes-1)&^(sectorBytes-1)]
	if j.offset+len(sectors) > journalBytes {
		j.offset = 0
	}
	n, err := transfer(unix.SYS_PWRITE64, j.fd, sectors, uintptr(j.offset))
	if err == nil && n < len(sectors) {
		err = io.ErrShortWrite
	}
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	j.offset, j.pending = j.offset+n, j.pending[:0]
	return nil
}
