package peer

import (
	"errors"
	"fmt"
)

// Error is a refusal that can cross a connection.
type Error struct {
	Code Code   `json:"code"`
	Text string `json:"text"`
}

// Code says what to do about an Error.
type Code string

// The codes.
const (
	Refused   Code = "refused"    // asking again will not help
	NotReady  Code = "not-ready"  // asking again may help
	NotLeader Code = "not-leader" // ask the leader
	Mismatch  Code = "mismatch"   // the two sides are not set up for the same cluster
	Removed   Code = "removed"    // the caller is no longer a member
	Garbled   Code = "garbled"    // the stream cannot be trusted
	Damaged   Code = "damaged"    // a snapshot arrived as it was sent, and is damaged
)

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Text }

// CodeOf returns the code of the Error in err, or "" if there is none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

func outcomeOf(err error) outcome {
	if err == nil {
		return outcome{}
	}
	code := CodeOf(err)
	if code == "" {
		code = Refused
	}
	return outcome{&Error{code, err.Error()}}
}
