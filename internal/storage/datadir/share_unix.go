//go:build unix

package datadir

import (
	"errors"
	"os"
	"syscall"
)

// share takes a reader's lock, and reports false if a broker holds the file. On a
// file system without locks no broker can be running.
func share(file *os.File) bool {
	err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_RDLCK})
	return !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES)
}
