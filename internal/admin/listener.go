package admin

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	maxConnections = 1024
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	// closeTimeout is how long Close lets answers finish.
	closeTimeout = time.Second
)

// Listener serves HTTP on one socket.
type Listener struct {
	server *http.Server
	done   chan struct{}
}

// Serve answers requests until the result is closed.
func (s *Server) Serve(socket net.Listener) *Listener {
	var open atomic.Int64
	l := &Listener{done: make(chan struct{}), server: &http.Server{
		Handler: s, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: changeTimeout + headerTimeout, WriteTimeout: changeTimeout + headerTimeout, IdleTimeout: idleTimeout,
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch {
			case state == http.StateClosed:
				open.Add(-1)
			case state == http.StateNew && open.Add(1) > maxConnections:
				_ = conn.Close() // nothing has been written
			}
		},
	}}
	go func() {
		defer close(l.done)
		if err := l.server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			s.logger.Error("cannot serve HTTP", "address", socket.Addr(), "error", err)
		}
	}()
	return l
}

// Close stops accepting, and ends the connections.
func (l *Listener) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := l.server.Shutdown(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = l.server.Close()
	}
	<-l.done
	return err
}
