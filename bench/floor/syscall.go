package main

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These system calls do not tell Go's scheduler. Telling it would wake the runtime's monitor thread, and the floor
// would pay for context switches that a server in C does not have.

// transfer makes a call that takes a descriptor, a buffer and one more argument.
func transfer(trap uintptr, fd int, b []byte, last uintptr) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), last, 0, 0)
		if errno == 0 {
			return int(n), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func pollBriefly(poller int, events []unix.EpollEvent, millis int) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(poller), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), uintptr(millis), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
