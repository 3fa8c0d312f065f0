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

// ReserveAddr is FreeAddr for a node that keeps its port closed for a long time. It holds a UDP socket with the same
// port number until the test ends, which tells other tests not to use the port.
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

// IsFree reports whether a loopback port is free. It binds a socket, but does not listen on it. If another test
// starts a process meanwhile, that process briefly holds a copy of the socket, and a copy that was listening would
// keep the caller from using the port.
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
