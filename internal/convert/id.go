package convert

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// JMS has only strings for ids, so a prefix gives the type of any other. A string that looks like such an id gets stringID before it.
const (
	uuidID   = "AMQP_UUID:"
	ulongID  = "AMQP_ULONG:"
	binaryID = "AMQP_BINARY:"
	stringID = "AMQP_STRING:"
	// bareID goes before a message id that is a string and does not start with "ID:", as in Qpid JMS and Artemis.
	bareID = "AMQP_NO_PREFIX:"
)

// messageIDText is idText for a message id. JMS shows every message id with "ID:" before it, and a responder
// copies that into its correlation id. The requester must get back the id that it chose.
func messageIDText(id amqp.Value) string {
	text := idText(id)
	if text == "" || strings.HasPrefix(text, "ID:") || strings.HasPrefix(text, "AMQP_") {
		return text
	}
	return bareID + text
}

// idText returns "" for null, and for a type that no id may have.
func idText(id amqp.Value) string {
	switch kind := id.Kind(); {
	case kind == amqp.KindUUID:
		return uuidID + uuidText(id.Bytes())
	case kind == amqp.KindBinary:
		return fmt.Sprintf("%s%X", binaryID, id.Bytes())
	case kind.IsUnsigned():
		return ulongID + strconv.FormatUint(id.Uint(), 10)
	case kind >= amqp.KindByte && kind <= amqp.KindLong: // the specification has no such ids, but some clients send them
		return strconv.FormatInt(id.Int(), 10)
	}
	text := primitive.KeepEveryByte(string(id.Bytes()))
	if strings.HasPrefix(strings.TrimPrefix(text, "ID:"), "AMQP_") {
		return stringID + text
	}
	return text
}

func uuidText(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// idValue reverses idText, with or without "ID:" before the type.
func idValue(text string) amqp.Value {
	if text == "" {
		return nil
	}
	kind, rest, typed := strings.Cut(strings.TrimPrefix(text, "ID:"), ":")
	switch kind += ":"; {
	case !typed:
	case kind == stringID, kind == bareID:
		text = rest
	case kind == uuidID:
		if b, err := hex.DecodeString(strings.ReplaceAll(rest, "-", "")); err == nil && len(b) == 16 {
			return amqp.AppendUUID(nil, [16]byte(b))
		}
	case kind == ulongID:
		if n, err := strconv.ParseUint(rest, 10, 64); err == nil {
			return amqp.AppendUlong(nil, n)
		}
	case kind == binaryID:
		if b, err := hex.DecodeString(rest); err == nil {
			return amqp.AppendBinary(nil, b)
		}
	}
	return amqp.AppendString(nil, wellFormed(text))
}
