package journal

import (
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ReadAhead brings about maxBytes of a journal's newest segments into the page cache, which direct writes have bypassed.
// It is for another goroutine, shortly before Open. It ignores errors, since Open meets them too.
func ReadAhead(fs vfs.FS, dir string, maxBytes int64) {
	names, _ := fs.List(dir)
	slices.Sort(names)
	window := make([]byte, readWindowBytes)
	for _, name := range slices.Backward(names) {
		if _, ok := parseName(name, segmentSuffix); !ok || maxBytes <= 0 {
			continue
		}
		file, err := fs.Open(fs.PathJoin(dir, name))
		if err != nil {
			return
		}
		for offset := int64(0); err == nil && maxBytes > 0; offset, maxBytes = offset+readWindowBytes, maxBytes-readWindowBytes {
			_, err = file.ReadAt(window, offset)
		}
		_ = file.Close() // it was only read
	}
}
