//go:build linux

package limits

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

var (
	subject = wiretest.Queue("subject")
	// javaAdvisories is what every connection of Java's client subscribes to.
	javaAdvisories = topic("ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic")
)

func topic(name string) openwire.Destination {
	return openwire.Destination{Kind: openwire.Topic, Name: name}
}

func subjectNumber(i int) openwire.Destination { return wiretest.Queue("subject." + strconv.Itoa(i)) }

func (r *rig) dial() *wiretest.Peer {
	p := must(wiretest.Dial(r.Addr))
	r.tb.Cleanup(func() { p.Close() })
	return p
}

// fill sends copies of one message.
func (r *rig) fill(to openwire.Destination, count, bytes int, persistent bool) {
	r.stream(count, bytes, func(_ int, m *openwire.Message) { m.Destination, m.Persistent = to, persistent })
}

// stream sends persistent messages as fast as the broker reads, and waits only for the last confirmation. edit gives each its destination.
func (r *rig) stream(count, bytes int, edit func(i int, m *openwire.Message)) {
	p := r.dial()
	producer, body := must(p.NewProducer()), make([]byte, bytes)
	for i := range count {
		m := producer.Message(subject, body)
		if edit(i, m); i < count-1 {
			check(p.Post(m))
		} else {
			check(p.Call(m))
		}
	}
	wantNothingPending(p)
}

// wantNothingPending reveals the refusal of a command that was only posted.
func wantNothingPending(p *wiretest.Peer) {
	if p.Pending() > 0 {
		d, err := p.Receive()
		check(err)
		panic(fmt.Errorf("an unexpected delivery from %v", d.Destination))
	}
}

func property(name, value string) []byte {
	return must(primitive.AppendMap(nil, primitive.Map{name: primitive.String(value)}))
}

// consumerID numbers the consumers that a load opens itself. Peer.Subscribe counts from the other side of zero.
func consumerID(p *wiretest.Peer, i int) openwire.ConsumerID {
	return openwire.ConsumerID{ConnectionID: p.ID, SessionID: -1, Value: int64(-1 - i)}
}

// subscribeMany opens consumers without waiting for each.
func subscribeMany(p *wiretest.Peer, count int, describe func(i int) openwire.ConsumerInfo) {
	for i := range count {
		info := describe(i)
		if info.ConsumerID = consumerID(p, i); i%1000 < 999 && i < count-1 {
			check(p.Post(&info))
		} else {
			check(p.Call(&info))
		}
	}
}

// disconnect closes a connection in order, and so waits until the broker has removed its consumers.
func disconnect(p *wiretest.Peer) {
	check(p.Call(&openwire.RemoveInfo{ObjectID: p.ID}))
	p.Close()
}

func drain(p *wiretest.Peer, count int) {
	for range count - 1 {
		check(p.Post(wiretest.Ack(must(p.Receive()), openwire.AckStandard)))
	}
	check(p.Call(wiretest.Ack(must(p.Receive()), openwire.AckStandard)))
}

// hoardOverSTOMP takes messages from a queue, acknowledges none, and returns how many the broker gave it.
// Their bodies must have no NUL byte.
func (r *rig) hoardOverSTOMP(queue openwire.Destination) (held int) {
	socket := must(net.Dial("tcp", r.stompAddr))
	r.tb.Cleanup(func() { socket.Close() })
	in := bufio.NewReaderSize(socket, 64<<10)
	write := func(frames string) {
		check(socket.SetDeadline(time.Now().Add(wiretest.Patience)))
		must(io.WriteString(socket, frames))
	}
	write("CONNECT\naccept-version:1.2\n\n\x00" +
		"SUBSCRIBE\nid:1\ndestination:/queue/" + queue.Name + "\nack:client-individual\nactivemq.prefetchSize:2000000000\n\n\x00")
	// The first message may take a while, if the store is still busy with the backlog.
	must(in.ReadString(0))
	if first := must(in.ReadString(0)); !strings.Contains(first, "MESSAGE\n") {
		panic(fmt.Errorf("the broker sent %q", first))
	}
	held = 1
	// Many round trips that bring nothing show that the broker has nothing more to give.
	for quiet := 0; quiet < 200; quiet++ {
		write("BEGIN\ntransaction:t\n\n\x00ABORT\ntransaction:t\nreceipt:r\n\n\x00")
		for command := ""; command != "RECEIPT"; {
			frame := must(in.ReadString(0))
			switch command, _, _ = strings.Cut(strings.TrimLeft(frame, "\n"), "\n"); command {
			case "MESSAGE":
				held, quiet = held+1, 0
			case "ERROR":
				panic(fmt.Errorf("the broker sent %q", frame))
			}
		}
		if quiet > 0 {
			time.Sleep(time.Millisecond)
		}
	}
	return held
}

// stopSendersMidFrame opens connections that each send most of a frame of 60 KiB. Another client must still be served.
func (r *rig) stopSendersMidFrame(senders int) {
	const frameBytes = 60 << 10
	start := append(binary.BigEndian.AppendUint32(nil, frameBytes), make([]byte, frameBytes-1)...)
	peers := make([]*wiretest.Peer, senders)
	for i := range peers {
		peers[i] = r.dial()
	}
	for _, p := range peers {
		must(p.Write(start))
	}
	r.fill(subject, 100, 1024, true)
}

// stopFullPoolMidFrame fills the pool with idle STOMP connections, which then all send a part of a frame.
// The pool must stay near its size, a client that came earlier must still be served, and the line of stalled connections must move.
func (r *rig) stopFullPoolMidFrame() {
	p := r.dial()
	producer := must(p.NewProducer())
	must(p.Subscribe(subject, 1))
	exchange := func() {
		check(p.Call(producer.Message(subject, nil)))
		drain(p, 1)
	}
	exchange()
	var sockets []net.Conn
	began := time.Now()
	for {
		socket := must(net.DialTimeout("tcp", r.stompAddr, wiretest.Patience))
		r.tb.Cleanup(func() { socket.Close() })
		check(socket.SetDeadline(time.Now().Add(5 * wiretest.Patience)))
		must(io.WriteString(socket, "CONNECT\naccept-version:1.2\n\n\x00"))
		if answer := must(bufio.NewReaderSize(socket, 256).ReadString(0)); strings.Contains(answer, "no memory") {
			break
		}
		sockets = append(sockets, socket)
	}
	start := "SEND\ndestination:/queue/other\n\n" + strings.Repeat("x", 7000)
	for _, socket := range sockets {
		must(io.WriteString(socket, start))
	}
	r.report(float64(len(sockets)), "connections")
	used, limit := must(r.metric(`keelmq_memory_share_used_bytes{share="clients"}`)), must(r.metric(`keelmq_memory_share_max_bytes{share="clients"}`))
	if r.report(used/limit, "of-the-pool"); used > 1.05*limit {
		r.tb.Errorf("the pool holds %.0f bytes of %.0f", used, limit)
	}
	r.report(time.Since(began).Seconds(), "fill-s")
	began = time.Now()
	exchange()
	r.report(time.Since(began).Seconds(), "exchange-s")
	middle := sockets[len(sockets)/2]
	check(middle.SetDeadline(time.Now().Add(wiretest.Patience)))
	if _, err := io.Copy(io.Discard, middle); errors.Is(err, os.ErrDeadlineExceeded) {
		r.tb.Error("a stalled connection was not closed")
	}
	r.report(time.Since(began).Seconds(), "closed-s")
}
