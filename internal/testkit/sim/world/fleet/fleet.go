// Package fleet is the MQTT clients of the simulation. Each has a persistent session, publishes at QoS 1 and 2,
// gets what all of them publish, and shares one subscription with the others. It is for tests only.
package fleet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
)

// World is the simulation as the fleet sees it.
type World interface {
	// After runs f later. Calls for the same time keep their order.
	After(d time.Duration, f func())
	Now() time.Duration
	// Leader returns any term that takes clients, or nil.
	Leader() Term
	// Fail ends the run. The kind is one of the simulation's kinds of violation.
	Fail(kind, text string)
	Trace(text string)
}

// Term is one leader's broker.
type Term interface {
	// Call runs f in a locked call soon, unless the term ends first.
	Call(f func(*broker.Broker))
	Over() bool
}

// Fleet is some devices, and the record of what they were promised.
type Fleet struct {
	world   World
	random  *rand.Rand
	latency time.Duration
	devices []*device
	// messages is in the order in which they were first sent. A payload is an index.
	messages []*message
	sockets  int
	// finishing ends the publishing. leaving is set once every promise has been kept, and has the devices end their sessions.
	finishing, leaving bool
	// Tally counts what has happened, to show that the seeds reach it.
	Tally map[string]int
}

// message is one publish, or one will.
type message struct {
	number    int
	from      *device
	topic     string
	qos       model.QoS
	confirmed bool
	// receipts counts how often each application has had the message. A shared subscription counts as one.
	receipts map[string]int
}

const (
	broadcast = "fleet/all"
	wills     = "fleet/wills"
	jobs      = "jobs"
	group     = "$share/workers/" + jobs
)

// Start adds the devices to a world whose network takes up to latency.
func Start(w World, random *rand.Rand, latency time.Duration) *Fleet {
	f := &Fleet{world: w, random: random, latency: latency, Tally: map[string]int{}}
	for i := range 2 + random.IntN(2) {
		d := &device{fleet: f, name: fmt.Sprint("device-", i), held: map[uint16]bool{}, idAt: map[model.Position]uint16{}, latest: map[*device]int{}}
		f.devices = append(f.devices, d)
		w.After(0, d.act)
	}
	return f
}

// Unfinished ends the publishing, and says what the fleet still waits for. It returns "" once all has been delivered and the sessions are gone.
func (f *Fleet) Unfinished() string {
	f.finishing = true
	if !f.leaving {
		if waiting := f.owed(); waiting != "" {
			return waiting
		}
		f.leaving = true
	}
	if i := slices.IndexFunc(f.devices, func(d *device) bool { return !d.left }); i >= 0 {
		return f.devices[i].name + " cannot end its session"
	}
	return ""
}

func (f *Fleet) owed() string {
	for _, d := range f.devices {
		if len(d.sending)+len(d.held) > 0 {
			return fmt.Sprintf("%s has %d publishes unfinished, and holds %d packet ids", d.name, len(d.sending), len(d.held))
		}
	}
	for _, m := range f.messages {
		for _, d := range f.devices {
			if to := d.application(m); m.confirmed && m.receipts[to] == 0 {
				return fmt.Sprintf("message %d was confirmed to %s, and has not reached %s", m.number, m.from.name, to)
			}
		}
	}
	return ""
}

func (f *Fleet) newMessage(from *device, topic string, qos model.QoS) *message {
	m := &message{number: len(f.messages), from: from, topic: topic, qos: qos, receipts: map[string]int{}}
	f.messages = append(f.messages, m)
	return m
}

func (m *message) forBroker(connection string) *model.Message {
	to, _ := model.MQTTTopic(m.topic) // the topics are constants
	return &model.Message{Content: fmt.Append(nil, m.number), Header: model.Header{
		ID:          model.MessageID{Producer: model.Handle{Connection: connection, Session: -1, Value: 1}, Sequence: int64(m.number)},
		Destination: to, Body: model.BytesBody, Persistent: true, Properties: model.PublishProperties(m.qos),
	}}
}

func (f *Fleet) fail(kind, format string, args ...any) {
	f.world.Fail(kind, fmt.Sprintf(format, args...))
}

func (f *Fleet) oneIn(n int) bool { return f.random.IntN(n) == 0 }

func (f *Fleet) upTo(d time.Duration) time.Duration {
	return time.Duration(f.random.Int64N(int64(d) + 1))
}
