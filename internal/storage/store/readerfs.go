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

// readerFS is the file system under a Reader. It writes no lock file, and it fails at once on a block that is
// known to be bad. Pebble would search the block for a flipped bit on every read, which costs a quarter of a
// million checksums, and Reader needs hundreds of reads to find where the block ends.
type readerFS struct {
	vfs.FS
	bad   sync.Map // of blockAddress
	paths sync.Map // by file number
}

// blockAddress names a block by its file's number and its offset.
type blockAddress struct{ file, offset string }

var (
	errBadBlock = errors.New("the block is known to be damaged")
	// Only the text of Pebble's error says where the block is.
	badBlockText = regexp.MustCompile(`file (\d+): block (\d+)/\d+: \w+ checksum mismatch`)
)

// remember notes the bad block that err is about, if there is one, and returns the path of its file.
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
