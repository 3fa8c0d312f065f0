package amqp

import "math"

// Performative is the body of a frame, without any payload. Fields that KeelMQ never uses are left out.
type Performative interface {
	Append(dst []byte) []byte
}

// SplitBody takes a frame's body apart. The payload is empty unless the frame is a transfer.
func SplitBody(body []byte) (d Descriptor, fields Elements, payload []byte, err error) {
	v, payload, err := Split(body)
	if err != nil {
		return 0, fields, nil, err
	}
	d, list := v.Described()
	fields = fieldsOf(d, list)
	return d, fields, payload, fields.err
}

// Decode reads any performative, or the body of a SASL frame. A reader that must not allocate calls the Decode of Flow,
// Transfer or Disposition instead.
func Decode(d Descriptor, fields Elements) (Performative, error) {
	var p interface {
		Performative
		Decode(Elements) error
	}
	switch d {
	case OpenFrame:
		p = new(Open)
	case BeginFrame:
		p = new(Begin)
	case AttachFrame:
		p = new(Attach)
	case FlowFrame:
		p = new(Flow)
	case TransferFrame:
		p = new(Transfer)
	case DispositionFrame:
		p = new(Disposition)
	case DetachFrame:
		p = new(Detach)
	case EndFrame:
		p = new(End)
	case CloseFrame:
		p = new(Close)
	case saslMechanisms:
		p = new(SASLMechanisms)
	case saslInit:
		p = new(SASLInit)
	case saslChallenge:
		p = new(SASLChallenge)
	case saslResponse:
		p = new(SASLResponse)
	case saslOutcome:
		p = new(SASLOutcome)
	default:
		return nil, malformed("%v is not a performative", d)
	}
	if err := p.Decode(fields); err != nil {
		return nil, err
	}
	return p, nil
}

// Open starts a connection.
type Open struct {
	ContainerID, Hostname string
	MaxFrameBytes         uint32
	ChannelMax            uint16
	// IdleMillis is zero if the peer needs no empty frames.
	IdleMillis       uint32
	Offered, Desired []string
	// Properties is a map, or nil.
	Properties Value
}

func (o *Open) Decode(f Elements) error {
	o.ContainerID, o.Hostname = f.requiredText("container-id"), f.text("hostname")
	o.MaxFrameBytes = f.optional("max-frame-size").Or(math.MaxUint32)
	o.ChannelMax = uint16(f.upTo("channel-max", math.MaxUint16).Or(math.MaxUint16))
	o.IdleMillis = f.optional("idle-time-out").N
	f.Next() // outgoing-locales
	f.Next() // incoming-locales
	o.Offered, o.Desired = f.symbols("offered-capabilities"), f.symbols("desired-capabilities")
	o.Properties = f.checkedMap("properties")
	return f.err
}

func (o *Open) Append(dst []byte) []byte {
	f := BeginFields(dst, OpenFrame)
	f.Add(AppendString(f.Buf, o.ContainerID))
	f.AddString(o.Hostname)
	f.addUint(o.MaxFrameBytes)
	f.Add(AppendUshort(f.Buf, o.ChannelMax))
	f.AddOptional(Optional{o.IdleMillis, o.IdleMillis > 0})
	f.AddNull()
	f.AddNull()
	f.Add(appendSymbols(f.Buf, o.Offered))
	f.Add(appendSymbols(f.Buf, o.Desired))
	f.AddValue(o.Properties)
	return f.EndFields()
}

// Begin starts a session.
type Begin struct {
	// RemoteChannel is set in an answer.
	RemoteChannel                                             Optional
	NextOutgoingID, IncomingWindow, OutgoingWindow, HandleMax uint32
}

func (b *Begin) Decode(f Elements) error {
	b.RemoteChannel, b.NextOutgoingID = f.upTo("remote-channel", math.MaxUint16), f.required("next-outgoing-id")
	b.IncomingWindow, b.OutgoingWindow = f.required("incoming-window"), f.required("outgoing-window")
	b.HandleMax = f.optional("handle-max").Or(math.MaxUint32)
	return f.err
}

func (b *Begin) Append(dst []byte) []byte {
	f := BeginFields(dst, BeginFrame)
	if b.RemoteChannel.Set {
		f.Add(AppendUshort(f.Buf, uint16(b.RemoteChannel.N)))
	} else {
		f.AddNull()
	}
	f.addUint(b.NextOutgoingID)
	f.addUint(b.IncomingWindow)
	f.addUint(b.OutgoingWindow)
	f.addUint(b.HandleMax)
	return f.EndFields()
}

// Role is which end of a link the writer of a frame is.
type Role bool

// The roles.
const (
	Sender   Role = false
	Receiver Role = true
)

// SenderMode says whether a link's transfers are settled when they are sent.
type SenderMode uint8

// The settle modes of a sender.
const (
	SendUnsettled SenderMode = iota
	SendSettled
	SendMixed
)

// Attach starts a link.
type Attach struct {
	Name       string
	Handle     uint32
	Role       Role
	SenderMode SenderMode
	// ReceiverSettlesSecond is the receiver settle mode "second": the receiver waits for the sender to settle.
	ReceiverSettlesSecond bool
	// Source and Target may be nil.
	Source, Target       *Terminus
	InitialDeliveryCount uint32
	// MaxMessageBytes is zero for no limit.
	MaxMessageBytes  uint64
	Offered, Desired []string
}

func (a *Attach) Decode(f Elements) error {
	a.Name, a.Handle, a.Role = f.requiredText("name"), f.required("handle"), f.role()
	a.SenderMode = SenderMode(f.upTo("snd-settle-mode", uint32(SendMixed)).Or(uint32(SendMixed)))
	a.ReceiverSettlesSecond = f.upTo("rcv-settle-mode", 1).N == 1
	a.Source, a.Target = f.terminus("source", Source, Source), f.terminus("target", Target, Coordinator)
	f.Next() // unsettled
	f.Next() // incomplete-unsettled
	a.InitialDeliveryCount = f.optional("initial-delivery-count").N
	a.MaxMessageBytes, _ = f.unsigned("max-message-size", math.MaxUint64)
	a.Offered, a.Desired = f.symbols("offered-capabilities"), f.symbols("desired-capabilities")
	return f.err
}

func (a *Attach) Append(dst []byte) []byte {
	f := BeginFields(dst, AttachFrame)
	f.Add(AppendString(f.Buf, a.Name))
	f.addUint(a.Handle)
	f.Add(AppendBool(f.Buf, bool(a.Role)))
	f.Add(AppendUbyte(f.Buf, uint8(a.SenderMode)))
	if a.ReceiverSettlesSecond {
		f.Add(AppendUbyte(f.Buf, 1))
	} else {
		f.Add(AppendUbyte(f.Buf, 0))
	}
	f.Add(a.Source.append(f.Buf))
	f.Add(a.Target.append(f.Buf))
	f.AddNull()
	f.AddNull()
	f.AddOptional(Optional{a.InitialDeliveryCount, a.Role == Sender})
	if a.MaxMessageBytes > 0 {
		f.Add(AppendUlong(f.Buf, a.MaxMessageBytes))
	} else {
		f.AddNull()
	}
	f.Add(appendSymbols(f.Buf, a.Offered))
	f.Add(appendSymbols(f.Buf, a.Desired))
	return f.EndFields()
}

// Flow updates a session's windows, and with a Handle also a link's credit.
type Flow struct {
	NextIncomingID                                 Optional
	IncomingWindow, NextOutgoingID, OutgoingWindow uint32
	Handle, DeliveryCount, Credit                  Optional
	Drain, Echo                                    bool
}

func (w *Flow) Decode(f Elements) error {
	w.NextIncomingID, w.IncomingWindow = f.optional("next-incoming-id"), f.required("incoming-window")
	w.NextOutgoingID, w.OutgoingWindow = f.required("next-outgoing-id"), f.required("outgoing-window")
	w.Handle, w.DeliveryCount, w.Credit = f.optional("handle"), f.optional("delivery-count"), f.optional("link-credit")
	f.Next() // available
	w.Drain, w.Echo = f.flag("drain"), f.flag("echo")
	return f.err
}

func (w *Flow) Append(dst []byte) []byte {
	f := BeginFields(dst, FlowFrame)
	f.AddOptional(w.NextIncomingID)
	f.addUint(w.IncomingWindow)
	f.addUint(w.NextOutgoingID)
	f.addUint(w.OutgoingWindow)
	f.AddOptional(w.Handle)
	f.AddOptional(w.DeliveryCount)
	f.AddOptional(w.Credit)
	f.AddNull()
	f.AddFlag(w.Drain)
	f.AddFlag(w.Echo)
	return f.EndFields()
}

// Transfer carries all or part of a message. Its delivery tag is not read, since KeelMQ resumes no link. The tag that is written is the delivery's id.
type Transfer struct {
	Handle uint32
	// DeliveryID may be absent from all but a message's first frame.
	DeliveryID             Optional
	Format                 uint32
	Settled, More, Aborted bool
	State                  State
}

func (t *Transfer) Decode(f Elements) error {
	t.Handle, t.DeliveryID = f.required("handle"), f.optional("delivery-id")
	f.Next() // delivery-tag
	t.Format, t.Settled, t.More = f.optional("message-format").N, f.flag("settled"), f.flag("more")
	if f.left > 0 {
		f.Next() // rcv-settle-mode
		t.State = f.state("state")
		f.Next() // resume
		t.Aborted = f.flag("aborted")
	}
	return f.err
}

// Append gives the same length with and without More, so a frame's room for payload is known before More is.
func (t *Transfer) Append(dst []byte) []byte {
	f := BeginFields(dst, TransferFrame)
	f.addUint(t.Handle)
	if f.AddOptional(t.DeliveryID); t.DeliveryID.Set {
		id := t.DeliveryID.N
		f.Add(append(f.Buf, codeBinary8, 4, byte(id>>24), byte(id>>16), byte(id>>8), byte(id)))
	} else {
		f.AddNull()
	}
	f.addUint(t.Format)
	f.Add(AppendBool(f.Buf, t.Settled))
	f.Add(AppendBool(f.Buf, t.More))
	if t.Aborted || t.State != (State{}) {
		f.AddNull()
		f.Add(t.State.append(f.Buf))
		f.AddNull()
		f.AddFlag(t.Aborted)
	}
	return f.EndFields()
}

// Disposition gives the state of the deliveries from First to Last.
type Disposition struct {
	Role        Role
	Settled     bool
	First, Last uint32
	State       State
}

func (d *Disposition) Decode(f Elements) error {
	d.Role, d.First = f.role(), f.required("first")
	d.Last = f.optional("last").Or(d.First)
	d.Settled, d.State = f.flag("settled"), f.state("state")
	return f.err
}

func (d *Disposition) Append(dst []byte) []byte {
	f := BeginFields(dst, DispositionFrame)
	f.Add(AppendBool(f.Buf, bool(d.Role)))
	f.addUint(d.First)
	f.AddOptional(Optional{d.Last, d.Last != d.First})
	f.AddFlag(d.Settled)
	f.Add(d.State.append(f.Buf))
	return f.EndFields()
}

// Detach ends a link. Unless Closed is set, what is durable about the link's terminus stays.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

func (d *Detach) Decode(f Elements) error {
	d.Handle, d.Closed, d.Error = f.required("handle"), f.flag("closed"), f.errorField()
	return f.err
}

func (d *Detach) Append(dst []byte) []byte {
	f := BeginFields(dst, DetachFrame)
	f.addUint(d.Handle)
	f.AddFlag(d.Closed)
	f.Add(d.Error.append(f.Buf))
	return f.EndFields()
}

// End ends a session.
type End struct{ Error *Error }

func (e *End) Decode(f Elements) error {
	e.Error = f.errorField()
	return f.err
}

func (e *End) Append(dst []byte) []byte { return e.Error.appendIn(dst, EndFrame) }

// Close ends a connection.
type Close struct{ Error *Error }

func (c *Close) Decode(f Elements) error {
	c.Error = f.errorField()
	return f.err
}

func (c *Close) Append(dst []byte) []byte { return c.Error.appendIn(dst, CloseFrame) }
