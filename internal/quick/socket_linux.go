package quick

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// socket allows one call of Read at a time, and one of TryWrite.
type socket struct {
	*net.TCPConn
	raw                   syscall.RawConn
	read, write, tryWrite transfer
	writing               sync.Mutex
}

// transfer holds a call's arguments and results, so that it allocates nothing.
type transfer struct {
	attempt func(fd uintptr) (done bool)
	buf     []byte
	n       uintptr
	errno   syscall.Errno
}

// maxTransferBytes keeps a call short, since the collector cannot interrupt it.
const maxTransferBytes = 256 << 10

func (t *transfer) call(trap, fd uintptr) {
	size := uintptr(min(len(t.buf), maxTransferBytes))
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		t.n, _, t.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.buf))), size)
	}
}

// Socket returns a quick form of c, if that is a TCP connection.
func Socket(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c
	}
	s := &socket{TCPConn: tcp, raw: raw}
	s.read.attempt = func(fd uintptr) bool {
		s.read.call(syscall.SYS_READ, fd)
		return s.read.errno != syscall.EAGAIN
	}
	s.write.attempt = func(fd uintptr) bool {
		s.write.call(syscall.SYS_WRITE, fd)
		return s.write.errno != syscall.EAGAIN
	}
	s.tryWrite.attempt = func(fd uintptr) bool {
		s.tryWrite.call(syscall.SYS_WRITE, fd)
		return true
	}
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	t := &s.read
	t.buf = p
	err := s.raw.Read(t.attempt)
	switch t.buf = nil; {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError("read", t.errno)
	case t.n == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return int(t.n), nil
}

func (s *socket) Write(p []byte) (written int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for t := &s.write; written < len(p); written += int(t.n) {
		t.buf = p[written:]
		err := s.raw.Write(t.attempt)
		switch t.buf = nil; {
		case err != nil:
			return written, err
		case t.errno != 0:
			return written, os.NewSyscallError("write", t.errno)
		}
	}
	return written, nil
}

// TryWrite writes what the socket takes at once.
func (s *socket) TryWrite(p []byte) int {
	t := &s.tryWrite
	t.buf = p
	err := s.raw.Write(t.attempt)
	if t.buf = nil; err != nil || t.errno != 0 {
		return 0
	}
	return int(t.n)
}

// SetLowWater sets how many bytes are worth waking a reader for.
func (s *socket) SetLowWater(bytes int) (err error) {
	set := func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) }
	if closed := s.raw.Control(set); closed != nil {
		return closed
	}
	return os.NewSyscallError("setsockopt", err)
}
