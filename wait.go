package keelmq

import (
	"context"
	"errors"
	"fmt"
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

// answerLimit bounds the wait for any answer from a broker that is logged in to.
func (s *settings) answerLimit() timeoutError { return timeoutError{"jms.sendTimeout", s.sendTimeout} }
