package keelmq

import (
	"errors"
	"fmt"
)

// The client's errors wrap these, for use with [errors.Is]. One error can match several: a send
// that was on its way when the broker died is both ErrOutcomeUnknown and ErrUnreachable. An error
// caused by a context also matches that context's error, and one caused by a timeout in the URL
// matches [context.DeadlineExceeded].
var (
	// ErrUnreachable means that there was no working connection in time. The error's text names
	// the last failure.
	ErrUnreachable = errors.New("broker unreachable")
	// ErrOutcomeUnknown means that the broker may or may not have carried out the operation. A send
	// that fails with any other error was not stored.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrCommitInDoubt means that a transaction either committed or rolled back as a whole, and the
	// client cannot tell which. It also matches ErrOutcomeUnknown.
	ErrCommitInDoubt = fmt.Errorf("commit in doubt, %w", ErrOutcomeUnknown)
	// ErrFull means that the broker refused a message for lack of room.
	ErrFull = errors.New("destination full")
	// ErrDenied means that the broker refused the credentials, or the user lacks a right.
	ErrDenied = errors.New("access denied")
	// ErrTooLarge means that a message is over the size limit of the client or the broker.
	ErrTooLarge = errors.New("message too large")
	// ErrNoMessage means that the wait for a message or a reply ended with the broker in reach.
	ErrNoMessage = errors.New("no message")
	// ErrClosed means that the client has been closed.
	ErrClosed = errors.New("client closed")
	// ErrStuck is the cause with which a handler's context is cancelled after [StuckAfter]. Consume
	// returns it if it had to stop with a handler still running.
	ErrStuck = errors.New("handler stuck")
	// ErrDropped tells [Hooks.Alert] that a message has failed for good and is of a kind that
	// brokers drop instead of dead-lettering it.
	ErrDropped = errors.New("message dropped")
)

var errUnencodable = errors.New("cannot be written in OpenWire")

func outcomeUnknown(err error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err) }

// failed says which call an error comes from.
func failed(action string, d Destination, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keelmq: %s %v: %w", action, d, err)
}
