package keelmq

import (
	"context"
	"fmt"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Consume calls handle for each message until ctx ends. It starts whether or not a broker is up and
// outlives any outage. It returns early only for what waiting cannot cure: refused credentials or
// rights, a bad selector or destination, or [Client.Close].
//
// A message is acknowledged after its handler returns nil. After an error or a panic it is tried again
// later (see [Retry]) and in the end dead-lettered, and meanwhile holds back only its own group.
//
// When ctx ends, Consume starts no more handlers, lets those that are running finish (see [Grace]),
// has the broker confirm their acknowledgements, gives back the other messages, and returns nil. It
// returns an error if a handler would not stop, or if a connected broker did not confirm in time.
func (c *Client) Consume(ctx context.Context, from Destination, handle Handler, options ...ConsumeOption) error {
	k := new(consumer)
	if handle != nil {
		k.handler = func(ctx context.Context, batch []*Message) error { return handle(ctx, batch[0]) }
	}
	return c.consume(ctx, from, forSingle, options, k)
}

// ConsumeBatch is [Client.Consume] for a handler that takes several messages at once; see [Batch]. A
// batch that fails is tried again in halves, and only a message that fails alone uses an attempt. So
// one bad message does not dead-letter the others, but they may be handled more than once.
func (c *Client) ConsumeBatch(ctx context.Context, from Destination, handle BatchHandler, options ...ConsumeOption) error {
	return c.consume(ctx, from, forBatch, options, &consumer{handler: handle})
}

// ConsumeTx is [Client.Consume] with a transaction for each call of the handler. A commit in doubt
// needs no care: either it took effect, or the message comes again and nothing was sent.
func (c *Client) ConsumeTx(ctx context.Context, from Destination, handle TxHandler, options ...ConsumeOption) error {
	return c.consume(ctx, from, forSingle, options, &consumer{txHandler: handle})
}

// Unsubscribe deletes a durable subscription and its messages. The broker refuses if the subscription
// is in use or does not exist.
func (c *Client) Unsubscribe(ctx context.Context, name string) error {
	err := errNoClientID
	if c.named != nil {
		var conn *conn
		if conn, err = c.named.await(ctx); err == nil {
			remove := &openwire.RemoveSubscriptionInfo{ConnectionID: conn.id(), SubscriptionName: name, ClientID: c.clientID}
			if err = conn.call(ctx, remove); inDoubt(remove, err) {
				err = outcomeUnknown(err)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("keelmq: unsubscribe %q: %w", name, err)
	}
	return nil
}
