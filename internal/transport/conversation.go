package transport

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/session"
)

// ErrGoodbye ends a connection in order, after what is queued for it is written.
var ErrGoodbye = errors.New("the client said goodbye")

// GoodbyeTimeout bounds the last writes to a connection, and how long one that
// was refused has to read why.
const GoodbyeTimeout = 2 * time.Second

// Converse runs a connection's writer beside its reader, and returns the reader's
// error once both have ended. The writer is to return when goodbye is closed.
// cancel must close the socket.
func (s *Shared) Converse(cancel context.CancelCauseFunc, read func() error, write func(goodbye <-chan struct{}) error) error {
	goodbye, written := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		err := node.ErrStopped // the error after a panic
		if s.Engine.Guard(func() { err = write(goodbye) }); err != nil {
			// The reader gets a moment to take what the peer sent before it went.
			select {
			case <-goodbye:
			case <-time.After(GoodbyeTimeout):
				cancel(err)
			}
		}
	}()
	err := node.ErrStopped
	s.Engine.Guard(func() { err = read() })
	close(goodbye)
	select {
	case <-written:
	case <-time.After(GoodbyeTimeout):
	}
	cancel(err)
	<-written
	return err
}

// MaxBatch bounds the requests in one turn.
const MaxBatch = 256

// Requests gives a connection's requests to core, as many in one turn as arrived together.
type Requests[R any] struct {
	Term    *node.Term
	Session *session.Session
	// Paused, if set, is asked inside a turn whether the front end holds back the next request.
	Paused func() bool
	// Resumed has a value when a pause may have ended.
	Resumed <-chan struct{}
	// Read waits for a request, and appends it with those that came with it.
	// What it returns beside an error is still handled.
	Read func([]R) ([]R, error)
	// IsSend tells the requests that wait while the disk is behind.
	IsSend func(*R) bool
	// Handle runs inside a turn.
	Handle func(R)
	// Handled follows each batch, and may wait.
	Handled func() error
}

// Run returns the error that ends the connection.
func (r Requests[R]) Run(ctx context.Context) error {
	var batch []R
	for {
		var end error
		batch, end = r.Read(batch[:0])
		if err := r.submit(ctx, batch); err != nil {
			return err
		}
		if end != nil {
			return end
		}
		if clear(batch); len(batch) < cap(batch)/8 {
			batch = nil
		}
		if err := r.Handled(); err != nil {
			return err
		}
	}
}

// submit gives a batch to core, in as few turns as backpressure allows.
func (r *Requests[R]) submit(ctx context.Context, batch []R) error {
	if err := r.awaitRoom(ctx, batch); err != nil {
		return err
	}
	for len(batch) > 0 {
		if !r.Term.Turn(func(*broker.Broker) {
			for ; len(batch) > 0 && !r.Session.Paused() && (r.Paused == nil || !r.Paused()); batch = batch[1:] {
				r.Handle(batch[0])
			}
		}) {
			return node.ErrStopped
		}
		if len(batch) > 0 {
			select {
			case <-r.Resumed:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

func (r *Requests[R]) awaitRoom(ctx context.Context, batch []R) error {
	sends := 0
	for i := range batch {
		if r.IsSend(&batch[i]) {
			sends++
		}
	}
	switch sends {
	case 0:
		return nil
	case 1:
		return r.Term.AwaitRoomForOne(ctx)
	}
	return r.Term.AwaitRoom(ctx)
}

// LogEnd logs why a connection ended, as a warning unless the reason is ordinary.
func (s *Shared) LogEnd(protocol string, socket net.Conn, reason error) {
	level := slog.LevelWarn
	for _, ordinary := range []error{
		ErrGoodbye, session.ErrSendRefused, io.EOF, syscall.ECONNRESET, syscall.EPIPE, node.ErrStopped, node.ErrNotLeader, broker.ErrTakenOver,
	} {
		if errors.Is(reason, ordinary) || s.Engine.Err() != nil {
			level = slog.LevelDebug
		}
	}
	s.Logger.Log(context.Background(), level, protocol+" connection closed", "peer", socket.RemoteAddr().String(), "reason", reason)
}
