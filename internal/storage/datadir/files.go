package datadir

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// maxFileBytes is more than any of the small files holds.
const maxFileBytes = 4096

func (d *Dir) read(name string) ([]byte, error) {
	file, err := d.fs.Open(d.join(name))
	if err != nil {
		return nil, fmt.Errorf("read the data directory: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, fmt.Errorf("read the data directory: %w", err)
	}
	return data, nil
}

// stage writes and syncs the file name+".new", which the caller then renames.
func (d *Dir) stage(name string, data []byte) error {
	file, err := d.fs.Create(d.join(name+newSuffix), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// rename durably renames a child of the directory.
func (d *Dir) rename(from, to string) error {
	if err := d.fs.Rename(from, to); err != nil {
		return err
	}
	return syncDir(d.fs, d.path)
}

// makeDir creates a directory and its missing parents durably.
func makeDir(fs vfs.FS, path string) error {
	parent := fs.PathDir(path)
	info, err := fs.Stat(path)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%q is a file", path)
	}
	if !errors.Is(err, os.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDir(fs, parent); err != nil {
		return err
	}
	if err := fs.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return syncDir(fs, parent)
}

func syncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// syncParents makes the path to a directory durable. Whoever made that path may not have synced it.
// It skips a parent that this user cannot read, or whose file system cannot sync.
func syncParents(fs vfs.FS, path string) error {
	for parent := fs.PathDir(path); parent != path; path, parent = parent, fs.PathDir(parent) {
		err := syncDir(fs, parent)
		if err != nil && !errors.Is(err, os.ErrPermission) && !errors.Is(err, errors.ErrUnsupported) &&
			!errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EROFS) {
			return err
		}
	}
	return nil
}
