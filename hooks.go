package keelmq

import (
	"context"
	"maps"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Hooks let a program add metrics, tracing and alerts. Any of them may be nil, as may the functions
// that they return. They are called from many goroutines and must return quickly. One may call
// [Client.Close], which then may take all of jms.closeTimeout.
type Hooks struct {
	// Send is called before each send, with a copy of the message whose Properties are not nil and
	// may be changed. The function that it returns is called once, with the outcome: before Send
	// returns, or for SendAsync on a goroutine of its own.
	Send func(ctx context.Context, to Destination, m *Message) (done func(error))

	// Handle is called before each call of a handler, with its message or its batch. The handler gets
	// the context that Handle returns, and done gets the handler's result.
	Handle func(ctx context.Context, messages []*Message) (_ context.Context, done func(error))

	// Alert is called, besides the log, for what needs a person: err matches [ErrStuck] or [ErrDropped].
	Alert func(m *Message, err error)

	// Health is called each time [Health.Connected] changes, one call at a time and in order.
	Health func(Health)
}

func (c *Client) alert(d *openwire.MessageDispatch, err error) {
	for _, hooks := range c.hooks {
		if hooks.Alert != nil {
			m, _ := decode(d, c.endpoints[0].maxFrameBytes) // if the body is the trouble, the headers still help
			hooks.Alert(m, err)
		}
	}
}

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

// healthHook returns a function that calls every Health hook, or nil if there is none.
func (c *Client) healthHook() (hook func(Health)) {
	for _, hooks := range c.hooks {
		hook = inTurn(hook, hooks.Health)
	}
	return hook
}

// inTurn returns a function that calls first and then second. Either may be nil, and if both are, so is the result.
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
