package testbroker

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

// CPUTime is the processor time that the running broker has used. It reads the process's
// own clock, since /proc counts only in steps of 10 ms.
func (b *Broker) CPUTime() (time.Duration, error) {
	clock := ^b.Pid()<<3 | 2 // what clock_getcpuclockid returns
	var used syscall.Timespec
	if _, _, errno := syscall.Syscall(syscall.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&used)), 0); errno != 0 {
		return 0, os.NewSyscallError("clock_gettime", errno)
	}
	return time.Duration(used.Nano()), nil
}
