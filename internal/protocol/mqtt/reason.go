package mqtt

import (
	"errors"
	"fmt"
	"strings"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// reasonOf returns the code of a refusal. Every kind of packet that can refuse a request may have the result.
// ifNameInvalid is the code for a bad destination.
func reasonOf(err error, ifNameInvalid wire.Reason) wire.Reason {
	switch model.CodeOf(err) {
	case model.Denied:
		return wire.NotAuthorized
	case model.DestinationInvalid:
		return ifNameInvalid
	case model.LimitReached:
		return wire.QuotaExceeded
	case model.MessageInvalid, model.NeedsUpgrade:
		return wire.ImplementationError
	default:
		return wire.Unspecified
	}
}

func connackReason(err error) wire.Reason {
	switch fault, isFault := errors.AsType[*wire.Error](err); {
	case isFault:
		return fault.Reason
	case errors.Is(err, transport.ErrStopped):
		return wire.ServerUnavailable
	case model.CodeOf(err) == model.ClientIDInvalid:
		return wire.ClientIDInvalid
	default:
		return reasonOf(err, wire.TopicInvalid)
	}
}

func evictionReason(err error) wire.Reason {
	switch {
	case errors.Is(err, session.ErrTakenOver):
		return wire.SessionTakenOver
	case errors.Is(err, session.ErrSessionRemoved):
		return wire.AdministrativeAction
	case errors.Is(err, transport.ErrStopped):
		return wire.ServerShuttingDown
	default:
		return reasonOf(err, wire.Unspecified)
	}
}

// maxReasonChars bounds a reason string, which may quote the client's own text.
const maxReasonChars = 500

// withReasonString builds a packet with the text of an error, or without if the client could not take such a packet. The error may be nil.
func (c *connection) withReasonString(err error, build func(wire.Properties) []byte) []byte {
	if err != nil && c.version == wire.V5 {
		text := wellFormed(fmt.Sprintf("%.*s", maxReasonChars, err.Error()))
		if packet := build(wire.Properties(nil).WithText(wire.ReasonString, text)); len(packet) <= c.maxPacketBytes {
			return packet
		}
	}
	return build(nil)
}

// problem returns the error that an acknowledgement may explain, which is none if the client has asked for none.
func (c *connection) problem(err error) error {
	if !c.wantsProblems {
		return nil
	}
	return err
}

// wellFormed replaces the characters at which a client may hang up.
func wellFormed(text string) string {
	if model.IsMQTTText(text) {
		return text
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t', r == '\n', r == '\r':
			return ' '
		case model.IsBarredFromMQTT(r):
			return '\uFFFD'
		}
		return r
	}, strings.ToValidUTF8(text, "\uFFFD"))
}
