//go:build !race

package server

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/memory"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// A cost is a kind of thing that a client can create many of.
type cost struct {
	name  string
	count int
	// store, if set, runs before a restart, and leaves the messages that create needs.
	store  func(c *costClient, count int)
	create func(c *costClient, i int)
	secure bool
}

var costs = []cost{
	{name: "an OpenWire connection", count: 1000, create: func(c *costClient, _ int) { c.keep(c.dial()) }},
	{name: "an idle Java connection", count: 1000, create: func(c *costClient, _ int) {
		p := c.dial()
		_, err := p.Subscribe(topic("ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic"), 1000)
		must(c.t, err)
		c.keep(p)
	}},
	{name: "a STOMP connection", count: 1000, create: func(c *costClient, _ int) { c.dialSTOMP(c.socket(c.server.STOMPAddr()), "1.2") }},
	{name: "a STOMP connection with TLS", count: 200, secure: true, create: func(c *costClient, _ int) {
		c.dialSTOMP(tls.Client(c.socket(c.server.STOMPAddr()), c.tls), "1.2")
	}},
	{name: "an MQTT client with a subscription", count: 400, create: func(c *costClient, i int) {
		socket := c.socket(c.server.MQTTAddr())
		in, id := bufio.NewReaderSize(socket, 16), fmt.Sprintf("%04d", i)
		c.exchange(socket, in, "\x10\x10\x00\x04MQTT\x04\x00\x00\x3c\x00\x04"+id, 2, "\x20")
		c.exchange(socket, in, "\x82\x11\x00\x07\x00\x0cdevices/"+id+"\x01", 7, "\x90")
	}},
	{name: "a WebSocket", count: 1000, create: func(c *costClient, _ int) { c.dialWebSocket() }},
	{name: "a session with a producer", count: 1000, create: func(c *costClient, i int) {
		c.post(&wire.SessionInfo{SessionID: wire.SessionID{ConnectionID: c.peer.ID, Value: int64(i)}})
		c.post(&wire.ProducerInfo{ProducerID: wire.ProducerID{ConnectionID: c.peer.ID, SessionID: int64(i), Value: 1}})
	}},
	{name: "a producer that has sent", count: 1000, create: func(c *costClient, i int) {
		p := wiretest.Producer{ID: wire.ProducerID{ConnectionID: c.peer.ID, SessionID: -1, Value: int64(i + 100)}}
		c.post(&wire.ProducerInfo{ProducerID: p.ID, Destination: wiretest.Queue("orders")})
		c.post(p.Message(wiretest.Queue("orders"), nil))
	}},
	{name: "a queue with a message", count: 1000, create: func(c *costClient, i int) {
		c.post(c.producer.Message(wiretest.Queue("orders."+strconv.Itoa(i)), nil))
	}},
	{name: "a queue with a consumer", count: 1000, create: func(c *costClient, i int) {
		c.post(c.producer.Message(wiretest.Queue("orders."+strconv.Itoa(i)), nil))
		c.subscribe(i, wire.ConsumerInfo{Destination: wiretest.Queue("orders." + strconv.Itoa(i))})
	}},
	{name: "a topic with a subscriber", count: 1000, create: func(c *costClient, i int) {
		c.subscribe(i, wire.ConsumerInfo{Destination: topic("prices." + strconv.Itoa(i))})
	}},
	{name: "one of a topic's many subscribers", count: 1000, create: func(c *costClient, i int) {
		c.subscribe(i, wire.ConsumerInfo{Destination: topic("prices")})
	}},
	{name: "one of a queue's many consumers", count: 1000, create: func(c *costClient, i int) {
		c.subscribe(i, wire.ConsumerInfo{Destination: wiretest.Queue("orders")})
	}},
	{name: "a subscriber with a wildcard", count: 1000, create: func(c *costClient, i int) {
		c.subscribe(i, wire.ConsumerInfo{Destination: topic("device." + strconv.Itoa(i) + ".>")})
	}},
	{name: "a consumer with a selector", count: 1000, create: func(c *costClient, i int) {
		c.subscribe(i, wire.ConsumerInfo{Destination: wiretest.Queue("replies"), Selector: fmt.Sprintf("JMSCorrelationID = 'ID:%d'", i)})
	}},
	{name: "a consumer with a long selector", count: 100, create: func(c *costClient, i int) {
		c.subscribe(i, wire.ConsumerInfo{Destination: wiretest.Queue("replies"), Selector: strings.Repeat("a=1 OR ", 100) + "b=" + strconv.Itoa(i)})
	}},
	{name: "a wildcard consumer of 100 queues", count: 100, store: func(c *costClient, _ int) {
		for i := range 100 {
			c.post(&wire.DestinationInfo{ConnectionID: c.peer.ID, Destination: wiretest.Queue("orders." + strconv.Itoa(i))})
		}
	}, create: func(c *costClient, i int) {
		c.subscribe(i, wire.ConsumerInfo{Destination: wiretest.Queue("orders.>"), Selector: "a = " + strconv.Itoa(i)})
	}},
	{name: "a durable subscription", count: 1000, create: func(c *costClient, i int) {
		id := c.subscribe(i, wire.ConsumerInfo{Destination: topic("prices"), SubscriptionName: "subscription-" + strconv.Itoa(i)})
		c.post(&wire.RemoveInfo{ObjectID: id})
		if i == 999 {
			c.post(c.producer.Message(topic("prices"), nil))
		}
	}},
	{name: "an XA branch", count: 1000, create: func(c *costClient, i int) {
		id := wire.TransactionID{XA: true, FormatID: 1, GlobalTransactionID: fmt.Sprintf("%064d", i), BranchQualifier: "1"}
		c.post(&wire.TransactionInfo{ConnectionID: c.peer.ID, TransactionID: id})
	}},
	{name: "a deduplication key", count: 10_000, create: func(c *costClient, i int) {
		m := c.producer.Message(topic("unread"), nil)
		var err error
		m.Properties, err = primitive.AppendMap(nil, primitive.Map{"_AMQ_DUPL_ID": primitive.String(strconv.Itoa(i))})
		must(c.t, err)
		c.post(m)
	}},
	{name: "an unsettled message in OpenWire", count: 10_000, store: (*costClient).fillOrders, create: func(c *costClient, i int) {
		if i == 0 {
			c.subscribe(0, wire.ConsumerInfo{Destination: wiretest.Queue("orders"), PrefetchSize: 1 << 20})
		}
		d, err := c.peer.Receive()
		if must(c.t, err); i == 9_999 {
			// An acknowledgement out of order makes the broker index the others.
			c.post(wiretest.Ack(d, wire.AckIndividual))
		}
	}},
	{name: "an unsettled message in STOMP 1.1", count: 10_000, store: (*costClient).fillOrders, create: holdOverSTOMP("1.1")},
	{name: "an unsettled message in STOMP 1.2", count: 10_000, store: (*costClient).fillOrders, create: holdOverSTOMP("1.2")},
}

// The broker charges a fixed amount for each thing, and so keeps within its memory only if that amount is
// enough. An amount that is far too high would refuse clients for no reason. Run with -v to see the figures.
func TestChargesCoverWhatThingsReallyCost(t *testing.T) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	for _, cost := range slices.Concat(costs, amqpCosts, deviceCosts) {
		t.Run(cost.name, func(t *testing.T) {
			c := newCostClient(t, cost)
			heap, stacks, charged := c.measure()
			goroutines := runtime.NumGoroutine()
			runtime.MemProfileRate = 1
			for i := range cost.count {
				cost.create(c, i)
			}
			heapAfter, stacksAfter, chargedAfter := c.measure()
			// What earlier cases have left is freed at any time. So only the places whose memory has grown count,
			// and stacks count only for things that have a goroutine.
			var used int64
			for place, bytes := range heapAfter {
				used += max(bytes-heap[place], 0)
			}
			if runtime.NumGoroutine() > goroutines+cost.count/2 {
				used += stacksAfter - stacks
			}
			used, charged = used/int64(cost.count), (chargedAfter-charged)/int64(cost.count)
			// The measurement is off by up to a tenth, since stacks and maps grow in steps.
			if t.Logf("costs %d bytes, and is charged %d", used, charged); charged < used*9/10 || charged > 3*used {
				t.Error("the charge must be from one to three times the cost")
			}
		})
	}
}

func topic(name string) wire.Destination { return wire.Destination{Kind: wire.Topic, Name: name} }

// costClient creates things in a broker that runs in this process.
type costClient struct {
	t        *testing.T
	server   *Server
	tls      *tls.Config
	peer     *wiretest.Peer
	producer *wiretest.Producer
	stomp    *bufio.Reader
	amqp     *amqptest.Peer
	device   *mqtttest.Client
}

func newCostClient(t *testing.T, cost cost) *costClient {
	c, settings := &costClient{t: t}, "stomp: 127.0.0.1:0\namqp: 127.0.0.1:0\nmqtt: 127.0.0.1:0\nwebsocket: 127.0.0.1:0\nmemory: 512MiB\n"
	if cost.secure {
		ca := testcert.Authority(t)
		own := ca.Issue(t, "broker")
		c.tls, settings = ca.Client(nil), settings+fmt.Sprintf("tls: {cert: %q, key: %q, except: openwire}", own.CertFile, own.KeyFile)
	}
	cfg := configure(t, settings)
	cfg.Logger = slog.New(slog.DiscardHandler)
	if c.start(cfg); cost.store != nil {
		cost.store(c, cost.count)
		c.sync()
		must(t, c.server.Close())
		c.start(cfg)
	}
	return c
}

func (c *costClient) start(cfg Config) {
	c.server = mustStart(c.t, cfg)
	c.peer = c.dial()
	c.keep(c.peer)
	var err error
	c.producer, err = c.peer.NewProducer()
	must(c.t, err)
}

func (c *costClient) dial() *wiretest.Peer {
	p, err := wiretest.Dial(c.server.OpenWireAddr())
	must(c.t, err)
	return p
}

// keep leaves a peer's socket open until the test ends, and lets go of the rest of the peer.
func (c *costClient) keep(p *wiretest.Peer) {
	socket := p.Conn
	c.t.Cleanup(func() { socket.Close() })
}

func (c *costClient) socket(address string) net.Conn {
	socket, err := net.Dial("tcp", address)
	must(c.t, err)
	c.t.Cleanup(func() { socket.Close() })
	must(c.t, socket.SetDeadline(time.Now().Add(patience)))
	return socket
}

// exchange writes a request, and reads up to the byte that ends the answer.
func (c *costClient) exchange(socket net.Conn, in *bufio.Reader, request string, end byte, want string) {
	_, err := io.WriteString(socket, request)
	must(c.t, err)
	if answer, err := in.ReadString(end); err != nil || !strings.Contains(answer, want) {
		c.t.Fatalf("got %q and the error %v, want %s", answer, err, want)
	}
}

func (c *costClient) dialSTOMP(socket net.Conn, version string) *bufio.Reader {
	in := bufio.NewReader(socket)
	c.exchange(socket, in, "CONNECT\naccept-version:"+version+"\n\n\x00", 0, "CONNECTED")
	return in
}

func (c *costClient) dialWebSocket() {
	socket := c.socket(c.server.WebSocketAddr())
	in := bufio.NewReader(socket)
	c.exchange(socket, in, "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n", '\n', "101")
	// One text frame of 10 bytes, with a mask of zeros.
	c.exchange(socket, in, "\x81\x8a\x00\x00\x00\x00CONNECT\n\n\x00", 'D', "")
	for rest := ""; !strings.Contains(rest, "session:"); {
		var err error
		rest, err = in.ReadString('\n')
		must(c.t, err)
	}
}

func holdOverSTOMP(version string) func(*costClient, int) {
	return func(c *costClient, i int) {
		if i == 0 {
			socket := c.socket(c.server.STOMPAddr())
			c.stomp = c.dialSTOMP(socket, version)
			_, err := io.WriteString(socket, "SUBSCRIBE\nid:1\ndestination:/queue/orders\nack:client-individual\nactivemq.prefetchSize:1000000\n\n\x00")
			must(c.t, err)
		}
		_, err := c.stomp.ReadSlice(0)
		must(c.t, err)
	}
}

func (c *costClient) post(cmd wire.Command) { must(c.t, c.peer.Post(cmd)) }

func (c *costClient) subscribe(i int, info wire.ConsumerInfo) wire.ConsumerID {
	info.ConsumerID = wire.ConsumerID{ConnectionID: c.peer.ID, SessionID: -1, Value: int64(i)}
	c.post(&info)
	return info.ConsumerID
}

func (c *costClient) fillOrders(count int) {
	for range count {
		c.post(c.producer.Message(wiretest.Queue("orders"), []byte("x")))
	}
}

// sync waits until the broker has handled and stored all that was posted.
func (c *costClient) sync() {
	must(c.t, c.peer.Call(c.producer.Message(wiretest.Queue("sync"), nil)))
	if c.peer.Pending() > 0 {
		answer, _ := c.peer.Next()
		c.t.Fatalf("the broker sent %+v", answer)
	}
}

// awaitIdleWriters waits until the connections' writer goroutines have ended, as they do for lack of work.
func (c *costClient) awaitIdleWriters() {
	for ctx := soon(c.t); ; time.Sleep(50 * time.Millisecond) {
		var stacks strings.Builder
		if must(c.t, cmp.Or(ctx.Err(), pprof.Lookup("goroutine").WriteTo(&stacks, 1))); !strings.Contains(stacks.String(), "writerLoop") {
			return
		}
	}
}

// measure returns the heap that is in use outside the store, by where it was allocated, and the goroutines' stacks.
// It also returns what the broker has charged for both.
func (c *costClient) measure() (heapBytes map[[32]uintptr]int64, stackBytes, chargedBytes int64) {
	c.sync()
	runtime.MemProfileRate = 0
	c.awaitIdleWriters()
	term, err := c.server.node.Lead(soon(c.t))
	must(c.t, err)
	term.Call(func(b *broker.Broker) {
		for _, g := range b.Memory.Gauges() {
			if g.Purpose == memory.Clients || g.Purpose == memory.Deliveries || g.Purpose == memory.Cache {
				chargedBytes += g.UsedBytes
			}
		}
	})
	// The first collection empties pools only halfway, and the heap profile lags by one more.
	for range 3 {
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	heapBytes = map[[32]uintptr]int64{}
	n, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*n+100)
	n, _ = runtime.MemProfile(records, false)
	for _, r := range records[:n] {
		elsewhere, known := elsewhereByStack[r.Stack0]
		if !known {
			elsewhere = allocatedElsewhere(r.Stack())
			elsewhereByStack[r.Stack0] = elsewhere
		}
		if !elsewhere {
			heapBytes[r.Stack0] += r.InUseBytes()
		}
	}
	return heapBytes, int64(stats.StackInuse), chargedBytes
}

// elsewhereByStack saves looking up the same thousands of stacks for each measurement.
var elsewhereByStack = map[[32]uintptr]bool{}

// allocatedElsewhere reports whether an allocation is the test's own, or belongs to the shares of the store and the log.
func allocatedElsewhere(stack []uintptr) bool {
	for frames, more := runtime.CallersFrames(stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		for _, part := range []string{"/internal/storage/", "/pebble", "/raft", "/wiretest.", "costClient"} {
			if strings.Contains(frame.Function, part) {
				return true
			}
		}
	}
	return false
}
