package keelmq

import (
	"errors"
	"fmt"
	"strings"
	"time"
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
	// ErrStuck is the cause with which a handler's context is cancelled after [StuckAfter].
	ErrStuck = errors.New("handler stuck")
	// ErrDropped tells [Hooks.Alert] that a message has failed for good and is of a kind that
	// brokers drop instead of dead-lettering it.
	ErrDropped = errors.New("message dropped")
)

// Reject marks a handler's error as final: the message goes to the dead-letter queue at once, with
// the text of err.
func Reject(err error) error {
	if err == nil {
		err = errors.New("rejected by its handler")
	}
	return &rejection{err}
}

// RetryAfter returns an error with which a handler asks for the message again after delay. It uses
// none of the message's attempts.
func RetryAfter(delay time.Duration) error { return &postponement{delay} }

type rejection struct{ error }

func (r *rejection) Unwrap() error { return r.error }

func isRejection(err error) bool {
	var r *rejection
	// Nothing can bring back a temporary destination, so a send to one is not worth another attempt.
	return errors.As(err, &r) || errors.Is(err, errTemporaryGone)
}

type postponement struct{ delay time.Duration }

func (p *postponement) Error() string { return "retry after " + p.delay.String() }

var (
	errTemporaryGone  = errors.New("the temporary destination no longer exists")
	errBrokerStopping = errors.New("the broker is stopping")
)

// A brokerError is an exception that the broker sent.
type brokerError struct {
	class, text string
	kind        error // one of the exported errors, or nil
}

func newBrokerError(class, text string) *brokerError {
	// javax.jms and jakarta.jms name the same exceptions.
	e := &brokerError{class: class[strings.LastIndexByte(class, '.')+1:], text: text}
	switch e.class {
	case "SecurityException", "JMSSecurityException", "ActiveMQSecurityException":
		e.kind = ErrDenied
	case "ResourceAllocationException", "ActiveMQAddressFullException":
		e.kind = ErrFull
	case "MaxFrameSizeExceededException":
		e.kind = ErrTooLarge
	case "MessageFormatException": // JMS has no class for this, so KeelMQ says it in words
		if strings.Contains(text, "too large") {
			e.kind = ErrTooLarge
		}
	case "DestinationDoesNotExistException":
		e.kind = errTemporaryGone
	case "BrokerStoppedException", "TransportDisposedIOException":
		e.kind = errBrokerStopping
	}
	return e
}

func (e *brokerError) Error() string {
	if e.kind != nil {
		return fmt.Sprintf("%v: %s", e.kind, e.text)
	}
	return fmt.Sprintf("the broker answered %s: %s", e.class, e.text)
}

func (e *brokerError) Unwrap() error { return e.kind }

// isRefusal reports whether err is an answer which proves that the broker did not carry out the
// command. An I/O error in the broker's store, for one, proves nothing, and nor does the XAException
// that ActiveMQ makes of any failure during or after the store's commit.
func isRefusal(err error) bool {
	var e *brokerError
	if !errors.As(err, &e) {
		return false
	}
	switch e.class {
	case "JMSException", "InvalidDestinationException", "InvalidSelectorException", "InvalidClientIDException",
		"MessageFormatException", "TransactionRolledBackException",
		"IllegalStateException", "IllegalArgumentException", "NumberFormatException":
		return true
	}
	return e.kind != nil && !errors.Is(e, errBrokerStopping)
}

// endsConsume reports whether err is a refusal that waiting cannot cure.
func endsConsume(err error) bool {
	if e, ok := errors.AsType[*brokerError](err); ok {
		switch e.class {
		case "InvalidSelectorException", "InvalidDestinationException":
			return true
		}
	}
	return errors.Is(err, ErrDenied) || errors.Is(err, errTemporaryGone) || errors.Is(err, ErrTooLarge) ||
		errors.Is(err, errUnencodable)
}

var errUnencodable = errors.New("cannot be written in OpenWire")

func outcomeUnknown(err error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err) }

// failed says which call an error comes from.
func failed(action string, d Destination, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keelmq: %s %v: %w", action, d, err)
}
