//go:build unix

package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

// patience bounds the wait for something that must happen, however loaded the machine.
const patience = time.Minute

// A sharedBroker is started by the first test that needs it.
type sharedBroker struct {
	name   string
	create func(dir string) (*testbroker.Broker, error)

	mu     sync.Mutex
	broker *testbroker.Broker
}

var (
	scratch string
	brokers = []*sharedBroker{{name: "keelmq", create: func(dir string) (*testbroker.Broker, error) { return testbroker.KeelMQ(dir) }}}
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "keelmq-client-test"); err != nil {
		panic(err)
	}
	status := m.Run()
	for _, shared := range brokers {
		if shared.broker != nil {
			shared.broker.Kill()
		}
	}
	if err = os.RemoveAll(scratch); status == 0 {
		if err = errors.Join(err, goleak.Find()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}

func (s *sharedBroker) running(t testing.TB) *testbroker.Broker {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broker == nil {
		var err error
		s.broker, err = s.create(scratch)
		must(t, err)
	}
	must(t, s.broker.Start())
	return s.broker
}

// onBrokers runs test on each broker, beside other tests.
func onBrokers(t *testing.T, test func(*testing.T, *testbroker.Broker)) {
	t.Parallel()
	onBrokersAlone(t, test)
}

// onBrokersAlone is for a test that kills or freezes the broker. Go runs such tests before the parallel ones.
func onBrokersAlone(t *testing.T, test func(*testing.T, *testbroker.Broker)) {
	for _, shared := range brokers {
		t.Run(shared.name, func(t *testing.T) { test(t, shared.running(t)) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("got the error %v, want one that is %q", err, target)
		}
	}
}

func wantNotStored(t testing.TB, err error) {
	t.Helper()
	if err == nil || errors.Is(err, keelmq.ErrOutcomeUnknown) {
		t.Errorf("got the error %v, want one that says the message is not stored", err)
	}
}

func mentions(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func wantText(t testing.TB, err error, text string) {
	t.Helper()
	if !mentions(err, text) {
		t.Errorf("got the error %v, want one that mentions %q", err, text)
	}
}

func wantEqual[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

// soon returns a context for a call that must succeed.
func soon(t testing.TB) context.Context { return within(t, patience) }

func await[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

func connect(t testing.TB, url string, options ...keelmq.Option) *keelmq.Client {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	if _, benchmark := t.(*testing.B); benchmark {
		logger = slog.New(slog.DiscardHandler)
	}
	client, err := keelmq.New(url, append([]keelmq.Option{keelmq.WithLogger(logger)}, options...)...)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

var quiet = keelmq.WithLogger(slog.New(slog.DiscardHandler))

func unique() string { return "test." + rand.Text()[:12] }

func newQueue() keelmq.Destination { return keelmq.Queue(unique()) }

func relay(t testing.TB, target string) (r *testbroker.Relay, url string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r = testbroker.NewRelay(listener, target)
	t.Cleanup(r.Close)
	return r, "tcp://" + r.Addr()
}

func numbers(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = strconv.Itoa(i)
	}
	return texts
}

// fill sends n messages, numbered from 0 unless edit changes them, a transaction at a time.
func fill(t testing.TB, client *keelmq.Client, to keelmq.Destination, n int, edit func(int, *keelmq.Message)) {
	t.Helper()
	for i := 0; i < n; {
		must(t, client.Transact(t.Context(), func(ctx context.Context, tx *keelmq.Tx) error {
			for bytes := 0; i < n && bytes < 4<<20; i++ {
				m := keelmq.Text(strconv.Itoa(i))
				if edit != nil {
					edit(i, m)
				}
				if err := tx.Send(ctx, to, m); err != nil {
					return err
				}
				bytes += 1024 + len(m.Body)
			}
			return nil
		}))
	}
}

func send(t testing.TB, client *keelmq.Client, to keelmq.Destination, texts ...string) {
	t.Helper()
	for _, text := range texts {
		must(t, client.Send(soon(t), to, keelmq.Text(text)))
	}
}

func receive(t testing.TB, client *keelmq.Client, from keelmq.Destination, options ...keelmq.ConsumeOption) (got *keelmq.Message) {
	t.Helper()
	must(t, client.Receive(soon(t), from, func(_ context.Context, m *keelmq.Message) error {
		got = m
		return nil
	}, options...))
	return got
}

// drain takes everything that is in a queue now. A marker sent behind it shows where that ends.
func drain(t testing.TB, client *keelmq.Client, from keelmq.Destination) (messages []*keelmq.Message) {
	t.Helper()
	marker := unique()
	send(t, client, from, marker)
	ctx, cancel := context.WithCancel(soon(t))
	defer cancel()
	must(t, client.Consume(ctx, from, func(_ context.Context, m *keelmq.Message) error {
		if m.Text() == marker {
			cancel()
		} else {
			messages = append(messages, m)
		}
		return nil
	}, keelmq.Ordered()))
	wantIs(t, ctx.Err(), context.Canceled)
	return messages
}

func texts(messages []*keelmq.Message) (out []string) {
	for _, m := range messages {
		out = append(out, m.Text())
	}
	return out
}

// deadLetter waits for the dead letter with the given id. The selector keeps tests apart.
func deadLetter(t testing.TB, client *keelmq.Client, id string) *keelmq.Message {
	t.Helper()
	return receive(t, client, keelmq.Queue("ActiveMQ.DLQ"), keelmq.Selector("JMSMessageID = '"+id+"'"))
}

// A run is a Consume on a goroutine of its own.
type run struct {
	cancel     context.CancelFunc
	subscribed chan struct{}
	wait       func() error
}

func start(t testing.TB, consume func(context.Context, keelmq.ConsumeOption) error) *run {
	ctx, cancel := context.WithCancel(context.Background())
	r := &run{cancel: cancel, subscribed: make(chan struct{}, 1000)}
	result := make(chan error, 1)
	go func() { result <- consume(ctx, keelmq.OnSubscribed(func() { r.subscribed <- struct{}{} })) }()
	r.wait = sync.OnceValue(func() error { return <-result })
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func consume(t testing.TB, client *keelmq.Client, from keelmq.Destination, handle keelmq.Handler, options ...keelmq.ConsumeOption) *run {
	return start(t, func(ctx context.Context, subscribed keelmq.ConsumeOption) error {
		return client.Consume(ctx, from, handle, append(options, subscribed)...)
	})
}

func (r *run) stop() error {
	r.cancel()
	return r.wait()
}

// collect returns a handler that passes its messages on.
func collect() (keelmq.Handler, chan *keelmq.Message) {
	got := make(chan *keelmq.Message, 100_000)
	return func(_ context.Context, m *keelmq.Message) error {
		got <- m
		return nil
	}, got
}

func take(t testing.TB, from <-chan *keelmq.Message, n int) (messages []*keelmq.Message) {
	t.Helper()
	for range n {
		messages = append(messages, await(t, from))
	}
	return messages
}

func accept(context.Context, *keelmq.Message) error { return nil }

var errBoom = errors.New("boom")
