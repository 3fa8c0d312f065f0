package datadir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// partialStoreName holds the store while Build fills it. Open refuses a directory with that name in it, so no
// broker starts on part of the data.
const partialStoreName = "store.partial"

// Build makes a new data directory at path, which must be new or empty. First fill durably writes the store into
// the directory that it is given. Then initLog writes the identity and the journal. Open refuses the directory
// until both have succeeded.
func Build(fs vfs.FS, path string, fill func(storeDir string) error, initLog func(*Dir) error) (err error) {
	if path == "" {
		return errors.New("the data directory has an empty name: give a path")
	}
	d := &Dir{fs: fs, path: fs.PathJoin(path)}
	if err := makeDir(fs, d.path); err != nil {
		return fmt.Errorf("cannot create data directory %q: %w", d.path, err)
	}
	if err := d.checkEmpty(); err != nil {
		return err
	}
	if err := d.acquire(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if err := d.checkEmpty(); err != nil {
		return err
	}
	partial := d.join(partialStoreName)
	if err := errors.Join(fs.RemoveAll(partial), d.makePrivate(partial)); err != nil {
		return err
	}
	if err := fill(partial); err != nil {
		return errors.Join(err, fs.RemoveAll(partial))
	}
	if err := d.rename(partial, d.Store()); err != nil {
		return err
	}
	if err := initLog(d); err != nil {
		return err
	}
	return d.create()
}

func (d *Dir) checkEmpty() error {
	names, err := d.fs.List(d.path)
	if err != nil {
		return fmt.Errorf("cannot read data directory %q: %w", d.path, err)
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return isHarmless(name) || name == partialStoreName }); len(names) > 0 {
		return fmt.Errorf("%q is not empty (it holds %q), and data is never overwritten: choose a new directory, or move this one away", d.path, slices.Min(names))
	}
	return nil
}

// RestoredName is an empty file, which says that the live settings have come from a backup and may be older than the node's file.
const RestoredName = "SETTINGS.restored"

// MarkRestored is for Build's initLog. Build syncs the directory afterwards.
func (d *Dir) MarkRestored() error {
	f, err := d.fs.Create(d.join(RestoredName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
