package testbroker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
)

// FreeAddr returns a loopback address on which nothing listens. Its port is below those that the system
// hands out, so no outgoing connection takes it while a broker is down.
func FreeAddr() string {
	for {
		if port := 10_000 + rand.N(20_000); IsFree(port) {
			return loopback(port)
		}
	}
}

// ReserveAddr is FreeAddr for a node that keeps its port closed for long. A UDP socket
// of the same number keeps other tests away until this one ends.
func ReserveAddr(t testing.TB) string {
	for port := 30_000; port < 32_768; port++ {
		if claim, err := net.ListenPacket("udp", loopback(port)); err == nil {
			t.Cleanup(func() { hangUp(claim) })
			if IsFree(port) {
				return loopback(port)
			}
		}
	}
	t.Fatal("no port is free")
	return ""
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// IsFree reports whether a port of loopback is free. It binds and does not listen: a process that another test starts
// meanwhile holds a copy of the socket for a moment, and one that listened would then keep the port from the caller.
func IsFree(port int) bool {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		panic(err)
	}
	syscall.CloseOnExec(fd)
	err = errors.Join(
		syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}),
		syscall.Close(fd),
	)
	if err != nil && !errors.Is(err, syscall.EADDRINUSE) {
		panic(err)
	}
	return err == nil
}
