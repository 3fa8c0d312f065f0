package openwire

import "sync"

// The commands that come with every message are large, and short-lived.
var (
	spareMessages   = sync.Pool{New: func() any { return new(Message) }}
	spareDispatches = sync.Pool{New: func() any { return new(MessageDispatch) }}
	spareAcks       = sync.Pool{New: func() any { return new(MessageAck) }}
)

func newCommand(t Type) Command {
	switch {
	case t.isMessage():
		m := spareMessages.Get().(*Message)
		m.BodyType = BodyType(t - TypeMessage)
		return m
	case t == TypeMessageDispatch:
		return spareDispatches.Get().(*MessageDispatch)
	case t == TypeMessageAck:
		return spareAcks.Get().(*MessageAck)
	}
	return types[t].create()
}

// Recycle lets a Decoder use a command's struct again. Nothing may refer to the
// struct afterwards. What its fields pointed to stays valid.
func Recycle(cmd Command) {
	switch cmd := cmd.(type) {
	case *Message:
		*cmd = Message{}
		spareMessages.Put(cmd)
	case *MessageDispatch:
		*cmd = MessageDispatch{}
		spareDispatches.Put(cmd)
	case *MessageAck:
		*cmd = MessageAck{}
		spareAcks.Put(cmd)
	}
}
