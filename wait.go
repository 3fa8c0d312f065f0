package keelmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// signal wakes the one goroutine that waits on a channel of capacity 1.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// An event wakes any number of goroutines that wait in a select. Its owner's mutex guards it.
type event struct{ c chan struct{} }

func (e *event) wait() <-chan struct{} {
	if e.c == nil {
		e.c = make(chan struct{})
	}
	return e.c
}

func (e *event) fire() {
	if e.c != nil {
		close(e.c)
		e.c = nil
	}
}

// sleep waits for d, and reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// ended returns a channel that closes when the group has ended, so that the wait for it can be given up.
func ended(group *sync.WaitGroup) <-chan struct{} {
	c := make(chan struct{})
	go func() {
		group.Wait()
		close(c)
	}()
	return c
}

// contextError is ctx.Err, with the cause if there is one.
func contextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	// As text only: the cause is about something else, and must not answer errors.Is for this call.
	return fmt.Errorf("%w: %s", err, cause.Error())
}

// A timeoutError names the URL option that ended a wait.
type timeoutError struct {
	option string
	after  time.Duration
}

func (e timeoutError) Error() string { return fmt.Sprintf("%s of %v passed", e.option, e.after) }
func (e timeoutError) Unwrap() error { return context.DeadlineExceeded }

// bind returns a context that also ends, with the reason as its cause, when the conn fails.
func (c *conn) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.ctx, func() { cancel(c.err) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
