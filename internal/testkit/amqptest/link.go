package amqptest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/codec/amqp"
)

// Link is a link of a Peer.
type Link struct {
	peer   *Peer
	Handle uint32
	// Attached is the broker's answer.
	Attached *amqp.Attach
	// TxID, if set, puts the link's sends in a transaction.
	TxID string
	// limit is the delivery-count up to which the broker has been given credit.
	limit uint32
}

// Attach gives the link a handle, and a name if it has none. If the broker refuses the link, Attach answers its detach.
func (p *Peer) Attach(a amqp.Attach) (l *Link, err error) {
	if a.Handle = p.nextHandle; a.Name == "" {
		a.Name = rand.Text()
	}
	p.nextHandle++
	l = &Link{peer: p, Handle: a.Handle}
	if err = p.Write(&a); err == nil {
		l.Attached, err = Await(p, func(answer *amqp.Attach) bool { return answer.Handle == a.Handle })
	}
	if err == nil && (a.Role == amqp.Receiver && l.Attached.Source == nil || a.Role == amqp.Sender && l.Attached.Target == nil) {
		err = l.Detach(true)
	}
	return l, err
}

// Sender attaches a link to an address, or to the anonymous relay if that is empty.
func (p *Peer) Sender(address string) (*Link, error) {
	return p.Attach(amqp.Attach{Role: amqp.Sender, SenderMode: amqp.SendMixed, Target: &amqp.Terminus{Kind: amqp.Target, Address: address}})
}

// Receiver attaches a link that has no credit yet.
func (p *Peer) Receiver(address string) (*Link, error) {
	return p.Attach(amqp.Attach{Role: amqp.Receiver, Source: &amqp.Terminus{Kind: amqp.Source, Address: address}})
}

// Detach waits for the answer.
func (l *Link) Detach(closed bool) error {
	if err := l.peer.Write(&amqp.Detach{Handle: l.Handle, Closed: closed}); err != nil {
		return err
	}
	_, err := Await(l.peer, func(d *amqp.Detach) bool { return d.Handle == l.Handle })
	return err
}

// Grant adds credit.
func (l *Link) Grant(n uint32) error { return l.peer.Write(l.flow(n)) }

func (l *Link) flow(more uint32) *amqp.Flow {
	l.limit += more
	f := l.peer.Flow()
	f.Handle, f.DeliveryCount, f.Credit = amqp.Some(l.Handle), amqp.Some(0), amqp.Some(l.limit)
	return f
}

// Drain adds credit, and waits until the broker has used all of it or given it back.
func (l *Link) Drain(n uint32) error {
	f := l.flow(n)
	f.Drain = true
	if err := l.peer.Write(f); err != nil {
		return err
	}
	answer, err := Await(l.peer, func(f *amqp.Flow) bool { return f.Drain && f.Handle.N == l.Handle })
	if err == nil && (answer.Credit.N != 0 || answer.DeliveryCount.N != l.limit) {
		err = fmt.Errorf("the drain of %d credits ended with %+v", l.limit, answer)
	}
	return err
}

// Frames returns a delivery's id and its frames, for the caller to write.
func (l *Link) Frames(encoded []byte, settled bool) (id uint32, frames [][]byte) {
	const payloadBytes = amqp.MaxFrameBytes - 128
	p := l.peer
	t := amqp.Transfer{Handle: l.Handle, DeliveryID: amqp.Some(p.nextDelivery), Settled: settled, More: true, State: amqp.State{TxID: l.TxID}}
	for id = p.nextDelivery; t.More; p.framesSent++ {
		n := min(len(encoded), payloadBytes)
		t.More = n < len(encoded)
		frames, encoded = append(frames, amqp.AppendFrame(nil, amqp.AMQPType, 0, &t, encoded[:n])), encoded[n:]
		t = amqp.Transfer{Handle: l.Handle, More: t.More}
	}
	p.nextDelivery++
	return id, frames
}

// Post sends a message, and does not wait for its outcome.
func (l *Link) Post(encoded []byte, settled bool) (id uint32, err error) {
	id, frames := l.Frames(encoded, settled)
	for i := 0; i < len(frames) && err == nil; i++ {
		err = l.peer.WriteBytes(frames[i])
	}
	return id, err
}

// Send waits for the outcome, and returns the error of a rejection.
func (l *Link) Send(encoded []byte) error {
	_, err := l.call(encoded)
	return err
}

func (l *Link) call(encoded []byte) (amqp.State, error) {
	id, err := l.Post(encoded, false)
	if err != nil {
		return amqp.State{}, err
	}
	return l.peer.Outcome(id)
}

// Outcome waits for the outcome of a delivery, and returns the error of a rejection.
func (p *Peer) Outcome(id uint32) (amqp.State, error) {
	d, err := Await(p, func(d *amqp.Disposition) bool { return d.Role == amqp.Receiver && d.First <= id && id <= d.Last })
	switch {
	case err != nil:
		return amqp.State{}, err
	case d.First < d.Last: // it has the outcomes of others too
		p.Backlog = append(p.Backlog, Frame{Body: d})
	case d.State.Error != nil:
		err = d.State.Error
	}
	return d.State, err
}

// Delivery is a message from the broker.
type Delivery struct {
	amqp.Message
	Header     amqp.Header
	Encoded    []byte
	ID, Handle uint32
	Settled    bool
}

// Text returns the bytes of a string or of one data section.
func (d *Delivery) Text() string { return string(d.FirstBody().Bytes()) }

// Receive waits for the next message on any link.
func (p *Peer) Receive() (d Delivery, err error) {
	for more := true; more; {
		f, err := p.awaitFrame(func(f Frame) bool { _, ok := f.Body.(*amqp.Transfer); return ok })
		if err != nil {
			return d, err
		}
		t := f.Body.(*amqp.Transfer)
		d.Encoded, d.ID, d.Handle, d.Settled, more = append(d.Encoded, f.Payload...), t.DeliveryID.N, t.Handle, t.Settled, t.More
	}
	if d.Message, err = amqp.SplitMessage(d.Encoded); err == nil {
		d.Header, err = amqp.DecodeHeader(d.Message.Header)
	}
	return d, cmp.Or(err, amqp.Check(d.Encoded))
}

// Settle gives a delivery its outcome, and does not wait.
func (p *Peer) Settle(id uint32, state amqp.State) error {
	return p.Write(&amqp.Disposition{Role: amqp.Receiver, First: id, Last: id, Settled: true, State: state})
}

// Confirm gives a delivery its outcome, and waits until the broker has settled it.
func (p *Peer) Confirm(id uint32, state amqp.State) error {
	if err := p.Write(&amqp.Disposition{Role: amqp.Receiver, First: id, Last: id, State: state}); err != nil {
		return err
	}
	answer, err := Await(p, func(d *amqp.Disposition) bool { return d.Role == amqp.Sender && d.First == id && d.Settled })
	if err == nil && answer.State.Outcome != state.Outcome {
		err = fmt.Errorf("the broker settled delivery %d without the outcome", id)
	}
	return err
}

// Coordinator returns the link for transactions, and attaches it the first time.
func (p *Peer) Coordinator() (l *Link, err error) {
	if p.coordinator == nil {
		p.coordinator, err = p.Attach(amqp.Attach{Role: amqp.Sender, Target: &amqp.Terminus{Kind: amqp.Coordinator}})
	}
	return p.coordinator, err
}

func (p *Peer) control(c amqp.Control) (amqp.State, error) {
	l, err := p.Coordinator()
	if err != nil {
		return amqp.State{}, err
	}
	return l.call(c.Append(nil))
}

// Declare starts a transaction.
func (p *Peer) Declare() (txID string, err error) {
	state, err := p.control(amqp.Control{Kind: amqp.Declare})
	return state.TxID, err
}

// Discharge ends a transaction.
func (p *Peer) Discharge(txID string, commit bool) error {
	_, err := p.control(amqp.Control{Kind: amqp.Discharge, TxID: txID, Fail: !commit})
	return err
}

// Message is what a test says about a durable message with a string for a body.
type Message struct {
	Text       string
	Properties amqp.Properties
	// Annotations and Application have encoded values.
	Annotations, Application map[string]amqp.Value
}

// Encode returns the message's sections.
func (m Message) Encode() []byte {
	b := amqp.Header{Durable: true, Priority: amqp.DefaultPriority}.Append(nil)
	b = appendMap(b, amqp.MessageAnnotationsSection, m.Annotations, amqp.AppendSymbol)
	b = appendMap(m.Properties.Append(b), amqp.ApplicationPropertiesSection, m.Application, amqp.AppendString)
	return amqp.AppendString(amqp.AppendDescriptor(b, amqp.ValueSection), m.Text)
}

func appendMap(dst []byte, section amqp.Descriptor, entries map[string]amqp.Value, appendKey func([]byte, string) []byte) []byte {
	if len(entries) == 0 {
		return dst
	}
	m := amqp.BeginCompound(amqp.AppendDescriptor(dst, section))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		m.Add(appendKey(m.Buf, key))
		m.AddValue(entries[key])
	}
	return m.EndMap()
}

// Text returns a durable message with only a string for a body.
func Text(text string) []byte { return Message{Text: text}.Encode() }
