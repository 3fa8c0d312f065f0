package broker

import (
	"errors"
	"fmt"
)

// Code is the kind of a refusal, which each protocol puts in its own terms.
type Code uint8

// The kinds of refusal.
const (
	// Refused is any refusal that no other code fits.
	Refused Code = iota
	Denied
	ClientIDInvalid
	DestinationInvalid
	// DestinationGone is a temporary destination that no longer exists.
	DestinationGone
	MessageInvalid
	// LimitReached is a quota, a full disk or one of the broker's limits.
	LimitReached
	// AckStale names a message that the consumer does not hold, as an ack from
	// before a failover may. AckUnmatched names one that it holds, in a wrong range.
	AckStale
	AckUnmatched
	TransactionUnknown
	// TransactionState is a request that the transaction's state does not allow.
	TransactionState
	RolledBack
	// NeedsUpgrade is a feature that the stored data format cannot hold.
	NeedsUpgrade
	// HeuristicCommit and HeuristicRollback are what an operator did with an XA branch.
	HeuristicCommit
	HeuristicRollback
)

// Error is a refusal. It concerns one request, and the connection lives on.
type Error struct {
	Code Code
	text string
}

func (e *Error) Error() string { return e.text }

// CodeOf returns the kind of a refusal.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Refused
}

// Refuse returns a refusal of the given kind.
func Refuse(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

func overLimit(what string, limit int, key string) error {
	return Refuse(LimitReached, "the broker is at its limit of %d %s: remove some or raise limits.%s", limit, what, key)
}

func checkName(code Code, what, name string) error {
	if len(name) > MaxNameBytes {
		return Refuse(code, "%s is %d bytes long, and the limit is %d", what, len(name), MaxNameBytes)
	}
	return nil
}
