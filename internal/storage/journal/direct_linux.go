package journal

import (
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// setDirect turns O_DIRECT on or off for an open file, and reports whether the file system allowed it.
// Writes still go through the vfs.File, so a test's disk sees them all.
func setDirect(file vfs.File, on bool) bool {
	fd := file.Fd()
	if fd == vfs.InvalidFd {
		return false
	}
	flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_GETFL, 0)
	if errno != 0 {
		return false
	}
	if flags &^= syscall.O_DIRECT; on {
		flags |= syscall.O_DIRECT
	}
	_, _, errno = syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_SETFL, flags)
	return errno == 0
}
