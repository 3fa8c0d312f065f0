//go:build linux

package limits

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// mqttPeer is a client of MQTT 3.1.1 with a clean session.
type mqttPeer struct {
	conn net.Conn
	in   *bufio.Reader
}

func (r *rig) dialMQTT(addr string) *mqttPeer {
	conn := must(net.Dial("tcp", addr))
	r.tb.Cleanup(func() { conn.Close() })
	p := &mqttPeer{conn, bufio.NewReader(conn)}
	connect := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	connect.ProtocolName, connect.ProtocolVersion, connect.CleanSession = "MQTT", 4, true
	check(connect.Write(conn))
	check(packets.ConnErrors[p.next().(*packets.ConnackPacket).ReturnCode])
	return p
}

func (p *mqttPeer) next() packets.ControlPacket {
	check(p.conn.SetDeadline(time.Now().Add(wiretest.Patience)))
	return must(packets.ReadPacket(p.in))
}

func (p *mqttPeer) subscribe(filter string) {
	s := packets.NewControlPacket(packets.Subscribe).(*packets.SubscribePacket)
	s.MessageID, s.Topics, s.Qoss = 1, []string{filter}, []byte{0}
	check(s.Write(p.conn))
	if codes := p.next().(*packets.SubackPacket).ReturnCodes; codes[0] != 0 {
		panic(fmt.Sprintf("the subscription to %s is refused", filter))
	}
}

// deviceTopic scatters consecutive numbers over the names, as real devices do not publish in the order of theirs.
func deviceTopic(i int) string { return fmt.Sprintf("site/%d/device/%d/state", i%1000, i/1000) }

// publishToEach publishes 100 bytes at QoS 1 to the topic of each of some devices, a thousand at a time.
func (p *mqttPeer) publishToEach(from, to int, retain bool) {
	m := packets.NewControlPacket(packets.Publish).(*packets.PublishPacket)
	m.Qos, m.Retain, m.Payload = 1, retain, make([]byte, 100)
	for ; from < to; from += 1000 {
		var batch bytes.Buffer
		for i := range 1000 {
			m.MessageID, m.TopicName = uint16(i+1), deviceTopic(from+i)
			check(m.Write(&batch))
		}
		must(batch.WriteTo(p.conn))
		for range 1000 {
			_ = p.next().(*packets.PubackPacket)
		}
	}
}

func (p *mqttPeer) receive(count int, retained bool) {
	for range count {
		if m := p.next().(*packets.PublishPacket); m.Retain != retained {
			panic(fmt.Sprintf("got %v", m))
		}
	}
}

// The memory is small, so that the store's caches and buffers are about full at the smaller size already.
const devicesMemoryMiB, fewDevices, manyDevices = 128, 100_000, 1_000_000

func newDevicesRig(b *testing.B) (r *rig, addr string) {
	addr = testbroker.ReserveAddr(b)
	r = newBareRig(b, b.TempDir(), devicesMemoryMiB, "mqtt: "+addr+"\n")
	r.startHealthy(wiretest.Queue("healthy"))
	return r, addr
}

// growDevices has each of a million devices publish, and compares the memory with that after a tenth of them.
func (r *rig) growDevices(publish func(from, to int)) {
	const destinations = `keelmq_memory_clients_bytes{kind="destinations"}`
	began := time.Now()
	publish(0, fewDevices)
	few, charged := r.peakMiB(), must(r.metric(destinations))
	publish(fewDevices, manyDevices)
	r.report(manyDevices/time.Since(began).Seconds(), "msg/s")
	r.report(few, "100k-MiB")
	if r.report(r.peakMiB(), "1M-MiB"); r.peakMiB() > 1.5*few || must(r.metric(destinations)) != charged {
		r.tb.Errorf("ten times the topics took %.2f times the memory, and destinations went from %.0f to %.0f bytes", r.peakMiB()/few, charged, must(r.metric(destinations)))
	}
}

// A wildcard subscriber matches one in a thousand of the topics, and nobody reads the others.
func BenchmarkMillionTopics(b *testing.B) {
	r, addr := newDevicesRig(b)
	publisher, watcher := r.dialMQTT(addr), r.dialMQTT(addr)
	watcher.subscribe("site/7/#")
	r.growDevices(func(from, to int) {
		publisher.publishToEach(from, to, false)
		watcher.receive((to-from)/1000, false)
	})
	r.finish()
}

func BenchmarkMillionRetainedMessages(b *testing.B) {
	r, addr := newDevicesRig(b)
	publisher := r.dialMQTT(addr)
	r.growDevices(func(from, to int) { publisher.publishToEach(from, to, true) })
	r.finish()
	r.report(r.diskMiB(), "disk-MiB")

	r.Kill()
	began := time.Now()
	r.start()
	r.report(time.Since(began).Seconds(), "restart-s")
	for _, c := range []struct {
		name, filter string
		count        int
	}{{"one", deviceTopic(654_321), 1}, {"1000", "site/+/device/77/state", 1000}, {"all", "#", manyDevices}} {
		subscriber := r.dialMQTT(addr)
		began = time.Now()
		subscriber.subscribe(c.filter)
		subscriber.receive(c.count, true)
		r.report(time.Since(began).Seconds(), "replay-"+c.name+"-s")
	}
	if r.report(r.peakMiB(), "replay-MiB"); r.peakMiB() > devicesMemoryMiB {
		b.Errorf("the replays took %.0f MiB", r.peakMiB())
	}
}
