package keelmq

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Request sends m and returns the reply. Each request has a temporary queue of its own as ReplyTo, so
// any JMS responder will do, however it sets the correlation id.
//
// The wait ends at ctx's deadline or, if it has none, after jms.requestTimeout, with an error that
// matches [ErrNoMessage]. The request expires at the same time. If the connection is lost, the reply
// queue goes with it and Request fails at once, with [ErrOutcomeUnknown] if m may have been sent.
func (c *Client) Request(ctx context.Context, to Destination, m *Message) (*Message, error) {
	if err := to.check(); err != nil || m == nil {
		return nil, c.Send(ctx, to, m) // which says what is wrong
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.requestTimeout, timeoutError{"jms.requestTimeout", c.requestTimeout})
		defer cancel()
	}
	var replies *puller
	err := c.pulls.do(ctx, func(conn *conn) (err error) {
		replies, err = conn.openReplyQueue(ctx)
		return err
	})
	if err != nil {
		return nil, failed("request to", to, err)
	}
	defer replies.conn.deleteTemporary(replies.from)
	defer replies.drop(noneSeen)

	request := *m
	request.ReplyTo = replies.from
	if m.TTL > 0 {
		request.TTL, request.Expires = 0, time.Now().Add(m.TTL)
	}
	if deadline, _ := ctx.Deadline(); request.Expires.IsZero() || deadline.Before(request.Expires) {
		request.Expires = deadline
	}
	sendCtx, cancel := replies.conn.bind(ctx)
	defer cancel()
	if err := c.Send(sendCtx, to, &request); err != nil {
		if errors.Is(err, context.Canceled) && ctx.Err() == nil && !replies.conn.working() {
			err = fmt.Errorf("%w: the reply queue has gone: %w", err, replies.conn.err.Unwrap())
		}
		return nil, err
	}

	d, err := replies.next(ctx, time.Time{})
	if isLost(err) {
		err = outcomeUnknown(fmt.Errorf("the reply queue has gone: %w", err))
	}
	if err != nil {
		return nil, failed("request to", to, err)
	}
	replies.conn.tidy(new(replies.ack(d, openwire.AckIndividual)))
	reply, err := decode(d, replies.conn.endpoint.maxFrameBytes)
	if err != nil {
		return nil, failed("request to", to, err)
	}
	return reply, nil
}

func (c *conn) openReplyQueue(ctx context.Context) (*puller, error) {
	name := c.link.id + ":" + strconv.FormatInt(c.link.client.counter.Add(1), 10)
	queue := Destination{openwire.Destination{Kind: openwire.TempQueue, Name: name}}
	create := &openwire.DestinationInfo{ConnectionID: c.id(), Destination: queue.wire, Operation: openwire.DestinationAdd}
	var p *puller
	err := c.call(ctx, create)
	if err == nil {
		p, err = c.openPuller(ctx, queue, &consumeConfig{use: forReceive}, 1)
	}
	if err != nil && create.CommandID != 0 {
		c.deleteTemporary(queue)
	}
	return p, err
}

func (c *conn) deleteTemporary(d Destination) {
	c.tidy(&openwire.DestinationInfo{ConnectionID: c.id(), Destination: d.wire, Operation: openwire.DestinationRemove})
}

// Reply sends reply to request's ReplyTo. Unless reply has a CorrelationID, it gets the request's, or
// else the request's ID, as in Spring. If the requester has gone, and its temporary queue with it,
// Reply logs that and returns nil, so that the request is not handled again.
func (c *Client) Reply(ctx context.Context, request, reply *Message) error {
	return c.reply(ctx, request, reply, c.Send)
}

func (c *Client) reply(ctx context.Context, request, reply *Message, send func(context.Context, Destination, *Message) error) error {
	if request.ReplyTo == (Destination{}) {
		return Reject(fmt.Errorf("keelmq: reply: message %s has no ReplyTo", request.ID))
	}
	if reply != nil && reply.CorrelationID == "" {
		reply = new(*reply)
		if reply.CorrelationID = request.CorrelationID; reply.CorrelationID == "" {
			reply.CorrelationID = request.ID
		}
	}
	err := send(ctx, request.ReplyTo, reply)
	if errors.Is(err, errTemporaryGone) {
		c.log.Info("keelmq: reply not sent, because the requester has gone", "request", request.ID)
		return nil
	}
	return err
}
