//go:build !linux

package quick

import "net"

// Socket returns c: only Linux has a quick one.
func Socket(c net.Conn) net.Conn { return c }
