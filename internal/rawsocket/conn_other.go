//go:build !linux

package rawsocket

import (
	"errors"
	"net"
)

// Conn exists only on Linux.
type Conn struct{}

// New returns nil, so the caller makes ordinary calls.
func New(*net.TCPConn, func() bool) *Conn { return nil }

func (*Conn) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

func (*Conn) TryWrite([]byte) (int, error) { return 0, errors.ErrUnsupported }
