package auth

import (
	"crypto/tls"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelmq/keelmq/internal/pace"
)

// crowd is a listener whose queue is never empty.
type crowd struct{ net.Listener }

func (crowd) Accept() (net.Conn, error) {
	socket, _ := net.Pipe()
	return socket, nil
}

func TestNoSocketIsAcceptedWhileHandshakesWaitToCompute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &listener{crowd{}, new(tls.Config), pace.NewGate(1, time.Minute), func(f func()) { f() }}
		l.computing.Enter(nil) // a lease begins only when the gate is first found full
		computing := l.computing.Enter(nil)
		accepted := make(chan net.Conn, 1)
		go func() {
			socket, _ := l.Accept()
			accepted <- socket
		}()
		if synctest.Wait(); len(accepted) > 0 {
			t.Error("a socket's time began while the handshakes were behind")
		}
		computing.Leave()
		if err := (<-accepted).Close(); err != nil {
			t.Error(err)
		}
	})
}
