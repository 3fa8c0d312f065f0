package amqp

import (
	"errors"
	"strings"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// conditions has the condition for each kind of refusal. Any other kind is wire.NotAllowed.
var conditions = map[model.Code]wire.Condition{
	model.Denied:             wire.UnauthorizedAccess,
	model.ClientIDInvalid:    wire.InvalidField,
	model.DestinationInvalid: wire.InvalidField,
	model.DestinationGone:    wire.NotFound,
	model.MessageInvalid:     wire.InvalidField,
	model.LimitReached:       wire.ResourceLimitExceeded,
	model.TransactionUnknown: wire.TransactionUnknownID,
	model.TransactionState:   wire.IllegalState,
	model.RolledBack:         wire.TransactionRollback,
	model.NeedsUpgrade:       wire.PreconditionFailed,
}

// errorOf puts a refusal in AMQP's terms. It returns nil for nil.
func errorOf(err error) *wire.Error {
	if own, ok := errors.AsType[*wire.Error](err); ok || err == nil {
		return own
	}
	condition, known := conditions[model.CodeOf(err)]
	switch {
	case errors.Is(err, wire.ErrMalformed):
		condition = wire.DecodeError
	case errors.Is(err, wire.ErrFraming):
		condition = wire.FramingError
	case errors.As(err, new(model.NoSubscriptionError)):
		condition = wire.NotFound
	case errors.As(err, new(model.SubscriptionInUseError)):
		condition = wire.ResourceLocked
	case errors.As(err, new(session.TooLargeError)):
		condition = wire.MessageSizeExceeded
	case !known:
		condition = wire.NotAllowed
	}
	e := &wire.Error{Condition: condition, Description: err.Error()}
	if model.CodeOf(err) == model.ClientIDInvalid {
		info := wire.BeginCompound(nil)
		info.AddSymbol("invalid-field")
		info.AddSymbol("container-id")
		e.Info = info.EndMap()
	}
	return e
}

// closeError returns what to tell a client about the error that has ended its connection, or nil if the socket is of no more use.
func closeError(reason error) *wire.Error {
	if errors.Is(reason, transport.ErrSilent) {
		return wire.ResourceLimitExceeded.Errorf("the client has sent nothing for %v, or a large message too slowly", 2*idleTimeout)
	}
	if errors.As(reason, new(*wire.Error)) || errors.Is(reason, wire.ErrMalformed) || errors.Is(reason, wire.ErrFraming) {
		return errorOf(reason)
	}
	return nil
}

const (
	maxDescriptionBytes = 1000
	// errorFrameBytes is enough for all of a frame with an error but the description.
	errorFrameBytes = 192
)

// fitted returns the error with a description that is UTF-8 and fits in one of the client's frames. The error may be nil.
func (c *connection) fitted(err *wire.Error) *wire.Error {
	if err == nil {
		return nil
	}
	short := *err
	short.Description = strings.ToValidUTF8(err.Description[:min(len(err.Description), maxDescriptionBytes, c.frameBytes-errorFrameBytes)], "")
	return &short
}
