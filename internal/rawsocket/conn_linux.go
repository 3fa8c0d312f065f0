package rawsocket

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// Conn makes the calls for one socket. The socket's owner still sets its deadlines and closes it.
type Conn struct {
	conn        syscall.RawConn
	mayHide     func() bool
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

// New returns nil if the socket allows no raw calls. mayHide is asked before each call, by the reader and by the writer.
func New(tcp *net.TCPConn, mayHide func() bool) *Conn {
	conn, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	s := &Conn{conn: conn, mayHide: mayHide}
	s.attemptRead = func(fd uintptr) bool {
		s.call(syscall.SYS_READ, fd, &s.read)
		return s.read.errno != syscall.EAGAIN
	}
	s.attemptWrite = func(fd uintptr) { s.call(syscall.SYS_WRITE, fd, &s.write) }
	return s
}

// maxTransferBytes keeps a call short, since the garbage collector cannot interrupt a hidden one.
const maxTransferBytes = 256 << 10

func (s *Conn) call(trap, fd uintptr, t *transfer) {
	size := uintptr(min(len(t.buffer), maxTransferBytes))
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		if s.mayHide() {
			t.n, _, t.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.buffer))), size)
		} else {
			t.n, _, t.errno = syscall.Syscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.buffer))), size)
		}
	}
}

// Read waits for data, until the socket's read deadline. It is for one goroutine at a time.
func (s *Conn) Read(p []byte) (int, error) {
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

// AwaitInput waits until Read would not, at most until the socket's read deadline. It needs no buffer and little stack.
func (s *Conn) AwaitInput() error { return s.conn.Read(hasInput) }

func hasInput(fd uintptr) bool {
	const pollIn = 1
	socket := struct {
		fd               int32
		events, happened int16
	}{fd: int32(fd), events: pollIn}
	var noWait syscall.Timespec
	ready, _, errno := syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&socket)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return ready != 0 || errno != 0
}

// TryWrite returns how much the socket took at once, which may be nothing. It is for one goroutine at a time.
func (s *Conn) TryWrite(p []byte) (int, error) {
	t := &s.write
	t.buffer = p
	err := s.conn.Control(s.attemptWrite) // conn.Write would fail once the last write's deadline has passed
	switch t.buffer = nil; {
	case err != nil || t.errno == syscall.EAGAIN:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError("write", t.errno)
	}
	return int(t.n), nil
}
