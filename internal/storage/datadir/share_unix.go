//go:build unix

package datadir

import (
	"errors"
	"os"
	"syscall"
)

// share takes a read lock on the file, and returns false if a broker has locked it. On a file system without locks
// it returns true, since no broker can run there.
func share(file *os.File) bool {
	err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_RDLCK})
	return !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES)
}
