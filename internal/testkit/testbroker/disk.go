package testbroker

import (
	"io/fs"
	"path/filepath"
)

// DiskBytes adds up the files under dir, which may come and go meanwhile.
func DiskBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}
