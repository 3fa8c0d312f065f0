//go:build !linux

package conn

import (
	"errors"
	"net"
)

// Only Linux has a rawSocket. Elsewhere reads are ordinary ones, and the writing goroutine makes every write.
type rawSocket struct{}

func newRawSocket(*net.TCPConn) *rawSocket { return nil }

func (*rawSocket) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

func (*rawSocket) tryWrite([]byte) (int, error) { return 0, errors.ErrUnsupported }
