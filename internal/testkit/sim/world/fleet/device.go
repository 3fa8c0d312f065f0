package fleet

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// device is an MQTT client that keeps its side of the session faithfully.
type device struct {
	fleet  *Fleet
	name   string
	socket *socket // nil while it has none
	// hasSession is set after the first CONNACK, subscribed after the first SUBACK, and left once the session has been ended.
	hasSession, subscribed, left bool
	// sending is the publishes that are not finished, oldest first.
	sending []*sending
	// held is the broker's packet ids of QoS 2 that have not been released.
	held map[uint16]bool
	// idAt has the packet id under which each entry of the session came.
	idAt map[model.Position]uint16
	// latest is the number of each publisher's latest message.
	latest map[*device]int
}

type sending struct {
	*message
	packetID uint16
}

const (
	thinkTime = 120 * time.Millisecond
	// maxSending is small, so that packet ids are soon used again.
	maxSending = 4
	// expiry is longer than the world sets a clock by.
	expiry = 365 * 24 * time.Hour
)

func (d *device) act() {
	f := d.fleet
	switch {
	case d.left:
		return
	case d.socket == nil:
		d.connect()
	case d.socket.term.Over(), f.oneIn(30) && !f.finishing, f.oneIn(100), f.leaving && d.socket.accepted:
		d.lose()
	case d.socket.accepted && !f.finishing && !slices.ContainsFunc(f.devices, func(other *device) bool { return !other.subscribed }):
		for n := f.random.IntN(maxSending); n > 0 && len(d.sending) < maxSending; n-- {
			d.publish()
		}
	}
	f.world.After(f.upTo(thinkTime), d.act)
}

func (d *device) lose() {
	d.fleet.world.Trace(d.name + ": is disconnected")
	d.socket.dropLater()
	d.socket = nil
}

func (d *device) connect() {
	f := d.fleet
	term := f.world.Leader()
	if term == nil {
		return
	}
	f.sockets++
	s := &socket{owner: d, term: term, id: fmt.Sprint("mqtt-", f.sockets)}
	spec := model.DeviceSpec{CleanStart: true}
	if d.socket = s; !f.leaving {
		will := f.newMessage(d, wills, model.ExactlyOnce).forBroker(s.id)
		spec = model.DeviceSpec{
			Expiry: expiry, ReceiveMaximum: 1 << f.random.IntN(6), ResendsRefused: true, Will: will, WillDelay: time.Duration(f.random.IntN(2)) * time.Second,
		}
	}
	s.send(func(b *broker.Broker) {
		if d.socket != s { // a CONNECT that is later than the next one would start the session again after its end
			s.closed = true
			return
		}
		var err error
		if s.session, err = session.Open(b, model.ConnInfo{ID: s.id, ClientID: d.name, Device: true, PassingTopics: true}, s); err == nil {
			s.device, err = s.session.OpenDevice(spec, s, func(present bool) { s.answer(func() { d.accepted(present, spec.CleanStart) }) })
		}
		if err != nil && model.CodeOf(err) != model.NeedsUpgrade {
			f.fail("stopped", "%s is refused: %v", d.name, err)
		} else if err != nil {
			s.close()
		}
	})
}

func (d *device) accepted(present, clean bool) {
	f, s := d.fleet, d.socket
	f.world.Trace(fmt.Sprintf("%s: is accepted, and its session is present: %t", d.name, present))
	switch {
	case clean:
		d.left = true
		d.lose()
		return
	case d.hasSession && !present:
		f.fail("lost", "the session of %s is gone", d.name)
	}
	d.hasSession, s.accepted = true, true
	for _, p := range d.sending {
		f.Tally["publish or release repeated"]++
		d.transmit(p)
	}
	if !d.subscribed || f.oneIn(4) {
		all, _ := model.MQTTFilter("fleet/#") // the filters are constants
		shared, _ := model.MQTTFilter(jobs)
		filters := []model.DeviceFilter{{Topic: all, QoS: model.ExactlyOnce}, {Topic: shared, Share: group, QoS: model.ExactlyOnce}}
		s.send(func(*broker.Broker) {
			s.device.Subscribe(filters, func(results []error) {
				s.answer(func() { d.subscribed = d.subscribed || results[0] == nil && results[1] == nil })
			})
		})
	}
}

func (d *device) publish() {
	f, topic := d.fleet, broadcast
	if f.oneIn(3) {
		topic = jobs
	}
	p := &sending{message: f.newMessage(d, topic, model.QoS(1+f.random.IntN(2))), packetID: 1}
	for slices.ContainsFunc(d.sending, func(other *sending) bool { return other.packetID == p.packetID }) {
		p.packetID++
	}
	d.sending = append(d.sending, p)
	d.transmit(p)
}

// transmit sends the PUBLISH, or the PUBREL once the broker has confirmed that.
func (d *device) transmit(p *sending) {
	s := d.socket
	finish := func() { d.sending = slices.DeleteFunc(d.sending, func(other *sending) bool { return other == p }) }
	if p.confirmed {
		s.send(func(*broker.Broker) { s.device.Release(p.packetID, func(bool) { s.answer(finish) }) })
		return
	}
	hear := func(err error) {
		d.fleet.world.Trace(fmt.Sprintf("%s: hears of message %d under id %d: %v", d.name, p.number, p.packetID, err))
		switch p.confirmed = err == nil; {
		case err != nil:
			d.lose() // as in MQTT 3
		case p.qos == model.ExactlyOnce:
			d.transmit(p)
		default:
			finish()
		}
	}
	s.send(func(*broker.Broker) {
		s.device.Publish(p.forBroker(s.id), p.qos, p.packetID, func(err error) { s.answer(func() { hear(err) }) })
	})
}

// application names who gets a message that this device receives.
func (d *device) application(m *message) string {
	if m.topic == jobs {
		return group
	}
	return d.name
}

func (d *device) receive(delivery *model.Delivery) {
	f, s, id := d.fleet, d.socket, delivery.MQTT.PacketID
	number, _ := strconv.Atoi(string(delivery.Message.Content)) // the fleet wrote it
	m := f.messages[number]
	f.world.Trace(fmt.Sprintf("%s: gets message %d as %+v", d.name, number, *delivery.MQTT))
	switch earlier, again := d.idAt[delivery.Position]; {
	case !s.accepted:
		f.fail("disordered", "%s gets a message before its CONNACK", d.name)
	case delivery.MQTT.QoS != m.qos:
		f.fail("invented", "message %d of QoS %d comes at QoS %d", number, m.qos, delivery.MQTT.QoS)
	case m.topic == jobs && m.qos == model.AtLeastOnce: // it returns to the group, and is then a new delivery
	case again && (earlier != id || !delivery.MQTT.Duplicate):
		f.fail("unflagged", "%s had message %d under id %d, and gets it again as %+v", d.name, number, earlier, *delivery.MQTT)
	case again:
		f.Tally[fmt.Sprint("delivery repeated at QoS ", m.qos)]++
	}
	if d.idAt[delivery.Position] = id; m.qos == model.AtLeastOnce || !d.held[id] {
		d.handle(m)
	}
	if m.qos == model.AtLeastOnce {
		s.send(func(*broker.Broker) { s.device.Acknowledge(id, false) })
	} else {
		d.held[id] = true
		s.send(func(*broker.Broker) { s.device.Received(id, false) })
	}
}

// handle is the application.
func (d *device) handle(m *message) {
	f, to := d.fleet, d.application(m)
	f.Tally[fmt.Sprintf("%s at QoS %d", m.topic, m.qos)]++
	switch m.receipts[to]++; {
	case m.receipts[to] > 1 && m.qos == model.ExactlyOnce:
		f.fail("duplicated", "%s has had message %d of QoS 2 twice", to, m.number)
	case m.receipts[to] > 1 || m.topic != broadcast:
	case m.number < d.latest[m.from]:
		f.fail("disordered", "%s gets message %d of %s after %d", to, m.number, m.from.name, d.latest[m.from])
	default:
		d.latest[m.from] = m.number
	}
}

func (d *device) released(packetID uint16) {
	s := d.socket
	if !d.held[packetID] {
		d.fleet.Tally["release repeated"]++
	}
	delete(d.held, packetID)
	s.send(func(*broker.Broker) { s.device.Completed(packetID) })
}
