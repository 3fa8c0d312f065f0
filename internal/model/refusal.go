package model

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
	// AckStale names a message that the consumer does not hold, as an acknowledgement from
	// before a failover may. AckUnmatched names a message that it holds, in a wrong range.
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

// Refusal is an error that concerns one request. The connection lives on.
type Refusal interface {
	error
	Code() Code
}

// CodeOf returns the kind of a refusal.
func CodeOf(err error) Code {
	if r, ok := errors.AsType[Refusal](err); ok {
		return r.Code()
	}
	return Refused
}

type refusal struct {
	code Code
	text string
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Code() Code    { return r.code }

// Refuse returns a refusal of the given kind.
func Refuse(code Code, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// OverLimit refuses one more of something that the setting limits.KEY bounds.
func OverLimit(what string, limit int, key string) error {
	return Refuse(LimitReached, "the broker is at its limit of %d %s: remove some or raise limits.%s", limit, what, key)
}

// ErrNotFound marks the refusal of an operator who names something that does not exist.
var ErrNotFound = errors.New("does not exist")

// NotFound returns an error that matches ErrNotFound.
func NotFound(format string, args ...any) error {
	return fmt.Errorf("%s %w", fmt.Sprintf(format, args...), ErrNotFound)
}

// The refusals below have types of their own, so that a protocol can word them as its clients expect.

// ClientIDInUseError refuses a connection whose client id another connection has.
type ClientIDInUseError struct{ Broker, ClientID, Address string }

func (ClientIDInUseError) Code() Code { return ClientIDInvalid }
func (e ClientIDInUseError) Error() string {
	return fmt.Sprintf("client id %s is in use by the connection from %s", e.ClientID, e.Address)
}

// SubscriptionInUseError refuses a change to a durable or shared subscription that has a consumer.
type SubscriptionInUseError struct {
	ClientID, Name string
	Sharing        Sharing
}

func (SubscriptionInUseError) Code() Code { return Refused }
func (e SubscriptionInUseError) Error() string {
	return fmt.Sprintf("%s %s:%s has a consumer: close it first", e.Sharing.Noun(), e.ClientID, e.Name)
}

// NoSubscriptionError refuses the removal of a durable subscription that does not exist.
type NoSubscriptionError struct{ ClientID, Name string }

func (NoSubscriptionError) Code() Code { return DestinationInvalid }
func (e NoSubscriptionError) Error() string {
	return fmt.Sprintf("durable subscription %s:%s does not exist", e.ClientID, e.Name)
}

// NoTransactionError refuses a request in a transaction that was never begun, or has ended.
type NoTransactionError struct{ ID TxID }

func (NoTransactionError) Code() Code { return TransactionUnknown }
func (e NoTransactionError) Error() string {
	return fmt.Sprintf("transaction %s has not been started", e.ID)
}

// DestinationGoneError refuses the use of a temporary destination that has ended.
type DestinationGoneError struct{ Destination Destination }

func (DestinationGoneError) Code() Code { return DestinationGone }
func (e DestinationGoneError) Error() string {
	return "the temporary destination no longer exists: " + e.Destination.String()
}
