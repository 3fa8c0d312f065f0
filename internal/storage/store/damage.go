package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	blobfile "github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrDamaged means that a file of the store is missing, or fails its own checksums.
var ErrDamaged = errors.New("the store is damaged")

var errMissing = errors.New("the file is missing")

// damageError is an ErrDamaged that names the place. It does not wrap its cause, because Pebble would recognise
// the cause and handle it as corruption.
type damageError struct {
	place string
	cause error
}

func (e *damageError) Error() string {
	return fmt.Sprintf("%s is damaged (%v): run keelmq check, or rebuild this node from the rest of its cluster", e.place, e.cause)
}

func (*damageError) Is(target error) bool { return target == ErrDamaged }

// damageIn turns one of Pebble's corruption errors into a damageError. It can name only the directory. Pebble
// gives a damaged table's path to its event listener, and for a value file gives only the number.
func damageIn(dir string, err error) error {
	if err == nil || !pebble.IsCorruptionError(err) {
		return err
	}
	return &damageError{"a file in " + dir, err}
}

// checkedValueFiles returns a damageError if a value file is missing or has a bad footer. Pebble 2.1 panics when
// it meets either, and may do so on a goroutine of its own.
type checkedValueFiles struct{ vfs.FS }

func (fs checkedValueFiles) Unwrap() vfs.FS { return fs.FS }

func (fs checkedValueFiles) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(path, options...)
	switch {
	case !strings.HasSuffix(path, valuesSuffix):
		return file, err
	case errors.Is(err, os.ErrNotExist):
		return nil, &damageError{path, errMissing}
	case err != nil:
		return nil, err
	}
	if err = checkFooter(file); err == nil {
		return file, nil
	}
	_ = file.Close() // it was only read
	if pebble.IsCorruptionError(err) {
		err = &damageError{path, err}
	}
	return nil, err
}

// checkFooter does not close the reader that it makes, since that would close the file. The reader holds nothing
// else.
func checkFooter(file vfs.File) error {
	readable, err := sstable.NewSimpleReadable(file)
	if err == nil {
		_, err = blobfile.NewFileReader(context.Background(), readable, blobfile.FileReaderOptions{})
	}
	return err
}
