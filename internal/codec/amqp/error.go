package amqp

import "fmt"

// Error is why a link, a session or a connection has ended, or why a message was rejected.
type Error struct {
	Condition   Condition
	Description string
	// Info is a map, or nil.
	Info Value
}

// Condition is the kind of an error.
type Condition string

// The conditions that KeelMQ sends.
const (
	NotFound              Condition = "amqp:not-found"
	UnauthorizedAccess    Condition = "amqp:unauthorized-access"
	DecodeError           Condition = "amqp:decode-error"
	ResourceLimitExceeded Condition = "amqp:resource-limit-exceeded"
	NotAllowed            Condition = "amqp:not-allowed"
	InvalidField          Condition = "amqp:invalid-field"
	NotImplemented        Condition = "amqp:not-implemented"
	ResourceLocked        Condition = "amqp:resource-locked"
	PreconditionFailed    Condition = "amqp:precondition-failed"
	IllegalState          Condition = "amqp:illegal-state"
	FrameSizeTooSmall     Condition = "amqp:frame-size-too-small"
	ConnectionForced      Condition = "amqp:connection:forced"
	FramingError          Condition = "amqp:connection:framing-error"
	ErrantLink            Condition = "amqp:session:errant-link"
	HandleInUse           Condition = "amqp:session:handle-in-use"
	UnattachedHandle      Condition = "amqp:session:unattached-handle"
	DetachForced          Condition = "amqp:link:detach-forced"
	TransferLimitExceeded Condition = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   Condition = "amqp:link:message-size-exceeded"
	TransactionUnknownID  Condition = "amqp:transaction:unknown-id"
	TransactionRollback   Condition = "amqp:transaction:rollback"
)

// Errorf returns an error with this condition.
func (c Condition) Errorf(format string, args ...any) *Error {
	return &Error{Condition: c, Description: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Description == "" {
		return string(e.Condition)
	}
	return string(e.Condition) + ": " + e.Description
}

// errorField returns nil for null.
func (e *Elements) errorField() *Error {
	v := e.Next()
	d, list := v.Described()
	if d != errorType {
		if !v.IsNull() {
			e.wrongType("error", v, "an error")
		}
		return nil
	}
	f := fieldsOf(d, list)
	decoded := &Error{Condition(f.text("condition")), f.text("description"), f.checkedMap("info")}
	e.adopt(f.err)
	return decoded
}

func (e *Error) append(dst []byte) []byte {
	if e == nil {
		return AppendNull(dst)
	}
	f := BeginFields(dst, errorType)
	f.Add(AppendSymbol(f.Buf, string(e.Condition)))
	f.AddString(e.Description)
	f.AddValue(e.Info)
	return f.EndFields()
}

// appendIn appends a described list whose only field is the error.
func (e *Error) appendIn(dst []byte, d Descriptor) []byte {
	f := BeginFields(dst, d)
	f.Add(e.append(f.Buf))
	return f.EndFields()
}
