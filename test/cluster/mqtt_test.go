//go:build interop && linux

package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/keelmq/keelmq"
)

// mqttPublishers is how many clients publish at each QoS. Several make a subscriber hold several packet ids at once.
const mqttPublishers = 3

func mqttPlace(qos byte) string { return fmt.Sprint("qos", qos) }

// startMQTT adds publishers and a subscriber for each of QoS 1 and 2. A publisher never gives up, so all that it sends counts as confirmed.
//
// At QoS 2 no delivery counts as flagged, so the checker allows no repeat. At QoS 1 a repeat must have DUP set, unless its publisher sent it twice.
func (w *workload) startMQTT() {
	for qos := byte(1); qos <= 2; qos++ {
		name := mqttPlace(qos)
		var resent sync.Map
		w.keep(name, &place{consumed: true})
		subscriber := w.cluster.newMQTTClient("reader-" + name)
		must(w.t, subscriber.connect())
		subscriber.subscribe(name+"/#", qos)
		w.running.Go(func() {
			_ = subscriber.receive(func(m *packets.PublishPacket) bool { // it ends with the test
				_, twice := resent.Load(string(m.Payload))
				w.noteDelivery(name, string(m.Payload), qos == 1 && (m.Dup || twice))
				return true
			})
		})
		for i := range mqttPublishers {
			producer, id := fmt.Sprintf("%s-%d", name, i), uint16(0)
			publisher := w.cluster.newMQTTClient(producer)
			must(w.t, publisher.connect())
			w.expect(producer, name)
			w.goLoop(producer, 4*sendPause, func(part func(int) *keelmq.Message) error {
				// An id comes round again at once, so a message is lost if the broker forgets a PUBREL that it has confirmed.
				id = id%2 + 1
				body := part(0).Text()
				m := newPublish(name+"/"+producer, body, qos, id)
				m.Retain = true
				return publisher.publish(m, func() { resent.Store(body, true) })
			})
		}
	}
}

// finishMQTT follows the end of the producers.
func (w *workload) finishMQTT() {
	publisher := w.cluster.newMQTTClient("finisher")
	must(w.t, publisher.connect())
	defer publisher.hangUp()
	for qos := byte(1); qos <= 2; qos++ {
		name := mqttPlace(qos)
		must(w.t, publisher.publish(newPublish(name, endMark, qos, 1), func() {}))
		w.await(func() string { return unless(w.ends[name] > 0, "%s has not been consumed to the end", name) })
	}
}

// judgeRetained requires the leader to have each MQTT publisher's last message as its topic's retained one.
func (w *workload) judgeRetained() {
	for qos := byte(1); qos <= 2; qos++ {
		var want []string
		w.locked(func() {
			for i := range mqttPublishers {
				producer := fmt.Sprintf("%s-%d", mqttPlace(qos), i)
				want = append(want, label{producer, len(w.outcomes[producer]) - 1, 0}.String()+padding)
			}
		})
		if got := w.cluster.retained(mqttPlace(qos) + "/+"); !slices.Equal(got, want) {
			w.t.Errorf("the retained messages are %.20q, want %.20q", got, want)
		}
	}
}

// connectMQTT is for the test's own goroutine. The client gives up after patience.
func (c *cluster) connectMQTT(id string, edit func(*packets.ConnectPacket)) *mqttClient {
	client := c.newMQTTClient(id)
	ctx, cancel := context.WithTimeout(client.ctx, patience)
	c.t.Cleanup(func() {
		cancel()
		client.hangUp()
	})
	if client.ctx = ctx; edit != nil {
		edit(client.hello)
	}
	must(c.t, client.connect())
	return client
}

// bodiesUntil returns the messages that come before the one with the body last.
func (c *mqttClient) bodiesUntil(last string) (bodies []string) {
	must(c.t, c.receive(func(m *packets.PublishPacket) bool {
		if string(m.Payload) == last {
			return false
		}
		bodies = append(bodies, string(m.Payload))
		return true
	}))
	return bodies
}

// retained returns what a new subscription gets before a live message.
func (c *cluster) retained(filter string) []string {
	client := c.connectMQTT("", func(p *packets.ConnectPacket) { p.CleanSession = true })
	defer client.hangUp()
	client.subscribe("marker", 0)
	client.subscribe(filter, 0)
	client.send(newPublish("marker", endMark, 0, 0))
	return client.bodiesUntil(endMark)
}

func TestMQTTStateSurvivesTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, tool("keelmq"), 3)
	will := func(body string, keepAliveSeconds uint16) func(*packets.ConnectPacket) {
		return func(p *packets.ConnectPacket) {
			p.WillFlag, p.WillTopic, p.WillMessage, p.WillQos, p.WillRetain, p.Keepalive = true, "news/"+body, []byte(body), 2, true, keepAliveSeconds
		}
	}
	watcher := c.connectMQTT("watcher", nil)
	watcher.subscribe("news/#", 2)
	watcher.hangUp()
	publisher := c.connectMQTT("publisher", nil)
	for _, m := range [][2]string{{"state/a", "old"}, {"state/a", "new"}, {"state/b", "cleared"}, {"state/b", ""}} {
		p := newPublish(m[0], m[1], 1, 1)
		p.Retain = true
		must(t, publisher.publish(p, func() {}))
	}
	// The leader dies between this message's PUBREC and its PUBREL.
	halfway := newPublish("news/once", "once", 2, 7)
	_, err := exchange[*packets.PubrecPacket](publisher, halfway, func() {})
	must(t, err)
	returning := c.connectMQTT("returning", will("returned", 20))
	leader := c.awaitHealth()
	gone := c.connectMQTT("gone", will("gone", 4))
	leader.kill()
	gone.hangUp()

	must(t, returning.connect())
	must(t, publisher.connect())
	halfway.Dup = true
	must(t, publisher.publish(halfway, func() {}))
	must(t, watcher.connect())
	if got := watcher.bodiesUntil("gone"); !slices.Equal(got, []string{"once"}) {
		t.Errorf("before the will of the client that stayed away, the stored session got %q", got)
	}
	// The will of the client that came back is still in force, and the other is not published again.
	returning.hangUp()
	if got := watcher.bodiesUntil("returned"); len(got) > 0 {
		t.Errorf("before the second will, the session got %q", got)
	}
	leader.start()
	c.awaitHealth()
	leader.lead()
	if got := c.retained("+/+"); !slices.Equal(got, []string{"gone", "returned", "new"}) {
		t.Errorf("on the node that died, the retained messages are %q", got)
	}
}
