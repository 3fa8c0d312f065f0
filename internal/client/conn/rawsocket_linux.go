package conn

import (
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	// hiddenPeriod is how often the runtime preempts a goroutine in any case.
	hiddenPeriod = 10 * time.Millisecond
	// maxTransferBytes keeps a call short, since the garbage collector cannot interrupt a hidden one.
	maxTransferBytes = 256 << 10
)

// A rawSocket makes system calls that never block, and hides most of them from Go's scheduler. A call that the
// scheduler knows of wakes the runtime's monitor thread. When messages come one by one, that is a context switch or
// two for each.
//
// But the monitor thread is what preempts goroutines, and in an idle process it sleeps until the next timer. If
// every call were hidden, a message could start a long handler that nothing preempts. So calls are hidden only
// while a timer of hiddenPeriod is running. The first call after that timer has fired is an ordinary one.
type rawSocket struct {
	conn        syscall.RawConn
	timer       *time.Timer
	hidden      atomic.Bool
	read, write transfer
	// These are made once, because a function that is passed to conn would be allocated for each call.
	attemptRead  func(fd uintptr) (done bool)
	attemptWrite func(fd uintptr)
}

// A transfer is the buffer and the results of one call.
type transfer struct {
	buffer []byte
	n      uintptr
	errno  syscall.Errno
}

func newRawSocket(tcp *net.TCPConn) *rawSocket {
	conn, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	s := &rawSocket{conn: conn}
	s.timer = time.AfterFunc(hiddenPeriod, func() { s.hidden.Store(false) })
	s.attemptRead = func(fd uintptr) bool {
		s.call(syscall.SYS_READ, fd, &s.read)
		return s.read.errno != syscall.EAGAIN
	}
	s.attemptWrite = func(fd uintptr) { s.call(syscall.SYS_WRITE, fd, &s.write) }
	return s
}

func (s *rawSocket) call(trap, fd uintptr, t *transfer) {
	size := uintptr(min(len(t.buffer), maxTransferBytes))
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		if s.hidden.Load() {
			t.n, _, t.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.buffer))), size)
			continue
		}
		s.hidden.Store(true)
		s.timer.Reset(hiddenPeriod)
		t.n, _, t.errno = syscall.Syscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.buffer))), size)
	}
}

// Read waits for data, until the socket's read deadline. It is for one goroutine at a time.
func (s *rawSocket) Read(p []byte) (int, error) {
	t := &s.read
	t.buffer = p
	err := s.conn.Read(s.attemptRead)
	switch t.buffer = nil; {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError("read", t.errno)
	case t.n == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return int(t.n), nil
}

// tryWrite returns how much the socket took at once, which may be nothing. It is for one goroutine at a time.
func (s *rawSocket) tryWrite(p []byte) (int, error) {
	t := &s.write
	t.buffer = p
	err := s.conn.Control(s.attemptWrite) // conn.Write would fail once the writer's last deadline has passed
	switch t.buffer = nil; {
	case err != nil || t.errno == syscall.EAGAIN:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError("write", t.errno)
	}
	return int(t.n), nil
}
