package scripted

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var queue = keelmq.Queue("q")

func listen(t *testing.T, config *tls.Config, s wiretest.Script) (address string) {
	return wiretest.Listen(t, "KeelMQ", config, s)
}

var quiet = keelmq.WithLogger(slog.New(slog.DiscardHandler))

func open(t *testing.T, url string, options ...keelmq.Option) (*keelmq.Client, context.Context) {
	t.Helper()
	client, err := keelmq.New(url, append([]keelmq.Option{quiet}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return client, ctx
}

func succeed(context.Context, *keelmq.Message) error { return nil }

func TestBrokerExceptionsGiveTheRightOutcome(t *testing.T) {
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		m, ok := command.(*openwire.Message)
		return !ok || p.Refuse(command, m.JMSType, "the details")
	}))
	for _, c := range []struct {
		class   string
		is      error
		unknown bool
	}{
		{"javax.jms.ResourceAllocationException", keelmq.ErrFull, false},
		{"jakarta.jms.ResourceAllocationException", keelmq.ErrFull, false},
		{"java.lang.SecurityException", keelmq.ErrDenied, false},
		{"javax.jms.JMSSecurityException", keelmq.ErrDenied, false},
		{"org.apache.activemq.MaxFrameSizeExceededException", keelmq.ErrTooLarge, false},
		{"javax.jms.JMSException", nil, false},
		{"java.io.IOException", nil, true},
		{"org.example.NeverHeardOfIt", nil, true},
	} {
		err := client.Send(ctx, queue, &keelmq.Message{Type: c.class})
		if err == nil || !strings.Contains(err.Error(), "the details") || errors.Is(err, keelmq.ErrOutcomeUnknown) != c.unknown || c.is != nil && !errors.Is(err, c.is) {
			t.Errorf("%s gives the error %v", c.class, err)
		}
	}
}

func TestResendKeepsItsIDAndItsRefusalProvesNothing(t *testing.T) {
	ids, logins := make(chan openwire.MessageID, 2), make(chan *openwire.ConnectionInfo, 2)
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConnectionInfo:
			logins <- command
		case *openwire.Message:
			if ids <- command.MessageID; len(ids) == 2 {
				return p.Refuse(command, openwire.ClassResourceAllocation, "full")
			}
			answer := p.Frame(&openwire.Response{CorrelationID: command.CommandID})
			_, _ = p.Write(answer[:len(answer)-1])
			p.Close()
		}
		return true
	}))
	if err := client.Send(ctx, queue, keelmq.Text("a")); !errors.Is(err, keelmq.ErrOutcomeUnknown) || !errors.Is(err, keelmq.ErrFull) {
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
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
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
	overtaken, err := client.SendAsync(ctx, queue, &keelmq.Message{Type: "withhold"})
	if err := errors.Join(err, client.Send(ctx, queue, &keelmq.Message{}), client.Send(ctx, queue, &keelmq.Message{Type: "hang up"})); err != nil {
		t.Fatal(err)
	}
	if err := overtaken.Wait(ctx); !errors.Is(err, keelmq.ErrOutcomeUnknown) {
		t.Errorf("got the error %v", err)
	}
}

func TestHealthHookCanCloseTheClient(t *testing.T) {
	clients, closed := make(chan *keelmq.Client, 1), make(chan error)
	address := listen(t, nil, func(*wiretest.BrokerEnd, openwire.Command) bool { return true })
	client, ctx := open(t, "tcp://"+address+"?jms.closeTimeout=100", keelmq.WithHooks(keelmq.Hooks{Health: func(h keelmq.Health) {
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
	client, ctx := open(t, "tcp://"+listen(t, nil, func(_ *wiretest.BrokerEnd, command openwire.Command) bool {
		m, ok := command.(*openwire.Message)
		if ok && m.Destination == wiretest.Queue("q") {
			withheld.Add(int64(len(m.Content)))
			return false
		}
		return true
	})+"?jms.producerWindowSize=100000&jms.closeTimeout=10")
	for range 10 {
		if _, err := client.SendAsync(ctx, queue, keelmq.Bytes(make([]byte, 9000))); err != nil {
			t.Fatal(err)
		}
	}
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	if _, err := client.SendAsync(brief, queue, keelmq.Text("one too many")); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, keelmq.ErrOutcomeUnknown) {
		t.Errorf("got the error %v", err)
	}
	if err := client.Send(ctx, keelmq.Queue("other"), keelmq.Text("a")); err != nil || withheld.Load() != 90_000 {
		t.Errorf("got the error %v, with %d bytes withheld", err, withheld.Load())
	}
}

func TestManyDestinationsLeaveFewProducers(t *testing.T) {
	var producers atomic.Int64
	client, ctx := open(t, "tcp://"+listen(t, nil, func(_ *wiretest.BrokerEnd, command openwire.Command) bool {
		switch command.(type) {
		case *openwire.ProducerInfo:
			producers.Add(1)
		case *openwire.RemoveInfo:
			producers.Add(-1)
		}
		return true
	}))
	const maxProducers = 1024
	for i := range maxProducers + 100 {
		if err := client.Send(ctx, keelmq.Queue(fmt.Sprint(i)), keelmq.Text("a")); err != nil {
			t.Fatal(err)
		}
	}
	if n := producers.Load(); n > maxProducers {
		t.Errorf("%d producers are open", n)
	}
}

func TestRefusedCredentialsEndCallsAndNeverShow(t *testing.T) {
	var log strings.Builder
	client, ctx := open(t, "tcp://ada:hunter2@"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		login, ok := command.(*openwire.ConnectionInfo)
		return !ok || p.Refuse(command, openwire.ClassSecurity, "no user "+login.UserName+" with password "+login.Password)
	})+"?warnAfterReconnectAttempts=1", keelmq.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for _, err := range []error{client.Send(ctx, queue, keelmq.Text("a")), client.Consume(ctx, queue, succeed), client.Ping(ctx), client.Health().Err} {
		if !errors.Is(err, keelmq.ErrDenied) || !strings.Contains(err.Error(), "ada") || strings.Contains(err.Error(), "hunter2") {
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
	client, ctx := open(t, "tcp://ada:hunter2@"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		switch command.(type) {
		case *openwire.Message, *openwire.ConsumerInfo:
			return p.Refuse(command, echo.Class, echo.Message)
		case *openwire.SessionInfo:
			if command.Head().ResponseRequired {
				p.Send(&openwire.ConnectionError{Exception: echo})
				return false
			}
		}
		return true
	})+"?timeout=100", keelmq.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for _, err := range []error{client.Send(ctx, queue, keelmq.Text("a")), client.Consume(ctx, queue, succeed), client.Receive(ctx, queue, succeed), client.Ping(ctx)} {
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
			preferred := listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
				if up.Load() {
					p.Refuse(command, class, "not now")
					_, err := io.Copy(io.Discard, p)
					ended <- err
				}
				p.Close()
				return false
			})
			backup := listen(t, nil, func(_ *wiretest.BrokerEnd, command openwire.Command) bool {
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
	address := listen(t, &tls.Config{Certificates: web.TLS.Certificates}, func(*wiretest.BrokerEnd, openwire.Command) bool { return true })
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
		client, ctx := open(t, "ssl://"+address+"?maxReconnectAttempts=0"+c.options, keelmq.WithTLS(c.config))
		if err := client.Ping(ctx); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got the error %v, want %q", c.options, err, c.want)
		}
	}
	if _, err := keelmq.New("tcp://"+address, keelmq.WithTLS(&tls.Config{})); err == nil {
		t.Error("a tcp:// URL is accepted with WithTLS")
	}
}

func TestAckFromBeforeAFailoverIsNeverSent(t *testing.T) {
	var subscriptions atomic.Int64
	acks, peers := make(chan int64, 10), make(chan *wiretest.BrokerEnd, 2)
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConsumerInfo:
			peers <- p
			p.Send(wiretest.Dispatch(command.ConsumerID, subscriptions.Add(1), 1))
		case *openwire.MessageAck:
			acks <- command.LastMessageID.BrokerSequenceID
		}
		return true
	}))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := client.Consume(ctx, queue, func(_ context.Context, m *keelmq.Message) error {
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
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConsumerInfo:
			p.Send(&openwire.ConsumerControl{ConsumerID: command.ConsumerID, Prefetch: 0})
		case *openwire.ConsumerControl:
			t.Errorf("the client set its window to %d", command.Prefetch)
		case *openwire.MessagePull:
			p.Send(wiretest.Dispatch(command.ConsumerID, sequence.Add(1), 1))
		}
		return true
	}))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	handled := 0
	err := client.Consume(ctx, queue, func(context.Context, *keelmq.Message) error {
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
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		info, ok := command.(*openwire.ConsumerInfo)
		if !ok {
			return true
		}
		switch subscriptions.Add(1) {
		case 1:
			return p.Refuse(command, openwire.ClassJMSException, "the subscription is in use")
		case 2:
			return false
		case 3:
			p.Send(&openwire.ConsumerControl{ConsumerID: info.ConsumerID, Close: true})
		case 4:
			p.Send(&openwire.ConnectionError{Exception: &openwire.Throwable{Class: openwire.ClassSecurity}})
		case 5:
			_, _ = p.Write([]byte("\x00\x00\x00\x04junk"))
		default:
			p.Send(wiretest.Dispatch(info.ConsumerID, 1, 1))
		}
		return true
	})+"?sendTimeout=200")
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := client.Consume(ctx, queue, func(context.Context, *keelmq.Message) error {
		cancel()
		return nil
	})
	if !errors.Is(ctx.Err(), context.Canceled) {
		t.Errorf("Consume ended after %d subscriptions: %v", subscriptions.Load(), err)
	}
}

func TestConsumeLeavesNoGoroutine(t *testing.T) {
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		if info, ok := command.(*openwire.ConsumerInfo); ok {
			p.Send(wiretest.Dispatch(info.ConsumerID, 1, 1))
		}
		return true
	}))
	if err := client.Ping(ctx); err != nil {
		t.Fatal(err)
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := client.Consume(ctx, queue, func(context.Context, *keelmq.Message) error { cancel(); return nil }, keelmq.Workers(5)); err != nil {
		t.Error(err)
	}
}

func TestMisplacedOptionIsRefusedByName(t *testing.T) {
	client, ctx := open(t, "tcp://"+listen(t, nil, func(*wiretest.BrokerEnd, openwire.Command) bool { return true }))
	for want, err := range map[string]error{
		"Workers does not apply": client.Receive(ctx, queue, succeed, keelmq.Workers(2)),
		"Batch does not apply":   client.Consume(ctx, queue, succeed, keelmq.Batch(1, 1, 0)),
		"Workers needs":          client.Consume(ctx, queue, succeed, keelmq.Workers(0)),
		"only one worker":        client.Consume(ctx, queue, succeed, keelmq.Workers(2), keelmq.Ordered()),
		"only a topic":           client.Consume(ctx, queue, succeed, keelmq.Durable("d")),
		"jms.clientID":           client.Consume(ctx, keelmq.Topic("t"), succeed, keelmq.Durable("d")),
		"handler is nil":         client.Consume(ctx, queue, nil),
		"has no name":            client.Consume(ctx, keelmq.Queue(" "), succeed),
		"ParseDestination":       client.Send(ctx, keelmq.Queue("topic://t"), keelmq.Text("a")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one that mentions %q", err, want)
		}
	}
}
