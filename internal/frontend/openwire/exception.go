package openwire

import (
	"errors"
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/internal/core"
	wire "github.com/keelmq/keelmq/internal/openwire"
)

// exception is a refusal that only OpenWire has.
type exception struct{ class, text string }

func (e *exception) Error() string { return e.text }

func illegalState(format string, args ...any) error {
	return &exception{wire.ClassIllegalState, fmt.Sprintf(format, args...)}
}

func nameOf(cmd wire.Command) string { return strings.TrimPrefix(fmt.Sprintf("%T", cmd), "*openwire.") }

var classes = map[core.Code]string{
	core.Denied:             wire.ClassSecurity,
	core.ClientIDInvalid:    wire.ClassInvalidClientID,
	core.DestinationInvalid: wire.ClassInvalidDestination,
	core.DestinationGone:    wire.ClassDestinationDoesNotExist,
	core.MessageInvalid:     wire.ClassMessageFormat,
	core.LimitReached:       wire.ClassResourceAllocation,
	core.TransactionState:   wire.ClassJMSIllegalState,
	core.RolledBack:         wire.ClassTransactionRolledBack,
}

func (c *connection) throwable(err error) *wire.Throwable {
	class := wire.ClassJMSException
	if e, ok := errors.AsType[*exception](err); ok {
		class = e.class
	} else if known, ok := classes[core.CodeOf(err)]; ok {
		class = known
	}
	if name, ok := strings.CutPrefix(class, "javax."); ok && c.jakarta {
		class = "jakarta." + name
	}
	return &wire.Throwable{Class: class, Message: err.Error()}
}

func xaError(err error) *wire.Throwable {
	code := int32(wire.XAErrResource)
	switch core.CodeOf(err) {
	case core.TransactionUnknown:
		code = wire.XAErrUnknownID
	case core.TransactionState:
		code = wire.XAErrProtocol
	case core.RolledBack:
		code = wire.XARolledBack
	case core.HeuristicCommit:
		code = wire.XAHeuristicCommit
	case core.HeuristicRollback:
		code = wire.XAHeuristicRollback
	default:
	}
	return wire.XAError(code, err.Error())
}
