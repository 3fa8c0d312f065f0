package keelmq

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"

	"github.com/keelmq/keelmq/internal/client/consume"
	"github.com/keelmq/keelmq/internal/client/failover"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Hooks let a program add metrics, tracing and alerts. Any hook may be nil, and so may a done function
// that a hook returns. Hooks are called from many goroutines and must return quickly. A hook may call
// [Client.Close], but that call can then take all of jms.closeTimeout.
type Hooks struct {
	// Send is called before each send. It gets a copy of the message, whose Properties are not nil and may
	// be changed. done is called once with the outcome. For [Client.Send] that happens before the call
	// returns, and for [Client.SendAsync] on a goroutine of its own.
	Send func(ctx context.Context, to Destination, m *Message) (done func(error))

	// Handle is called before each call of a handler, with its message or its batch. The handler gets
	// the context that Handle returns, and done gets the handler's result.
	Handle func(ctx context.Context, messages []*Message) (_ context.Context, done func(error))

	// Alert is called for a problem that needs a person, which is also logged. err matches [ErrStuck] or
	// [ErrDropped].
	Alert func(m *Message, err error)

	// Health is called each time [Health.Connected] changes, one call at a time and in order.
	Health func(Health)
}

type hookList []Hooks

func (c *Client) alert(d *openwire.MessageDispatch, err error) {
	for _, hooks := range c.hooks {
		if hooks.Alert != nil {
			m, _ := decode(d, c.config.Endpoints[0].MaxFrameBytes) // an unreadable message still has its headers
			hooks.Alert(m, err)
		}
	}
}

// beforeSend calls the Send hooks, and returns the message to send. done is nil if no hook returned one.
func (c *Client) beforeSend(ctx context.Context, to Destination, m *Message) (_ *Message, done func(error)) {
	original := m
	for _, hooks := range c.hooks {
		if hooks.Send == nil || m == nil {
			continue
		}
		if m == original {
			m = new(*original)
			m.SetPriority(m.priority())
			m.Properties = make(map[string]any, len(original.Properties))
			maps.Copy(m.Properties, original.Properties)
		}
		done = inTurn(hooks.Send(ctx, to, m), done)
	}
	return m, done
}

// health returns a function that calls every Health hook, or nil if there is none.
func (l hookList) health() func(failover.Health) {
	var all func(Health)
	for _, hooks := range l {
		all = inTurn(all, hooks.Health)
	}
	if all == nil {
		return nil
	}
	return func(h failover.Health) { all(Health(h)) }
}

// handle calls a handler between the hooks, and turns a panic into an error.
func (c *Client) handle(ctx context.Context, messages []*Message, handler BatchHandler) (err error) {
	var done func(error)
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			c.config.Log.Error("keelmq: handler panicked", "error", err, "stack", string(debug.Stack()))
		}
		if done != nil {
			done(err)
		}
	}()
	for _, hooks := range c.hooks {
		if hooks.Handle != nil {
			var inner func(error)
			ctx, inner = hooks.Handle(ctx, messages)
			done = inTurn(inner, done)
		}
	}
	err = consume.ErrHandlerExited // what done gets if the handler calls runtime.Goexit
	return handler(ctx, messages)
}

// inTurn returns a function that calls first and then second. It skips a nil function, and returns nil if both are nil.
func inTurn[T any](first, second func(T)) func(T) {
	if first == nil {
		return second
	}
	if second == nil {
		return first
	}
	return func(v T) {
		first(v)
		second(v)
	}
}
