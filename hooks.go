package keelmq

import (
	"context"
	"maps"

	"github.com/keelmq/keelmq/internal/openwire"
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
	if c.hooks.Alert != nil {
		m, _ := decode(d, c.endpoints[0].maxFrameBytes) // if the body is the trouble, the headers still help
		c.hooks.Alert(m, err)
	}
}

func (c *Client) beforeSend(ctx context.Context, to Destination, m *Message) (*Message, func(error)) {
	if c.hooks.Send == nil || m == nil {
		return m, nil
	}
	own := *m
	own.Properties = make(map[string]any, len(m.Properties))
	maps.Copy(own.Properties, m.Properties)
	return &own, c.hooks.Send(ctx, to, &own)
}
