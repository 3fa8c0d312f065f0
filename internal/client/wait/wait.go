// Package wait has the small tools with which the client's goroutines wait for each other and time out.
package wait

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Forever is the length of a wait that has no limit. Adding it to the current time does not overflow.
const Forever = 100 * 365 * 24 * time.Hour

// Signal wakes the one goroutine that waits on c, which has the capacity 1. It never blocks.
func Signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// An Event wakes any number of goroutines that wait in a select. Its owner's mutex guards it.
type Event struct{ c chan struct{} }

// Wait returns a channel that the next Fire closes.
func (e *Event) Wait() <-chan struct{} {
	if e.c == nil {
		e.c = make(chan struct{})
	}
	return e.c
}

func (e *Event) Fire() {
	if e.c != nil {
		close(e.c)
		e.c = nil
	}
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Done returns a channel that closes when the group has ended, for use in a select.
func Done(group *sync.WaitGroup) <-chan struct{} {
	c := make(chan struct{})
	go func() {
		group.Wait()
		close(c)
	}()
	return c
}

// ContextError is ctx.Err, with the cause if there is one.
func ContextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	// The cause is about another operation. It is added as text, so that errors.Is does not match it.
	return fmt.Errorf("%w: %s", err, cause.Error())
}

// A TimeoutError names the URL option that ended a wait.
type TimeoutError struct {
	Option string
	After  time.Duration
}

// Limit returns the error for a wait that the given option ends after d.
func Limit(option string, d time.Duration) TimeoutError { return TimeoutError{option, d} }

func (e TimeoutError) Error() string { return fmt.Sprintf("%s of %v passed", e.Option, e.After) }
func (e TimeoutError) Unwrap() error { return context.DeadlineExceeded }

// Milliseconds rounds a positive duration up, because 0 often means "no limit" in OpenWire.
func Milliseconds(d time.Duration) int64 { return (d - 1).Milliseconds() + 1 }
