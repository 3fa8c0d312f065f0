package store

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// readerFS is the file system under a Reader. It writes no lock file, and refuses
// to read a bad block again: Pebble searches each one for a flipped bit, at a
// cost of a quarter of a million checksums, and finding its end takes hundreds of reads.
type readerFS struct {
	vfs.FS
	bad   sync.Map // of blockAddress
	paths sync.Map // by file number
}

// blockAddress has the number that a file's name starts with.
type blockAddress struct{ file, offset string }

var (
	errBadBlock = errors.New("the block is known to be damaged")
	// Only the text of Pebble's error says where the block is.
	badBlockText = regexp.MustCompile(`file (\d+): block (\d+)/\d+: \w+ checksum mismatch`)
)

// remember returns the path of the damaged file, if err is about a bad block.
func (fs *readerFS) remember(err error) (path string, ok bool) {
	found := badBlockText.FindStringSubmatch(err.Error())
	if found == nil {
		return "", false
	}
	fs.bad.Store(blockAddress{found[1], found[2]}, true)
	opened, _ := fs.paths.Load(found[1])
	path, ok = opened.(string)
	return path, ok
}

func (*readerFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (fs *readerFS) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(path, options...)
	if err != nil {
		return nil, err
	}
	number, _, _ := strings.Cut(fs.PathBase(path), ".")
	fs.paths.Store(number, path)
	return readerFile{file, fs, number}, nil
}

type readerFile struct {
	vfs.File
	fs     *readerFS
	number string
}

func (f readerFile) ReadAt(p []byte, offset int64) (int, error) {
	if _, bad := f.fs.bad.Load(blockAddress{f.number, strconv.FormatInt(offset, 10)}); bad {
		return 0, errBadBlock
	}
	return f.File.ReadAt(p, offset)
}
