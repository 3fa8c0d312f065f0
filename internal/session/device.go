package session

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/device"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// Device is an MQTT client's side of its session. It takes the place of senders and receivers.
// Its deliveries go to Output.Deliver, with Delivery.MQTT set.
type Device struct {
	session *Session
	conn    *device.Conn
	// sender is nil until the client publishes.
	sender *Sender
	// answers is the publishes of QoS 1 and 2 that have not been answered, oldest first.
	answers []*answer
	// With resendsRefused, refusal is the first of a publish of QoS 1 or 2. The client will send
	// that publish again on its next connection, so no later one may be accepted on this one.
	refusal        error
	resendsRefused bool
}

// DeviceOutput is what MQTT needs besides Output.
type DeviceOutput = device.Output

// These are the reasons for an eviction that MQTT has codes for.
var (
	ErrTakenOver      = broker.ErrTakenOver
	ErrSessionRemoved = device.ErrRemoved
)

// OpenForDevice is Open for an MQTT client. A client that is refused for its will, or for what else it asks of the
// session, leaves the earlier connection with its client id alone. OpenDevice must follow, with the same spec.
func OpenForDevice(b *broker.Broker, info model.ConnInfo, out Output, spec model.DeviceSpec) (*Session, error) {
	return open(b, info, out, func(conn *broker.Conn) error {
		if spec.Will != nil {
			spec.Will = new(*spec.Will) // admitting changes a message
		}
		trial := &Session{broker: b, conn: conn}
		if err := trial.admitWill(spec.Will); err != nil {
			return err
		}
		return b.Devices.CheckTakeOver(conn.Client, &spec)
	})
}

// admitWill takes nil for a client without a will.
func (s *Session) admitWill(will *model.Message) error {
	if will == nil {
		return nil
	}
	_, err := s.admit(will, nil)
	return s.denied(model.AuditSend, will.Destination, err)
}

// OpenDevice resumes or starts the MQTT session of a connection that has ConnInfo.Device. It must be called in
// the locked call that opened the connection. It calls accepted once the session and the will are stored.
// Until then the session is paused, and gets no delivery.
func (s *Session) OpenDevice(spec model.DeviceSpec, out DeviceOutput, accepted func(sessionPresent bool)) (*Device, error) {
	if err := s.admitWill(spec.Will); err != nil {
		return nil, err
	}
	conn, present, err := s.broker.Devices.Open(s.conn.Client, &spec, out)
	if err != nil {
		return nil, err
	}
	s.conn.Device = conn
	conn.Accept(func() { accepted(present) })
	return &Device{session: s, conn: conn, resendsRefused: spec.ResendsRefused}, nil
}

// Publish takes over a message, and calls done with nil once the message is stored, or else with the refusal.
// At QoS 1 and 2, the calls of done keep the order of the publishes.
//
// At QoS 2, a packet id that has not been released marks a repeat, which is confirmed and not routed.
func (d *Device) Publish(m *model.Message, qos model.QoS, packetID uint16, done func(error)) {
	if qos != model.ExactlyOnce {
		packetID = 0
	}
	original := d.waitingWith(packetID)
	if qos > model.AtMostOnce {
		done = d.inOrder(packetID, done)
	}
	err := d.refusal
	switch {
	case err != nil, packetID == 0:
	case d.conn.DropRepeat(packetID, m, done):
		return
	case original != nil:
		// If the repeat waited too, the client might release the id before the repeat's turn came.
		d.session.broker.Departures.Depart(m.Destination, nil, departure.Duplicate)
		original.repeats = append(original.repeats, done)
		return
	default:
		err = d.conn.CheckRoomForID()
	}
	if err == nil && d.sender == nil {
		d.sender, err = d.session.OpenSenderWithoutResends()
	}
	if err != nil {
		done(err)
		return
	}
	d.conn.Stamp(m)
	d.sender.stopsAtRefusal = d.resendsRefused
	d.sender.start(send{message: m, mode: Unawaited, done: done, packetID: packetID}, nil)
}

// Refuse calls done with err, in the order of the publishes. It is for one that the protocol could not turn into a message.
func (d *Device) Refuse(err error, done func(error)) { d.inOrder(0, done)(err) }

type answer struct {
	done func(error)
	// repeats takes the same outcome as done.
	repeats []func(error)
	err     error
	known   bool
	// packetID is set at QoS 2.
	packetID uint16
}

// waitingWith returns the unanswered publish of QoS 2 that has a packet id, provided that some publish waits for room.
func (d *Device) waitingWith(packetID uint16) *answer {
	if packetID != 0 && d.sender != nil && d.sender.Waiting() {
		if i := slices.IndexFunc(d.answers, func(a *answer) bool { return a.packetID == packetID && !a.known }); i >= 0 {
			return d.answers[i]
		}
	}
	return nil
}

// inOrder returns a function that calls done once the earlier publishes have been answered.
func (d *Device) inOrder(packetID uint16, done func(error)) func(error) {
	a := &answer{done: done, packetID: packetID}
	d.answers = append(d.answers, a)
	return func(err error) {
		if a.err, a.known = err, true; d.resendsRefused && d.refusal == nil {
			d.refusal = err
		}
		for _, repeat := range a.repeats {
			repeat(err)
		}
		for len(d.answers) > 0 && d.answers[0].known {
			first := container.PopFront(&d.answers)
			first.done(first.err)
		}
	}
}

var errSuperseded = model.Refuse(model.Refused, "the client resumed its session while a publish of QoS 2 was still waiting for room, and has to send that publish again")

// acceptOnce is Sender.accept for QoS 2. A publish that waits for room can outlast its connection. If the
// client is back by then, only its resend is accepted, since the client may release the packet id at any time.
func (p *Sender) acceptOnce(pending *send, plan *route.Plan) {
	switch conn := p.session.conn.Device; {
	case conn.Superseded():
		pending.done(errSuperseded)
	case !conn.DropRepeat(pending.packetID, pending.message, pending.done):
		conn.AcceptOnce(pending.packetID, func() { p.producer.Accept(plan, nil, pending.done) })
	}
}

// Release handles a PUBREL, and calls done once the client may use the packet id again.
func (d *Device) Release(packetID uint16, done func(found bool)) { d.conn.Release(packetID, done) }

// Acknowledge, Received and Completed handle a PUBACK, a PUBREC and a PUBCOMP. Each reports whether a delivery
// that awaits such a packet has the id. A message that has failed is discarded, and counted as rejected.

func (d *Device) Acknowledge(packetID uint16, failed bool) bool {
	return d.conn.Acknowledge(packetID, failed)
}
func (d *Device) Received(packetID uint16, failed bool) bool {
	return d.conn.Received(packetID, failed)
}
func (d *Device) Completed(packetID uint16) bool { return d.conn.Completed(packetID) }

// Skip discards a delivery that has turned out too large for the client, and was not written. The id is zero at QoS 0.
func (d *Device) Skip(packetID uint16) { d.conn.Skip(packetID) }

// Subscribe adds filters, or replaces the options of those that exist. It calls done with a result for each
// once they are stored, unless the connection ends first. No message of a new filter is delivered before that.
func (d *Device) Subscribe(filters []model.DeviceFilter, done func(results []error)) {
	d.conn.Subscribe(filters, done)
}

// Unsubscribe removes filters. It calls done once that is stored, unless the connection ends first.
func (d *Device) Unsubscribe(filters []model.DeviceFilter, done func(found []bool)) {
	d.conn.Unsubscribe(filters, done)
}

// SetExpiry changes how long the session outlives the connection. It refuses to make a session last that was not to.
func (d *Device) SetExpiry(expiry time.Duration) error { return d.conn.SetExpiry(expiry) }

// Disconnect precedes Session.Close for a client that has said goodbye. Any other end publishes the will.
func (d *Device) Disconnect(keepWill bool) {
	if !keepWill {
		d.conn.CancelWill()
	}
}
