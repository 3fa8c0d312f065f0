package openwire

import (
	"errors"
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/internal/broker/activemq"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
)

// exception is a refusal that only OpenWire has.
type exception struct{ class, text string }

func (e *exception) Error() string { return e.text }

func illegalState(format string, args ...any) error {
	return &exception{wire.ClassIllegalState, fmt.Sprintf(format, args...)}
}

func nameOf(cmd wire.Command) string { return strings.TrimPrefix(fmt.Sprintf("%T", cmd), "*openwire.") }

var classes = map[model.Code]string{
	model.Denied:             wire.ClassSecurity,
	model.ClientIDInvalid:    wire.ClassInvalidClientID,
	model.DestinationInvalid: wire.ClassInvalidDestination,
	model.DestinationGone:    wire.ClassDestinationDoesNotExist,
	model.MessageInvalid:     wire.ClassMessageFormat,
	model.LimitReached:       wire.ClassResourceAllocation,
	model.TransactionState:   wire.ClassJMSIllegalState,
	model.RolledBack:         wire.ClassTransactionRolledBack,
}

func (c *connection) throwable(err error) *wire.Throwable {
	class := wire.ClassJMSException
	if e, ok := errors.AsType[*exception](err); ok {
		class = e.class
	} else if known, ok := classes[model.CodeOf(err)]; ok {
		class = known
	}
	if name, ok := strings.CutPrefix(class, "javax."); ok && c.jakarta {
		class = "jakarta." + name
	}
	return &wire.Throwable{Class: class, Message: activemq.JavaText(err)}
}

func xaError(err error) *wire.Throwable {
	code := int32(wire.XAErrResource)
	switch model.CodeOf(err) {
	case model.TransactionUnknown:
		code = wire.XAErrUnknownID
	case model.TransactionState:
		code = wire.XAErrProtocol
	case model.RolledBack:
		code = wire.XARolledBack
	case model.HeuristicCommit:
		code = wire.XAHeuristicCommit
	case model.HeuristicRollback:
		code = wire.XAHeuristicRollback
	default:
	}
	return wire.XAError(code, activemq.JavaText(err))
}
