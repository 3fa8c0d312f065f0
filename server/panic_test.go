package server

import (
	"bytes"
	"log/slog"
	"net"
	"testing"
)

// brokenLog panics at every warning and error.
type brokenLog struct{}

func (brokenLog) Write(line []byte) (int, error) {
	if !bytes.Contains(line, []byte("level=INFO")) {
		panic("a planted bug")
	}
	return len(line), nil
}

func TestPanicOfAConnectionIsReportedByDoneAndErr(t *testing.T) {
	for _, key := range []string{"openwire", "stomp", "websocket", "http"} {
		t.Run(key, func(t *testing.T) {
			cfg := configure(t, "{stomp: '127.0.0.1:0', websocket: '127.0.0.1:0', http: '127.0.0.1:0'}")
			cfg.Logger = slog.New(slog.NewTextHandler(brokenLog{}, nil))
			s := mustStart(t, cfg)
			socket, err := net.Dial("tcp", s.Addr(key))
			must(t, err)
			defer socket.Close()
			_, err = socket.Write([]byte("not any protocol\n\n\x00"))
			must(t, err)
			must(t, socket.(*net.TCPConn).CloseWrite())
			select {
			case <-s.Done():
			case <-soon(t).Done():
			}
			wantError(t, s.Err(), "internal error: a planted bug")
		})
	}
}
