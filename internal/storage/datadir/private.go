package datadir

import (
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// makePrivate creates the subdirectories that hold messages, and closes them to other users.
// Pebble creates files and directories that everybody may read. The data directory itself
// keeps its mode, because it may be the root of a volume that belongs to somebody else.
func (d *Dir) makePrivate(paths ...string) error {
	for _, path := range paths {
		if err := makeDir(d.fs, path); err != nil {
			return err
		}
		if vfs.Root(d.fs) != vfs.Default {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode()&0o077 != 0 {
			// Ignore an error. Only the owner may change a mode, and some file systems have no modes, but a broker
			// can run there all the same.
			_ = os.Chmod(path, info.Mode()&^0o077)
		}
	}
	return nil
}
