package store

import (
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// orderedMarkers syncs the directory before Pebble creates or removes a marker, the file whose name points at the
// current manifest. At every start Pebble creates a manifest, creates its marker and removes the old marker, all
// under one directory sync. Without the extra syncs, a power cut could leave a marker without its manifest, or no
// marker at all.
type orderedMarkers struct{ vfs.FS }

func (fs orderedMarkers) Unwrap() vfs.FS { return fs.FS }

func (fs orderedMarkers) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := fs.syncBeforeMarker(name); err != nil {
		return nil, err
	}
	return fs.FS.Create(name, category)
}

func (fs orderedMarkers) Remove(name string) error {
	if err := fs.syncBeforeMarker(name); err != nil {
		return err
	}
	return fs.FS.Remove(name)
}

func (fs orderedMarkers) syncBeforeMarker(name string) error {
	if !strings.HasPrefix(fs.PathBase(name), "marker.") {
		return nil
	}
	dir, err := fs.OpenDir(fs.PathDir(name))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
