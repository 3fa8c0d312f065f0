package keelmq

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// The tests here use a scripted peer, for what a real broker cannot be made to do on demand. Those with
// real brokers are in test/client.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A peer is the broker's end of one connection.
type peer struct {
	net.Conn
	mu      sync.Mutex
	encoder *openwire.Encoder
}

// A script sees each command, and returns true to have it answered with success.
type script func(p *peer, command openwire.Command) bool

func (p *peer) frame(command openwire.Command) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	frame, err := p.encoder.Append(nil, command)
	if err != nil {
		panic(err)
	}
	return frame
}

func (p *peer) send(command openwire.Command) { _, _ = p.Write(p.frame(command)) }

func (p *peer) refuse(command openwire.Command, class, text string) bool {
	p.send(&openwire.ExceptionResponse{CorrelationID: command.Head().CommandID, Exception: &openwire.Throwable{Class: class, Message: text}})
	return false
}

func dispatchTo(id openwire.ConsumerID, sequence int64, bytes int) *openwire.MessageDispatch {
	producer := openwire.ProducerID{ConnectionID: "peer", SessionID: 1, Value: 1}
	return &openwire.MessageDispatch{ConsumerID: id, Destination: queue.wire, Message: &openwire.Message{
		BodyType: openwire.BodyBytes, Content: make([]byte, bytes), Destination: queue.wire, Persistent: true,
		MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: sequence, BrokerSequenceID: sequence},
	}}
}

var queue = Queue("q")

func listen(t *testing.T, config *tls.Config, s script) (address string) {
	return listenAs(t, "KeelMQ", config, s)
}

func listenAs(t *testing.T, provider string, config *tls.Config, s script) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { serve(&peer{Conn: c}, provider, s) })
		}
	})
	return listener.Addr().String()
}

func serve(p *peer, provider string, s script) {
	defer p.Close()
	decoder := openwire.NewDecoder(p, 0)
	theirs, err := decoder.ReadOffer() // like Artemis, it waits for the client's
	if err != nil {
		return
	}
	ours := openwire.DefaultOffer()
	ours.ProviderName = provider
	offer, _ := openwire.AppendOffer(nil, ours)
	terms, _ := openwire.Negotiate(ours, theirs)
	p.encoder = openwire.NewEncoder(terms.Format)
	decoder.SetFormat(terms.Format)
	for _, err = p.Write(offer); err == nil; {
		var command openwire.Command
		if command, err = decoder.Decode(); err == nil && s(p, command) && command.Head().ResponseRequired {
			p.send(&openwire.Response{CorrelationID: command.Head().CommandID})
		}
	}
}

var quiet = WithLogger(slog.New(slog.DiscardHandler))

func open(t *testing.T, url string, options ...Option) (*Client, context.Context) {
	t.Helper()
	client, err := New(url, append([]Option{quiet}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return client, ctx
}

func succeed(context.Context, *Message) error { return nil }

func TestBrokerExceptionsGiveTheRightOutcome(t *testing.T) {
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		m, ok := command.(*openwire.Message)
		return !ok || p.refuse(command, m.JMSType, "the details")
	}))
	for _, c := range []struct {
		class   string
		is      error
		unknown bool
	}{
		{"javax.jms.ResourceAllocationException", ErrFull, false},
		{"jakarta.jms.ResourceAllocationException", ErrFull, false},
		{"java.lang.SecurityException", ErrDenied, false},
		{"javax.jms.JMSSecurityException", ErrDenied, false},
		{"org.apache.activemq.MaxFrameSizeExceededException", ErrTooLarge, false},
		{"javax.jms.JMSException", nil, false},
		{"java.io.IOException", nil, true},
		{"org.example.NeverHeardOfIt", nil, true},
	} {
		err := client.Send(ctx, queue, &Message{Type: c.class})
		if err == nil || !strings.Contains(err.Error(), "the details") || errors.Is(err, ErrOutcomeUnknown) != c.unknown || c.is != nil && !errors.Is(err, c.is) {
			t.Errorf("%s gives the error %v", c.class, err)
		}
	}
}

func TestResendKeepsItsIDAndItsRefusalProvesNothing(t *testing.T) {
	ids, logins := make(chan openwire.MessageID, 2), make(chan *openwire.ConnectionInfo, 2)
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConnectionInfo:
			logins <- command
		case *openwire.Message:
			if ids <- command.MessageID; len(ids) == 2 {
				return p.refuse(command, openwire.ClassResourceAllocation, "full")
			}
			answer := p.frame(&openwire.Response{CorrelationID: command.CommandID})
			_, _ = p.Write(answer[:len(answer)-1])
			p.Close()
		}
		return true
	}))
	if err := client.Send(ctx, queue, Text("a")); !errors.Is(err, ErrOutcomeUnknown) || !errors.Is(err, ErrFull) {
		t.Fatalf("got the error %v", err)
	}
	first, second := <-logins, <-logins
	if a, b := <-ids, <-ids; a != b || first.ConnectionID != second.ConnectionID || !second.FailoverReconnect || !second.FaultTolerant {
		t.Errorf("sent %v on %+v, then %v on %+v", a, first, b, second)
	}
}

// A broker could take the resend for a duplicate, and confirm it without storing it.
func TestSendThatALaterOneOvertookIsNotResent(t *testing.T) {
	var hungUp atomic.Bool
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		m, ok := command.(*openwire.Message)
		if !ok || hungUp.Load() {
			return true
		}
		if m.JMSType == "hang up" {
			hungUp.Store(true)
			p.Close()
		}
		return m.JMSType == ""
	}))
	overtaken, err := client.SendAsync(ctx, queue, &Message{Type: "withhold"})
	if err := errors.Join(err, client.Send(ctx, queue, &Message{}), client.Send(ctx, queue, &Message{Type: "hang up"})); err != nil {
		t.Fatal(err)
	}
	if err := overtaken.Wait(ctx); !errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("got the error %v", err)
	}
}

func TestHealthHookCanCloseTheClient(t *testing.T) {
	clients, closed := make(chan *Client, 1), make(chan error)
	address := listen(t, nil, func(*peer, openwire.Command) bool { return true })
	client, ctx := open(t, "tcp://"+address+"?jms.closeTimeout=100", WithHooks(Hooks{Health: func(h Health) {
		if h.Connected {
			closed <- (<-clients).Close()
		}
	}}))
	clients <- client
	select {
	case err := <-closed:
		if err != nil {
			t.Error(err)
		}
	case <-ctx.Done():
		t.Fatal("Close waits for the hook that called it")
	}
}

func TestFullDestinationBoundsItsSendsAndSparesOthers(t *testing.T) {
	var withheld atomic.Int64
	client, ctx := open(t, "tcp://"+listen(t, nil, func(_ *peer, command openwire.Command) bool {
		m, ok := command.(*openwire.Message)
		if ok && m.Destination == queue.wire {
			withheld.Add(int64(len(m.Content)))
			return false
		}
		return true
	})+"?jms.producerWindowSize=100000&jms.closeTimeout=10")
	for range 10 {
		if _, err := client.SendAsync(ctx, queue, Bytes(make([]byte, 9000))); err != nil {
			t.Fatal(err)
		}
	}
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	if _, err := client.SendAsync(brief, queue, Text("one too many")); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("got the error %v", err)
	}
	if err := client.Send(ctx, Queue("other"), Text("a")); err != nil || withheld.Load() != 90_000 {
		t.Errorf("got the error %v, with %d bytes withheld", err, withheld.Load())
	}
}

func TestManyDestinationsLeaveFewProducers(t *testing.T) {
	var producers atomic.Int64
	client, ctx := open(t, "tcp://"+listen(t, nil, func(_ *peer, command openwire.Command) bool {
		switch command.(type) {
		case *openwire.ProducerInfo:
			producers.Add(1)
		case *openwire.RemoveInfo:
			producers.Add(-1)
		}
		return true
	}))
	for i := range maxProducers + 100 {
		if err := client.Send(ctx, Queue(fmt.Sprint(i)), Text("a")); err != nil {
			t.Fatal(err)
		}
	}
	if n := producers.Load(); n > maxProducers {
		t.Errorf("%d producers are open", n)
	}
}

func TestRefusedCredentialsEndCallsAndNeverShow(t *testing.T) {
	var log strings.Builder
	client, ctx := open(t, "tcp://ada:hunter2@"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		login, ok := command.(*openwire.ConnectionInfo)
		return !ok || p.refuse(command, openwire.ClassSecurity, "no user "+login.UserName+" with password "+login.Password)
	})+"?warnAfterReconnectAttempts=1", WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for _, err := range []error{client.Send(ctx, queue, Text("a")), client.Consume(ctx, queue, succeed), client.Ping(ctx), client.Health().Err} {
		if !errors.Is(err, ErrDenied) || !strings.Contains(err.Error(), "ada") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got the error %v", err)
		}
	}
	if client.Close(); !strings.Contains(log.String(), "ada") || strings.Contains(log.String(), "hunter2") {
		t.Errorf("the log is %s", &log)
	}
}

func TestNoErrorFromTheBrokerShowsThePassword(t *testing.T) {
	echo := &openwire.Throwable{Class: openwire.ClassSecurity, Message: "ada/hunter2 may not do that"}
	var log strings.Builder
	client, ctx := open(t, "tcp://ada:hunter2@"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		switch command.(type) {
		case *openwire.Message, *openwire.ConsumerInfo:
			return p.refuse(command, echo.Class, echo.Message)
		case *openwire.SessionInfo:
			if command.Head().ResponseRequired {
				p.send(&openwire.ConnectionError{Exception: echo})
				return false
			}
		}
		return true
	})+"?timeout=100", WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for _, err := range []error{client.Send(ctx, queue, Text("a")), client.Consume(ctx, queue, succeed), client.Receive(ctx, queue, succeed), client.Ping(ctx)} {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got the error %v", err)
		}
	}
	if client.Close(); !strings.Contains(log.String(), "ada/*** may not") || strings.Contains(log.String(), "hunter2") {
		t.Errorf("the log is %s", &log)
	}
}

func TestPreferredBrokerThatRefusesTheLoginCostsNoConnection(t *testing.T) {
	// Refused credentials are not offered again. Any other refusal may pass.
	for class, refusals := range map[string]int{openwire.ClassSecurity: 1, openwire.ClassJMSException: 2} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			var up atomic.Bool
			var backupLogins atomic.Int64
			ended := make(chan error, 100) // a login that was refused, once the client has hung up
			preferred := listen(t, nil, func(p *peer, command openwire.Command) bool {
				if up.Load() {
					p.refuse(command, class, "not now")
					_, err := io.Copy(io.Discard, p)
					ended <- err
				}
				p.Close()
				return false
			})
			backup := listen(t, nil, func(_ *peer, command openwire.Command) bool {
				if _, ok := command.(*openwire.ConnectionInfo); ok {
					backupLogins.Add(1)
				}
				return true
			})
			client, ctx := open(t, "failover:(tcp://"+preferred+",tcp://"+backup+")?priorityBackup=true")
			if err := client.Ping(ctx); err != nil {
				t.Fatal(err)
			}
			up.Store(true)
			for range refusals {
				wantEnd(t, ended, "a login to the preferred broker")
			}
			if err := client.Ping(ctx); err != nil || backupLogins.Load() != 1 {
				t.Errorf("got the error %v, and %d logins to the backup", err, backupLogins.Load())
			}
		})
	}
}

func TestTLSChecksTheCertificate(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	address := listen(t, &tls.Config{Certificates: web.TLS.Certificates}, func(*peer, openwire.Command) bool { return true })
	for _, c := range []struct {
		options string
		config  *tls.Config
		want    string
	}{
		{"", &tls.Config{RootCAs: roots}, ""},
		{"", nil, "certificate"},
		{"", &tls.Config{RootCAs: roots, ServerName: "other.invalid"}, "not other.invalid"},
		{"&socket.verifyHostName=false", &tls.Config{RootCAs: roots, ServerName: "other.invalid"}, ""},
		{"&socket.verifyHostName=false", &tls.Config{RootCAs: x509.NewCertPool()}, "unknown authority"},
	} {
		client, ctx := open(t, "ssl://"+address+"?maxReconnectAttempts=0"+c.options, WithTLS(c.config))
		if err := client.Ping(ctx); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got the error %v, want %q", c.options, err, c.want)
		}
	}
	if _, err := New("tcp://"+address, WithTLS(&tls.Config{})); err == nil {
		t.Error("a tcp:// URL is accepted with WithTLS")
	}
}

func TestConsumerNeverHoldsMoreThanItsBytes(t *testing.T) {
	const maxBytes, messageBytes, n = 1 << 20, 200 << 10, 200
	// The peer ignores the window, as a broker may when small messages have opened it wide.
	var flooding sync.WaitGroup
	defer flooding.Wait()
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConsumerInfo:
			p.send(dispatchTo(command.ConsumerID, 0, 1))
		case *openwire.MessageAck:
			if command.LastMessageID.BrokerSequenceID == 0 {
				flooding.Go(func() {
					for i := range int64(n) {
						p.send(dispatchTo(command.ConsumerID, i+1, messageBytes))
					}
				})
			}
		}
		return true
	}))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, handled, most := new(consumer), 0, 0
	c.handler = func(context.Context, []*Message) error {
		time.Sleep(time.Millisecond)
		c.mu.Lock()
		defer c.mu.Unlock()
		most = max(most, c.backlog.bytes)
		if handled++; handled > n {
			cancel()
		}
		return nil
	}
	if err := client.consume(ctx, queue, forSingle, []ConsumeOption{MaxBytes(maxBytes)}, c); err != nil || handled <= n {
		t.Fatalf("handled %d messages: %v", handled, err)
	}
	if bound := maxBytes + messageBytes + 2048; most > bound {
		t.Errorf("the consumer held %d bytes, over its bound of %d", most, bound)
	}
}

func TestWindowFollowsWorkersPaceAndSizes(t *testing.T) {
	for _, c := range []struct {
		url        string
		workers    int
		bytes      int
		pace       time.Duration
		transacted bool
		want       int
	}{
		{"", 10, 2 << 10, time.Second, false, 20},
		{"", 10, 2 << 10, time.Microsecond, false, 1010},
		{"", 10, 2 << 10, time.Microsecond, true, 42},
		{"", 10, 1 << 20, time.Microsecond, false, 32},
		{"", 10, 100 << 20, time.Microsecond, false, 1},
		{"?jms.prefetchPolicy.all=1", 10, 2 << 10, time.Microsecond, false, 10},
		{"?jms.prefetchPolicy.queuePrefetch=0", 1, 2 << 10, time.Microsecond, false, 1},
	} {
		client := &Client{settings: mustParse(t, "tcp://a:1"+c.url)}
		cfg, err := client.consumeConfig(forSingle, queue, []ConsumeOption{Workers(c.workers)})
		if err != nil {
			t.Fatal(err)
		}
		w := newWindow(client.settings, cfg, queue, c.transacted)
		for range 200 {
			w.arrived(c.bytes)
			w.handled(1, c.pace)
		}
		if got, _ := w.size(&backlog{}, false); got != c.want {
			t.Errorf("%+v: the window is %d", c, got)
		}
	}
}

func TestAckFromBeforeAFailoverIsNeverSent(t *testing.T) {
	var subscriptions atomic.Int64
	acks, peers := make(chan int64, 10), make(chan *peer, 2)
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConsumerInfo:
			peers <- p
			p.send(dispatchTo(command.ConsumerID, subscriptions.Add(1), 1))
		case *openwire.MessageAck:
			acks <- command.LastMessageID.BrokerSequenceID
		}
		return true
	}))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := client.Consume(ctx, queue, func(_ context.Context, m *Message) error {
		if strings.HasSuffix(m.ID, ":1") {
			(<-peers).Close()
			<-peers
		} else {
			cancel()
		}
		return nil
	})
	if err != nil || len(acks) != 1 || <-acks != 2 {
		t.Errorf("got the error %v, or other acks than that of the second message", err)
	}
}

func TestConsumerPullsIfTheBrokerSaysSo(t *testing.T) {
	var sequence atomic.Int64
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConsumerInfo:
			p.send(&openwire.ConsumerControl{ConsumerID: command.ConsumerID, Prefetch: 0})
		case *openwire.ConsumerControl:
			t.Errorf("the client set its window to %d", command.Prefetch)
		case *openwire.MessagePull:
			p.send(dispatchTo(command.ConsumerID, sequence.Add(1), 1))
		}
		return true
	}))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	handled := 0
	err := client.Consume(ctx, queue, func(context.Context, *Message) error {
		if handled++; handled == 20 {
			cancel()
		}
		return nil
	})
	if err != nil || handled != 20 {
		t.Errorf("handled %d messages: %v", handled, err)
	}
}

func TestConsumeSubscribesAgainAfterAnythingThatMayPass(t *testing.T) {
	var subscriptions atomic.Int64
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		info, ok := command.(*openwire.ConsumerInfo)
		if !ok {
			return true
		}
		switch subscriptions.Add(1) {
		case 1:
			return p.refuse(command, openwire.ClassJMSException, "the subscription is in use")
		case 2:
			return false
		case 3:
			p.send(&openwire.ConsumerControl{ConsumerID: info.ConsumerID, Close: true})
		case 4:
			p.send(&openwire.ConnectionError{Exception: &openwire.Throwable{Class: openwire.ClassSecurity}})
		case 5:
			_, _ = p.Write([]byte("\x00\x00\x00\x04junk"))
		default:
			p.send(dispatchTo(info.ConsumerID, 1, 1))
		}
		return true
	})+"?sendTimeout=200")
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := client.Consume(ctx, queue, func(context.Context, *Message) error {
		cancel()
		return nil
	})
	if !errors.Is(ctx.Err(), context.Canceled) {
		t.Errorf("Consume ended after %d subscriptions: %v", subscriptions.Load(), err)
	}
}

func TestConsumeLeavesNoGoroutine(t *testing.T) {
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		if info, ok := command.(*openwire.ConsumerInfo); ok {
			p.send(dispatchTo(info.ConsumerID, 1, 1))
		}
		return true
	}))
	if err := client.Ping(ctx); err != nil {
		t.Fatal(err)
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := client.Consume(ctx, queue, func(context.Context, *Message) error { cancel(); return nil }, Workers(5)); err != nil {
		t.Error(err)
	}
}

func TestMisplacedOptionIsRefusedByName(t *testing.T) {
	client, ctx := open(t, "tcp://"+listen(t, nil, func(*peer, openwire.Command) bool { return true }))
	for want, err := range map[string]error{
		"Workers does not apply": client.Receive(ctx, queue, succeed, Workers(2)),
		"Batch does not apply":   client.Consume(ctx, queue, succeed, Batch(1, 1, 0)),
		"Workers needs":          client.Consume(ctx, queue, succeed, Workers(0)),
		"only one worker":        client.Consume(ctx, queue, succeed, Workers(2), Ordered()),
		"only a topic":           client.Consume(ctx, queue, succeed, Durable("d")),
		"jms.clientID":           client.Consume(ctx, Topic("t"), succeed, Durable("d")),
		"handler is nil":         client.Consume(ctx, queue, nil),
		"has no name":            client.Consume(ctx, Queue(" "), succeed),
		"ParseDestination":       client.Send(ctx, Queue("topic://t"), Text("a")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one that mentions %q", err, want)
		}
	}
}
