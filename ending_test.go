package keelmq

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// wantEnd fails the test unless done yields within a time that no load explains.
func wantEnd(t *testing.T, done <-chan error, what string) {
	t.Helper()
	select {
	case err := <-done:
		t.Logf("%s returned %v", what, err)
	case <-time.After(15 * time.Second):
		t.Fatalf("%s has not returned", what)
	}
}

func TestCloseEndsWhenAConsumersCallbackCallsIt(t *testing.T) {
	for _, callback := range []string{"Alert", "OnSubscribed"} {
		t.Run(callback, func(t *testing.T) {
			t.Parallel()
			address := listen(t, nil, func(p *peer, command openwire.Command) bool {
				if info, ok := command.(*openwire.ConsumerInfo); ok {
					p.send(dispatchTo(info.ConsumerID, 1, 1))
				}
				return true
			})
			var client *Client
			closed, consumed := make(chan error, 1), make(chan error, 1)
			closeClient := func() { closed <- client.Close() }
			option, hooks := OnSubscribed(closeClient), Hooks{}
			if callback == "Alert" {
				option, hooks.Alert = StuckAfter(10*time.Millisecond), func(*Message, error) { closeClient() }
			}
			client, err := New("tcp://"+address+"?jms.closeTimeout=100", quiet, WithHooks(hooks))
			if err != nil {
				t.Fatal(err)
			}
			go func() {
				consumed <- client.Consume(context.Background(), queue, func(ctx context.Context, _ *Message) error {
					<-ctx.Done()
					return ctx.Err()
				}, option)
			}()
			wantEnd(t, closed, "Close")
			wantEnd(t, consumed, "Consume")
		})
	}
}

// Each way in which a send can end is noticed on another goroutine.
func TestCloseEndsWhenTheDoneFunctionOfASendCallsIt(t *testing.T) {
	for _, end := range []string{"Send", "confirmed", "unanswered", "connection lost", "closed"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			var lost atomic.Bool
			address := listen(t, nil, func(p *peer, command openwire.Command) bool {
				_, isMessage := command.(*openwire.Message)
				if lost.CompareAndSwap(false, isMessage && end == "connection lost"); lost.Load() {
					p.Close()
				}
				return !isMessage || end == "Send" || end == "confirmed"
			})
			options := map[string]string{"unanswered": "&sendTimeout=50", "connection lost": "&maxReconnectAttempts=1"}[end]
			var client *Client
			closed := make(chan error, 2)
			client, err := New("tcp://"+address+"?jms.closeTimeout=100"+options, quiet, WithHooks(Hooks{
				Send: func(context.Context, Destination, *Message) func(error) {
					return func(error) { closed <- client.Close() }
				},
			}))
			if err != nil {
				t.Fatal(err)
			}
			go func() {
				if end == "Send" {
					_ = client.Send(t.Context(), queue, Text("a")) // done has the outcome
				} else if _, err := client.SendAsync(t.Context(), queue, Text("a")); err == nil && end == "closed" {
					client.Close()
				}
			}()
			wantEnd(t, closed, "Close")
		})
	}
}

func TestCloseDoesNotLingerOnABrokerThatHasStoppedReading(t *testing.T) {
	stalled := make(chan struct{})
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		if m, ok := command.(*openwire.Message); ok && m.BodyType == openwire.BodyText {
			close(stalled)
			<-t.Context().Done()
			p.Close()
		}
		return true
	})+"?soLinger=60&jms.closeTimeout=200")
	if _, err := client.SendAsync(ctx, queue, Text("a")); err != nil {
		t.Fatal(err)
	}
	<-stalled
	if _, err := client.SendAsync(ctx, queue, Bytes(make([]byte, 16<<20))); err != nil {
		t.Fatal(err)
	}
	closed := make(chan error, 1)
	go func() { closed <- client.Close() }()
	wantEnd(t, closed, "Close")
}

// ActiveMQ gives this answer for any failure in or after the store's commit, when the record may be on disk.
func TestCommitThatFailsInTheStoreIsInDoubt(t *testing.T) {
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		if info, ok := command.(*openwire.TransactionInfo); ok && info.Operation == openwire.TxCommitOnePhase {
			return p.refuse(command, openwire.ClassXA, "STORE COMMIT FAILED: Transaction rolled back")
		}
		return true
	}))
	err := client.Transact(ctx, func(ctx context.Context, tx *Tx) error { return tx.Send(ctx, queue, Text("a")) })
	if !errors.Is(err, ErrCommitInDoubt) {
		t.Errorf("got the error %v", err)
	}
}

// Each connection numbers its commands from 1, so a send's old number can be that of a new call.
func TestSendGivenUpInAFailoverTakesNoOtherCallsAnswer(t *testing.T) {
	client, ctx := open(t, "tcp://"+listen(t, nil, func(_ *peer, command openwire.Command) bool {
		m, isMessage := command.(*openwire.Message)
		_, isPing := command.(*openwire.SessionInfo)
		return !isPing && (!isMessage || m.JMSType != "withhold")
	})+"?jms.closeTimeout=100")
	overtaken, err := client.SendAsync(ctx, queue, &Message{Type: "withhold"})
	if err := errors.Join(err, client.Send(ctx, queue, &Message{})); err != nil {
		t.Fatal(err)
	}

	const pings = 5
	client.sender.mu.Lock() // so that the pings reach the new connection first
	client.sender.conn.fail(errors.New("cut"))
	conn, err := client.sends.await(ctx)
	for i := 0; i < pings && err == nil; i++ {
		err = conn.request(conn.sessionInfo(), make(answerChannel, 1))
	}
	if client.sender.mu.Unlock(); err != nil {
		t.Fatal(err)
	}
	if err := overtaken.Wait(ctx); !errors.Is(err, errOvertaken) {
		t.Fatalf("got the error %v", err)
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if len(conn.calls) != pings {
		t.Errorf("%d of %d calls can still be answered", len(conn.calls), pings)
	}
}

// onWrite is a log's destination.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestCloseEndsWhicheverCallbackCallsIt(t *testing.T) {
	for _, callback := range []string{"Consume", "ConsumeTx", "Receive", "Transact", "Browse", "Send hook", "Handle hook", "Handle done", "Alert of a drop", "logger"} {
		t.Run(callback, func(t *testing.T) {
			t.Parallel()
			address := listen(t, nil, func(p *peer, command openwire.Command) bool {
				if info, ok := command.(*openwire.ConsumerInfo); ok {
					d := dispatchTo(info.ConsumerID, 1, 1)
					d.Message.Persistent = false
					p.send(d)
				} else if _, isMessage := command.(*openwire.Message); isMessage && callback == "logger" {
					p.Close()
				}
				return true
			})
			var client *Client
			created, closed, returned := make(chan struct{}), make(chan error, 100), make(chan error, 1)
			closeIn := func(place string) {
				if <-created; place == callback {
					closed <- client.Close()
				}
			}
			client, err := New("tcp://"+address+"?jms.closeTimeout=100", WithHooks(Hooks{
				Send: func(context.Context, Destination, *Message) func(error) {
					closeIn("Send hook")
					return nil
				},
				Handle: func(ctx context.Context, _ []*Message) (context.Context, func(error)) {
					closeIn("Handle hook")
					return ctx, func(error) { closeIn("Handle done") }
				},
				Alert: func(*Message, error) { closeIn("Alert of a drop") },
			}), WithLogger(slog.New(slog.NewTextHandler(onWrite(func() { closeIn("logger") }), nil))))
			if close(created); err != nil {
				t.Fatal(err)
			}
			reject := func(place string) error {
				closeIn(place)
				return Reject(nil)
			}
			go func() {
				switch ctx := t.Context(); callback {
				case "ConsumeTx":
					returned <- client.ConsumeTx(ctx, queue, func(context.Context, *Tx, *Message) error { return reject("ConsumeTx") })
				case "Receive":
					returned <- client.Receive(ctx, queue, func(context.Context, *Message) error { return reject("Receive") })
				case "Transact":
					returned <- client.Transact(ctx, func(context.Context, *Tx) error { return reject("Transact") })
				case "Browse":
					for range client.Browse(ctx, queue) {
						closeIn("Browse")
					}
					returned <- nil
				case "Send hook", "logger":
					returned <- client.Send(ctx, queue, Text("a"))
				default:
					returned <- client.Consume(ctx, queue, func(context.Context, *Message) error { return reject("Consume") })
				}
			}()
			wantEnd(t, closed, "Close")
			wantEnd(t, returned, "the call")
		})
	}
}
