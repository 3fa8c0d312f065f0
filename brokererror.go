package keelmq

import (
	"errors"
	"fmt"
	"strings"
)

// A brokerError is an exception that the broker sent.
type brokerError struct {
	class, text string
	kind        error // one of the exported errors, or nil
	missing     bool  // it may mean that the destination does not exist
}

var (
	errTemporaryGone  = errors.New("the temporary destination no longer exists")
	errBrokerStopping = errors.New("the broker is stopping")
)

// newBrokerError keeps password out of the error, since a broker may quote it.
func newBrokerError(class, text, password string) *brokerError {
	// javax.jms and jakarta.jms name the same exceptions.
	e := &brokerError{class: class[strings.LastIndexByte(class, '.')+1:], text: text}
	if password != "" {
		e.text = strings.ReplaceAll(text, password, "***")
	}
	e.missing = e.class == "InvalidDestinationException" || e.class == "JMSException" && strings.Contains(text, "not exist")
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

// sendError recognises the other ways in which brokers say that a temporary destination has gone.
func sendError(to Destination, err error) error {
	if e, ok := errors.AsType[*brokerError](err); ok && e.missing && to.wire.IsTemporary() {
		e.kind = errTemporaryGone
	}
	return err
}
