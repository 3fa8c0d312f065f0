package openwire

import (
	"strconv"
	"strings"
	"unsafe"
)

// Throwable is a Java exception, as data.
//
// Unpatched Java peers construct whatever Class names (CVE-2023-46604), so send only
// the Class constants, and never pass on a Throwable that a client sent.
type Throwable struct {
	Class string
	// Message is cut to 16000 bytes and made valid UTF-8 when it is encoded, so that
	// reporting an error cannot fail because of the text that the error quotes.
	Message string
	// Stack and Cause travel only with Format.StackTrace.
	Stack []StackFrame
	Cause *Throwable

	// nullMessage is set only by decoding. Some of Java's writers fail on a null message.
	nullMessage bool
}

// StackFrame is one line of a Java stack trace.
type StackFrame struct {
	Class, Method, File string
	Line                int32
}

// The exception classes that clients understand.
const (
	ClassJMSException            = "javax.jms.JMSException"
	ClassInvalidClientID         = "javax.jms.InvalidClientIDException"
	ClassInvalidSelector         = "javax.jms.InvalidSelectorException"
	ClassInvalidDestination      = "javax.jms.InvalidDestinationException"
	ClassResourceAllocation      = "javax.jms.ResourceAllocationException"
	ClassTransactionRolledBack   = "javax.jms.TransactionRolledBackException"
	ClassJMSIllegalState         = "javax.jms.IllegalStateException"
	ClassMessageFormat           = "javax.jms.MessageFormatException"
	ClassDestinationDoesNotExist = "org.apache.activemq.DestinationDoesNotExistException"
	ClassXA                      = "javax.transaction.xa.XAException"
	ClassSecurity                = "java.lang.SecurityException"
	ClassIllegalState            = "java.lang.IllegalStateException"
	ClassThrowable               = "java.lang.Throwable"
	ClassIO                      = "java.io.IOException"
)

// maxThrowableMessageBytes fits a tight string even if encoding doubles it.
const maxThrowableMessageBytes = 16000

// XAError returns the exception from which Java's XA resource reads code.
func XAError(code int32, message string) *Throwable {
	suffix := " xaErrorCode:" + strconv.Itoa(int(code))
	return &Throwable{Class: ClassXA, Message: clipText(message, maxThrowableMessageBytes-len(suffix)) + suffix}
}

// String returns the class and the message, as Java prints them.
func (t *Throwable) String() string {
	if t.Message == "" {
		return t.Class
	}
	return t.Class + ": " + t.Message
}

// JavaxClass returns Class with a leading "jakarta." spelled "javax.", as in the Class constants.
func (t *Throwable) JavaxClass() string {
	if rest, ok := strings.CutPrefix(t.Class, "jakarta."); ok {
		return "javax." + rest
	}
	return t.Class
}

// clipText returns s as valid UTF-8 of at most limit bytes.
func clipText(s string, limit int) string {
	if s = strings.ToValidUTF8(s, "\uFFFD"); len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "")
	}
	return s
}

func (c *codec) throwable(p **Throwable) {
	if !c.present(*p != nil) || !c.enter() {
		return
	}
	defer c.leave()
	if c.decoding {
		c.charge(int(unsafe.Sizeof(Throwable{})))
		*p = new(Throwable)
	}
	t := *p
	c.required(&t.Class)
	message := clipText(t.Message, maxThrowableMessageBytes)
	if present := c.text(&message, message != "" || !t.nullMessage); c.decoding {
		t.Message, t.nullMessage = message, !present
	}
	if c.StackTrace {
		elements(c, &t.Stack, (*codec).stackFrame)
		c.throwable(&t.Cause)
	}
}

func (c *codec) stackFrame(f *StackFrame) {
	c.required(&f.Class)
	c.required(&f.Method)
	c.optional(&f.File)
	c.int32(&f.Line)
}
