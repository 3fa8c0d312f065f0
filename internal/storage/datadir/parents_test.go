package datadir

import (
	"crypto/rand"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// An operator's mkdir leaves such a directory, and so does a start that is killed just after its own.
func TestDirectoryThatWasMadeWithoutASyncSurvivesAPowerCut(t *testing.T) {
	const path = "/var/keelmq/data"
	fs := vfs.NewCrashableMem()
	if err := fs.MkdirAll(path, 0o700); err != nil {
		t.Fatal(err)
	}
	dir, err := Open(fs, path)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if _, err := dir.Identity("a", rand.Reader); err != nil {
		t.Fatal(err)
	}
	if !Exists(fs.CrashClone(vfs.CrashCloneCfg{}), path) {
		t.Error("the power cut has taken the whole data directory")
	}
}
