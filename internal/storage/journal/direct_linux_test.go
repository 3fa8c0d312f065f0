package journal

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// directDisk is the real file system. It counts the writes to segments, and can fail those that are direct.
type directDisk struct {
	vfs.FS
	direct, cached int
	directErr      error
}

type directFile struct {
	vfs.File
	disk *directDisk
}

// newDirectDisk moves the test to an empty directory.
func newDirectDisk(t *testing.T) *directDisk {
	t.Chdir(t.TempDir())
	probe, err := os.OpenFile("probe", os.O_CREATE|os.O_WRONLY|syscall.O_DIRECT, 0o600)
	if errors.Is(err, syscall.EINVAL) {
		t.Skip("the temporary directory's file system has no O_DIRECT")
	}
	must(t, errors.Join(err, probe.Close()))
	return &directDisk{FS: vfs.Default}
}

func (d *directDisk) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := d.FS.OpenReadWrite(name, category, options...)
	if err != nil || strings.Contains(name, highWaterName) {
		return file, err
	}
	return directFile{file, d}, nil
}

func (f directFile) WriteAt(p []byte, offset int64) (int, error) {
	if flags, _, _ := syscall.Syscall(syscall.SYS_FCNTL, f.Fd(), syscall.F_GETFL, 0); flags&syscall.O_DIRECT == 0 {
		f.disk.cached++
	} else if f.disk.direct++; f.disk.directErr != nil {
		return 0, &os.PathError{Op: "write", Err: f.disk.directErr}
	}
	return f.File.WriteAt(p, offset)
}

// writeSample writes batches of many sizes to new and recycled segments, and reads each back at once.
func writeSample(t *testing.T, fs vfs.FS) {
	for range 2 {
		j := open(t, config(fs))
		for i, size := range []int{1, 4000, 5000, 9000, 9000, 9000, 20_000, 20_000, 100, maxWriteBytes + 1, 100, 70_000} {
			data := bytes.Repeat([]byte{byte(i + 1)}, size)
			put(t, j, data)
			if all := readAll(t, j); !bytes.Equal(all[len(all)-1].Data, data) {
				t.Fatalf("an entry of %d bytes reads back changed", size)
			}
			must(t, j.Release(j.Last()-1))
			if i == 8 {
				must(t, j.Shrink())
			}
		}
		must(t, j.Close())
	}
}

func wantSameFilesAsInMemory(t *testing.T, fs vfs.FS) {
	t.Helper()
	memory := vfs.NewMem()
	writeSample(t, memory)
	paths, size := files(t, memory, "")
	if _, got := files(t, fs, ""); got != size {
		t.Errorf("the files have %d bytes, want %d", got, size)
	}
	for _, path := range paths {
		if !bytes.Equal(readFile(t, fs, path), readFile(t, memory, path)) {
			t.Errorf("%s differs", path)
		}
	}
}

func TestDirectWritesStoreTheSameBytes(t *testing.T) {
	disk := newDirectDisk(t)
	if writeSample(t, disk); disk.direct == 0 || disk.cached > 0 {
		t.Errorf("%d writes were direct and %d were not", disk.direct, disk.cached)
	}
	wantSameFilesAsInMemory(t, disk)
}

func TestDeviceThatRefusesTheAlignmentIsWrittenThroughThePageCache(t *testing.T) {
	disk := newDirectDisk(t)
	disk.directErr = syscall.EINVAL
	writeSample(t, disk)
	wantSameFilesAsInMemory(t, disk)
}

func TestFailedDirectWriteIsNotTriedAgain(t *testing.T) {
	disk := newDirectDisk(t)
	j := open(t, config(disk))
	defer j.Close()
	disk.directErr = syscall.EIO
	if err := j.Append(State{Term: 1}, []Entry{{Index: 1, Term: 1}}); !errors.Is(err, syscall.EIO) || disk.cached > 0 {
		t.Errorf("the append returned %v after %d more writes", err, disk.cached)
	}
}
