package transport_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/node"
	openwirefront "github.com/keelmq/keelmq/internal/protocol/openwire"
	stompfront "github.com/keelmq/keelmq/internal/protocol/stomp"
	"github.com/keelmq/keelmq/internal/transport"
)

// The targets in this file give all that one client sends to a new broker in memory.

func FuzzOpenWireSession(f *testing.F) {
	const id = "c"
	session, tx := openwire.SessionID{ConnectionID: id, Value: 1}, openwire.TransactionID{ConnectionID: id, Value: 1}
	producer, consumer := openwire.ProducerID{ConnectionID: id, SessionID: 1, Value: 1}, openwire.ConsumerID{ConnectionID: id, SessionID: 1, Value: 1}
	xa := openwire.TransactionID{XA: true, FormatID: 1, GlobalTransactionID: "g", BranchQualifier: "b"}
	queue, topic := openwire.Destination{Kind: openwire.Queue, Name: "q"}, openwire.Destination{Kind: openwire.Topic, Name: "t"}
	temporary := openwire.Destination{Kind: openwire.TempQueue, Name: id + ":1"}
	sent := openwire.MessageID{ProducerID: producer, ProducerSequenceID: 1}
	send := func(to openwire.Destination, persistent bool, tx openwire.TransactionID, properties primitive.Map) *openwire.Message {
		encoded, err := primitive.AppendMap(nil, properties)
		if err != nil {
			f.Fatal(err)
		}
		return &openwire.Message{
			BodyType: openwire.BodyMap, Content: encoded, Properties: encoded, ProducerID: producer, MessageID: sent,
			Destination: to, ReplyTo: temporary, GroupID: "g", Persistent: persistent, TransactionID: tx,
		}
	}
	ack := func(kind openwire.AckType, tx openwire.TransactionID) *openwire.MessageAck {
		return &openwire.MessageAck{ConsumerID: consumer, AckType: kind, FirstMessageID: sent, LastMessageID: sent, MessageCount: 1, TransactionID: tx}
	}
	subscribe := func(to openwire.Destination) *openwire.ConsumerInfo {
		return &openwire.ConsumerInfo{ConsumerID: consumer, Destination: to, PrefetchSize: 5}
	}
	var none openwire.TransactionID
	text := primitive.String
	for _, commands := range [][]openwire.Command{
		{subscribe(queue), send(queue, false, none, nil), ack(openwire.AckPoison, none), &openwire.RemoveInfo{ObjectID: consumer}},
		{&openwire.ConsumerInfo{ConsumerID: consumer, Destination: topic, SubscriptionName: "s", Selector: "n > 1"}, send(topic, true, none, primitive.Map{"n": primitive.Int(2)}),
			&openwire.MessagePull{ConsumerID: consumer, Timeout: -1}, &openwire.RemoveInfo{ObjectID: session}, &openwire.RemoveSubscriptionInfo{ClientID: id, SubscriptionName: "s"}},
		{&openwire.DestinationInfo{Destination: temporary}, subscribe(temporary), &openwire.TransactionInfo{TransactionID: tx}, send(temporary, true, tx, nil),
			ack(openwire.AckStandard, tx), &openwire.TransactionInfo{TransactionID: tx, Operation: openwire.TxCommitOnePhase}, &openwire.DestinationInfo{Destination: temporary, Operation: openwire.DestinationRemove}},
		{&openwire.TransactionInfo{TransactionID: xa}, send(queue, true, xa, primitive.Map{"_AMQ_DUPL_ID": text("k")}), &openwire.TransactionInfo{TransactionID: xa, Operation: openwire.TxPrepare},
			&openwire.TransactionInfo{Operation: openwire.TxRecover}, &openwire.TransactionInfo{TransactionID: xa, Operation: openwire.TxCommitTwoPhase}},
		{send(queue, true, none, primitive.Map{"AMQ_SCHEDULED_CRON": text("* * * * *"), "AMQ_SCHEDULED_REPEAT": primitive.Int(1), "AMQ_SCHEDULED_PERIOD": primitive.Long(1)}),
			&openwire.ConsumerInfo{ConsumerID: consumer, Destination: queue, Browser: true}, &openwire.ConsumerControl{ConsumerID: consumer, Prefetch: 1}},
		{subscribe(openwire.Destination{Kind: openwire.Topic, Name: "ActiveMQ.Advisory.>"}), send(openwire.Destination{Kind: openwire.Queue, Name: "q,topic://VirtualTopic.t"}, true, none, nil),
			&openwire.KeepAliveInfo{}, &openwire.RemoveInfo{ObjectID: openwire.ConnectionID(id)}, &openwire.ShutdownInfo{}},
	} {
		f.Add(uint8(openwire.MaxVersion-1), openWireScript(f, slices.Concat([]openwire.Command{
			&openwire.ConnectionInfo{ConnectionID: id, ClientID: id, FailoverReconnect: len(commands) > 6},
			&openwire.SessionInfo{SessionID: session}, &openwire.ProducerInfo{ProducerID: producer, WindowSize: 1},
		}, commands)...))
	}
	f.Fuzz(func(t *testing.T, version uint8, frames []byte) {
		b := newMemoryBroker(t)
		b.openWire(int32(version%openwire.MaxVersion)+1, frames, "")
		b.wantUnharmed()
	})
}

func FuzzSTOMPSession(f *testing.F) {
	for _, frames := range []string{
		"SUBSCRIBE\nid:s\ndestination:/queue/q\nack:client\n\n|SEND\ndestination:/queue/q\nreply-to:/temp-queue/r\npriority:9\nreceipt:1\n\nhi|ACK\nid:2\n\n|NACK\nid:2\n\n|UNSUBSCRIBE\nid:s\n\n|",
		"BEGIN\ntransaction:t\n\n|SEND\ndestination:/queue/q,/topic/t\npersistent:true\ntransaction:t\ncontent-length:1\n\nx|COMMIT\ntransaction:t\nreceipt:1\n\n|ABORT\ntransaction:t\n\n|DISCONNECT\nreceipt:2\n\n|",
		"SUBSCRIBE\nid:s\ndestination:/topic/t\nactivemq.subscriptionName:d\nselector:n > 1\nreceipt:1\n\n|SEND\ndestination:/topic/t\nn:2\nexpires:1\nJMSXGroupSeq:1\n\n|UNSUBSCRIBE\nid:s\n\n|UNSUBSCRIBE\nactivemq.subscriptionName:d\n\n|",
		"SEND\ndestination:q\ntransformation:jms-map-json\n\n{\"map\":{\"entry\":{\"string\":\"k\",\"int\":1}}}|SUBSCRIBE\nid:s\ndestination:queue://q\nbrowser:true\ntransformation:jms-map-xml\n\n|",
		"SUBSCRIBE\nid:s\ndestination:/temp-topic/r\nactivemq.prefetchSize:1\n\n|SEND\ndestination:/temp-topic/r\nAMQ_SCHEDULED_DELAY:1\namq-msg-type:bytes\n\n|SEND\ndestination:/topic/ActiveMQ.Scheduler.Management\nAMQ_SCHEDULER_ACTION:BROWSE\nreply-to:/queue/q\n\n|",
	} {
		script := strings.ReplaceAll("CONNECT\naccept-version:1.2\nclient-id:c\nheart-beat:0,0\n\n|"+frames, "|", "\x00")
		f.Add(false, []byte(script))
		// A masked binary message, whose mask of zeros leaves it as it is, a ping and a close.
		const upgrade = "GET / HTTP/1.1\r\nHost: h\r\nOrigin: http://localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" +
			"Sec-WebSocket-Protocol: v12.stomp\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
		message := binary.BigEndian.AppendUint16([]byte(upgrade+"\x82\xfe"), uint16(len(script)))
		f.Add(true, append(message, "\x00\x00\x00\x00"+script+"\x89\x80\x00\x00\x00\x00\x88\x80\x00\x00\x00\x00"...))
	}
	f.Fuzz(func(t *testing.T, webSocket bool, input []byte) {
		b := newMemoryBroker(t)
		if !webSocket {
			b.stomp(input, "")
		} else if out := b.serve(transport.WebSocketHandler([]string{"https://*.example"}, stompfront.OverWebSocket()), input, ""); len(out) > 0 && !bytes.HasPrefix(out, []byte("HTTP/1.1 ")) {
			t.Fatalf("the answer %.100q is not HTTP", out)
		}
		b.wantUnharmed()
	})
}

// openWireScript encodes commands loosely and without a cache, where a changed byte changes one field.
func openWireScript(t testing.TB, commands ...openwire.Command) (frames []byte) {
	e := openwire.NewEncoder(openwire.Format{Version: openwire.MaxVersion})
	for i, cmd := range commands {
		cmd.Head().CommandID, cmd.Head().ResponseRequired = int32(i), i%2 == 0
		var err error
		if frames, err = e.Append(frames, cmd); err != nil {
			t.Fatal(err)
		}
	}
	return frames
}

type memoryBroker struct {
	*transport.Shared
	t *testing.T
}

func newMemoryBroker(t *testing.T) memoryBroker {
	const memoryBytes = 16 << 20
	logger := slog.New(slog.DiscardHandler)
	cfg := activemq.DefaultConfig(memoryBytes)
	cfg.MaxFrameBytes = 256 << 10
	n, err := node.Open(node.Config{FS: vfs.NewMem(), Dir: "data", MemoryBytes: memoryBytes, Broker: cfg, Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Errorf("the broker failed: %v", err)
		}
	})
	return memoryBroker{&transport.Shared{Node: n, Logger: logger, MaxConnections: 1, MaxFrameBytes: cfg.MaxFrameBytes, MemoryBytes: memoryBytes}, t}
}

// wantUnharmed has a client of each protocol read every queue and a message of its own. Then nothing of any client may be left.
func (b memoryBroker) wantUnharmed() {
	mark := rand.Text()
	id, own := openwire.ConnectionID(mark[1:]), openwire.Destination{Kind: openwire.Queue, Name: mark[1:]}
	producer := openwire.ProducerID{ConnectionID: id, SessionID: -1, Value: 1}
	b.openWire(openwire.MaxVersion, openWireScript(b.t,
		&openwire.ConnectionInfo{ConnectionID: id, ClientID: string(id)},
		&openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID(producer), Destination: openwire.Destination{Kind: openwire.Queue, Name: ">"}, PrefetchSize: 20},
		&openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{ConnectionID: id, SessionID: -1, Value: 2}, Destination: own, PrefetchSize: 1},
		&openwire.ProducerInfo{ProducerID: producer},
		&openwire.Message{
			BodyType: openwire.BodyBytes, Content: []byte(mark), Destination: own, Persistent: true,
			ProducerID: producer, MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: 1},
		},
	), mark)
	b.stomp([]byte("CONNECT\naccept-version:1.2\n\n\x00"+
		"SUBSCRIBE\nid:1\ndestination:/queue/>\nack:client\nactivemq.prefetchSize:20\ntransformation:jms-map-json\n\n\x00"+
		"SUBSCRIBE\nid:2\ndestination:/queue/"+own.Name+"\n\n\x00"), mark)

	term, err := b.Node.Lead(b.t.Context())
	if err != nil {
		b.t.Fatal(err)
	}
	var left broker.Totals
	if term.Call(func(c *broker.Broker) { left = c.Totals() }); left.Consumers != 0 || left.Producers != 0 || left.BlockedBytes != 0 {
		b.t.Fatalf("with every client gone, the broker has %+v", left)
	}
}

func (b memoryBroker) openWire(version int32, frames []byte, awaited string) {
	offer, err := openwire.AppendOffer(nil, openwire.Offer{Version: version})
	d := openwire.NewDecoder(bytes.NewReader(b.serve(openwirefront.Handle, append(offer, frames...), awaited)), 0)
	if err == nil {
		_, err = d.ReadOffer()
	}
	for d.SetFormat(openwire.Format{Version: version}); err == nil; {
		_, err = d.Decode()
	}
	if !errors.Is(err, io.EOF) {
		b.t.Fatalf("an OpenWire client cannot read what it is sent: %v", err)
	}
}

func (b memoryBroker) stomp(input []byte, awaited string) {
	out := b.serve(stompfront.Handle, input, awaited)
	if bytes.HasPrefix(out, []byte("HTTP/1.1 ")) { // for a browser on the wrong port
		return
	}
	for d := stomp.NewDecoder(bytes.NewReader(out), len(out)); ; {
		// Escapes can make a header longer than the broker itself would take.
		if f, err := d.Decode(); errors.Is(err, io.EOF) || errors.Is(err, stomp.ErrTooLarge) {
			return
		} else if err != nil || !slices.Contains([]string{"CONNECTED", "RECEIPT", "MESSAGE", "ERROR"}, f.Command) {
			b.t.Fatalf("a STOMP client is sent %+v (%v)", f, err)
		}
	}
}

// serve returns what the broker writes to a client that sends input, and hangs up once it has been sent awaited.
func (b memoryBroker) serve(handle transport.Handler, input []byte, awaited string) []byte {
	s := &scriptedSocket{input: bytes.NewReader(input), awaited: []byte(awaited), done: make(chan struct{})}
	s.hangUp = sync.OnceFunc(func() { close(s.done) })
	if awaited == "" {
		s.hangUp()
	}
	defer time.AfterFunc(time.Minute, s.hangUp).Stop()
	handle(b.t.Context(), b.Shared, s)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !bytes.Contains(s.output, s.awaited) {
		b.t.Fatalf("a later client did not get its message, but %.2000q", s.output)
	}
	return s.output
}

type scriptedSocket struct {
	input   io.Reader
	awaited []byte
	done    chan struct{}
	hangUp  func()

	mu     sync.Mutex
	output []byte
}

func (s *scriptedSocket) Read(p []byte) (int, error) {
	n, err := s.input.Read(p)
	if err != nil {
		<-s.done
	}
	return n, err
}

func (s *scriptedSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.output = append(s.output, p...); bytes.Contains(s.output[max(0, len(s.output)-len(p)-len(s.awaited)):], s.awaited) {
		s.hangUp()
	}
	return len(p), nil
}

func (s *scriptedSocket) Close() error                   { s.hangUp(); return nil }
func (*scriptedSocket) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*scriptedSocket) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*scriptedSocket) SetDeadline(time.Time) error      { return nil }
func (*scriptedSocket) SetReadDeadline(time.Time) error  { return nil }
func (*scriptedSocket) SetWriteDeadline(time.Time) error { return nil }
