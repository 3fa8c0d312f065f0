package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	mosquitto      = "Mosquitto"
	mqttPublishers = 100
	// qos0Window is how far a publisher of QoS 0 may run ahead of the subscriber. Without a limit, a broker would drop messages.
	qos0Window = 10
)

type mqttWorkload struct {
	workload string
	qos      byte
	// inFlight is how many of a publisher's messages may await their confirmation. Paho for Python allows 20.
	inFlight uint64
	rate     target
}

var mqttTargets = []mqttWorkload{
	{"QoS 1, waiting for each", 1, 1, atLeast(1)}, {"QoS 1, 20 in flight", 1, 20, atLeast(1)}, {"QoS 0", 0, 0, atLeast(0.8)},
}

func (s *session) mqtt(ctx context.Context) error {
	version, err := output(ctx, "dpkg-query", "--show", "--showformat=${source:Upstream-Version}", "mosquitto")
	if err != nil {
		return fmt.Errorf("this section needs Debian's mosquitto: %w", err)
	}
	s.results.Software, s.results.Method = append(s.results.Software, "Mosquitto "+version), s.roundsMethod(0)
	for _, t := range mqttTargets {
		entrants := []entrant{mqttEntrant(keelMQ, s.launchKeelMQForMQTT, t), mqttEntrant(mosquitto, s.launchMosquitto, t)}
		if err := s.interleave(ctx, t.workload, 0, entrants); err != nil {
			return err
		}
	}
	return nil
}

func (p *report) mqtt(r *results) {
	p.paragraph("## MQTT against Mosquitto, with 100 publishers")
	p.paragraph("At QoS 1 the subscriber's session is persistent, so KeelMQ syncs each message before it confirms. Mosquitto syncs nothing.")
	rate := [][]string{{"Messages/s", keelMQ, mosquitto, "÷ Mosquitto", "Target"}}
	cpu := [][]string{{"CPU per message, µs", keelMQ, mosquitto, "Clients of KeelMQ", "Clients of Mosquitto"}}
	for _, t := range mqttTargets {
		rate = append(rate, append(means(r, t.workload, rateKey, keelMQ, mosquitto), t.rate.cells(r, t.workload, rateKey, keelMQ, mosquitto)...))
		cpu = append(cpu, append(means(r, t.workload, brokerCPUKey, keelMQ, mosquitto), means(r, t.workload, clientCPUKey, keelMQ, mosquitto)[1:]...))
	}
	p.table(rate)
	p.table(cpu)
}

func (s *session) launchKeelMQForMQTT(f *farm) ([]string, error) {
	addresses, err := f.freeAddresses(2)
	if err != nil {
		return nil, err
	}
	return addresses[:1], f.start(exec.Command(s.keelmq, "serve", "--data", "data", "--mqtt", addresses[0], "--http", addresses[1], "--openwire", "off", "--stomp", "off"))
}

func (s *session) launchMosquitto(f *farm) ([]string, error) {
	addresses, err := f.freeAddresses(1)
	if err != nil {
		return nil, err
	}
	launcher := exec.Command(filepath.Join(s.root, "test", "interop", "mosquitto"), "data", "0", "0")
	return addresses, f.start(launcher, "MQTT_PORT="+port(addresses[0]), "MOSQUITTO_SAVE_ON_CHANGE=false")
}

// An mqttDriver has publishers, each with a connection and a topic of its own, and one subscriber to all of those topics.
// A body starts with its publisher's number and its own, and a message that is lost, doubled, damaged or late fails the round.
type mqttDriver struct {
	mqttWorkload
	filler     []byte
	subscriber *mqttClient
	publishers []*mqttPublisher
}

type mqttPublisher struct {
	*mqttClient
	packet                    []byte
	sent, confirmed, received uint64
	// window has a value for each message of QoS 0 that is on its way.
	window chan struct{}
}

const (
	mqttHeaderBytes = 16
	// lastOfRound, in place of its own number, marks a publisher's last message of a round.
	lastOfRound = 1 << 63
)

func mqttEntrant(system string, l launch, w mqttWorkload) entrant {
	return entrant{system, func(ctx context.Context, f *farm) (driver, error) {
		addresses, err := l.listening(ctx, f)
		if err != nil {
			return nil, err
		}
		dial := func(login mqttLogin, bufferBytes int) (c *mqttClient, err error) {
			socket, err := new(net.Dialer).DialContext(ctx, "tcp", addresses[0])
			if err == nil {
				err = socket.SetDeadline(time.Now().Add(patience))
			}
			if err == nil {
				c, _, err = logInToMQTT(socket, login, bufferBytes)
			}
			return c, err
		}
		d := &mqttDriver{mqttWorkload: w, filler: make([]byte, bodyBytes-mqttHeaderBytes)}
		rand.Read(d.filler)
		if d.subscriber, err = dial(mqttLogin{clientID: "subscriber", persistent: w.qos > 0}, 64<<10); err != nil {
			return nil, err
		}
		for i := range uint64(mqttPublishers) {
			c, err := dial(mqttLogin{clientID: fmt.Sprint("publisher-", i)}, 128)
			if err != nil {
				return nil, err
			}
			body := slices.Concat(binary.BigEndian.AppendUint64(nil, i), make([]byte, 8), d.filler)
			d.publishers = append(d.publishers, &mqttPublisher{
				mqttClient: c, packet: appendPublish(nil, fmt.Sprint("bench/", i), w.qos, body), window: make(chan struct{}, qos0Window),
			})
		}
		return d, d.subscriber.subscribe("bench/+", w.qos)
	}}
}

func (d *mqttDriver) round(ctx context.Context, length time.Duration) (figures, error) {
	began := time.Now()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var publishing sync.WaitGroup
	for _, p := range d.publishers {
		publishing.Go(func() {
			if err := p.publishUntil(ctx, began.Add(length), d.mqttWorkload); err != nil {
				cancel(err)
			}
		})
	}
	count, err := d.receive(began.Add(length + patience))
	elapsed := time.Since(began)
	if err != nil {
		cancel(err)
	}
	publishing.Wait()
	return figures{messagesKey: float64(count), rateKey: float64(count) / elapsed.Seconds()}, context.Cause(ctx)
}

func (p *mqttPublisher) publishUntil(ctx context.Context, end time.Time, w mqttWorkload) error {
	err := p.SetDeadline(end.Add(patience))
	for last := false; err == nil && !last; {
		if w.qos == 0 {
			select {
			case p.window <- struct{}{}:
			case <-ctx.Done():
				return nil
			}
		}
		number := p.sent
		if last = !time.Now().Before(end); last {
			number |= lastOfRound
		}
		binary.BigEndian.PutUint64(p.packet[len(p.packet)-bodyBytes+8:], number)
		if p.sent++; w.qos > 0 { // the packet id comes before the empty properties
			binary.BigEndian.PutUint16(p.packet[len(p.packet)-bodyBytes-3:], uint16(p.sent%w.inFlight+1))
		}
		_, err = p.Write(p.packet)
		for ; err == nil && w.qos > 0 && (p.sent-p.confirmed == w.inFlight || last && p.confirmed < p.sent); p.confirmed++ {
			err = p.awaitConfirmation()
		}
	}
	return err
}

// receive returns once every publisher's last message has arrived. It acknowledges before each read that might wait.
func (d *mqttDriver) receive(deadline time.Time) (count int, err error) {
	c := d.subscriber
	// The ping keeps the subscriber alive at QoS 0, where it sends nothing else.
	out := appendPacket(nil, mqttPingReq)
	if err := c.SetDeadline(deadline); err != nil {
		return 0, err
	}
	for publishing := len(d.publishers); ; {
		if len(out) > 0 && (publishing == 0 || c.in.Buffered() < bodyBytes) {
			if _, err := c.Write(out); err != nil {
				return count, err
			}
			out = out[:0]
		}
		if publishing == 0 {
			return count, nil
		}
		first, err := c.next()
		if err != nil {
			return count, err
		}
		if first&0xf0 != mqttPublish {
			continue
		}
		last, err := d.check(first, c.body[max(len(c.body)-bodyBytes, 0):])
		if err != nil {
			return count, err
		}
		if out, count = c.appendAck(out, first), count+1; last {
			publishing--
		}
	}
}

func (d *mqttDriver) check(first byte, body []byte) (last bool, err error) {
	if first>>1&3 != d.qos || len(body) != bodyBytes || !bytes.Equal(body[mqttHeaderBytes:], d.filler) || binary.BigEndian.Uint64(body) >= mqttPublishers {
		return false, errors.New("a message is damaged, or has another QoS")
	}
	p, number := d.publishers[binary.BigEndian.Uint64(body)], binary.BigEndian.Uint64(body[8:])
	if number&^lastOfRound != p.received {
		return false, fmt.Errorf("a publisher's message %d arrived in place of its message %d", number&^lastOfRound, p.received)
	}
	if p.received++; d.qos == 0 {
		<-p.window
	}
	return number >= lastOfRound, nil
}

func (d *mqttDriver) finish(context.Context) (figures, error) {
	err := d.subscriber.Close()
	for _, p := range d.publishers {
		err = cmp.Or(err, p.Close())
	}
	return nil, err
}

func (*mqttDriver) pid() int { return os.Getpid() }
