package openwire

import (
	"errors"
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/internal/broker"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
)

// exception is a refusal that only OpenWire has.
type exception struct{ class, text string }

func (e *exception) Error() string { return e.text }

func illegalState(format string, args ...any) error {
	return &exception{wire.ClassIllegalState, fmt.Sprintf(format, args...)}
}

func nameOf(cmd wire.Command) string { return strings.TrimPrefix(fmt.Sprintf("%T", cmd), "*openwire.") }

var classes = map[broker.Code]string{
	broker.Denied:             wire.ClassSecurity,
	broker.ClientIDInvalid:    wire.ClassInvalidClientID,
	broker.DestinationInvalid: wire.ClassInvalidDestination,
	broker.DestinationGone:    wire.ClassDestinationDoesNotExist,
	broker.MessageInvalid:     wire.ClassMessageFormat,
	broker.LimitReached:       wire.ClassResourceAllocation,
	broker.TransactionState:   wire.ClassJMSIllegalState,
	broker.RolledBack:         wire.ClassTransactionRolledBack,
}

func (c *connection) throwable(err error) *wire.Throwable {
	class := wire.ClassJMSException
	if e, ok := errors.AsType[*exception](err); ok {
		class = e.class
	} else if known, ok := classes[broker.CodeOf(err)]; ok {
		class = known
	}
	if name, ok := strings.CutPrefix(class, "javax."); ok && c.jakarta {
		class = "jakarta." + name
	}
	return &wire.Throwable{Class: class, Message: err.Error()}
}

func xaError(err error) *wire.Throwable {
	code := int32(wire.XAErrResource)
	switch broker.CodeOf(err) {
	case broker.TransactionUnknown:
		code = wire.XAErrUnknownID
	case broker.TransactionState:
		code = wire.XAErrProtocol
	case broker.RolledBack:
		code = wire.XARolledBack
	case broker.HeuristicCommit:
		code = wire.XAHeuristicCommit
	case broker.HeuristicRollback:
		code = wire.XAHeuristicRollback
	default:
	}
	return wire.XAError(code, err.Error())
}
