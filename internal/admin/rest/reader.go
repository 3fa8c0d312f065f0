package rest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/session"
)

// reader is a session with one consumer, which takes a message only when a request asks for one. It implements
// session.Output. Its methods run under the broker's lock, and requests use only its channels and kept without that lock.
type reader struct {
	clock    *clock.Clock
	session  *session.Session
	receiver *session.Receiver
	selector string
	// kept is set for a subscription to a topic that collects messages between requests. forget removes it from its table.
	kept   bool
	forget func()

	// turn is full while a request is using the consumer.
	turn chan struct{}
	// arrivals has the answer to the latest pull.
	arrivals chan model.Delivery
	ended    context.Context
	end      context.CancelCauseFunc

	// held is a message that has been delivered, and that no request has written yet.
	held *model.Delivery
	// visits counts the requests that have the turn or wait for it.
	visits int
	// claimed is set once the client has shown that it can name the subscription again.
	claimed bool
	idle    clock.Timer
}

const (
	// maxIdle is how long a subscription outlasts its client's last request.
	maxIdle = 30 * time.Minute
	// maxUnclaimed is shorter, since a client that keeps no cookies leaves a subscription behind with each request.
	maxUnclaimed = time.Minute
)

var errUnsubscribed = errors.New("the client has unsubscribed")

func openReader(b *broker.Broker, info model.ConnInfo, from model.Destination, sel *selector.Selector, keep bool) (_ *reader, err error) {
	rd := &reader{
		clock: b.Clock, selector: model.SelectorText(sel), forget: func() {},
		turn: make(chan struct{}, 1), arrivals: make(chan model.Delivery, 1),
	}
	rd.ended, rd.end = context.WithCancelCause(context.Background())
	rd.idle.Fire = rd.close
	info.ID, info.Protocol = "ID:http-"+rand.Text(), "http"
	info.ClientID = info.ID
	if rd.session, err = session.Open(b, info, rd); err != nil {
		return nil, err
	}
	spec := model.ConsumerSpec{Handle: model.Handle{Connection: info.ID, Session: 1, Value: 1}, Destination: from, Selector: sel, OneRequest: !keep}
	if rd.receiver, err = rd.session.OpenReceiver(spec); err != nil {
		rd.close()
		return nil, err
	}
	return rd, nil
}

// renew gives a kept subscription the login of a later request, which may have other rights than the first.
func (rd *reader) renew(b *broker.Broker, who model.Principal, topics []model.Destination) error {
	user := b.Rights.User(who)
	err := user.CheckLogin()
	for _, topic := range topics {
		err = cmp.Or(err, user.May(model.Read, topic))
	}
	if err == nil && user.Checked() {
		rd.session.Renew(who)
	}
	return err
}

// Deliver reports no room after a message, so that the broker counts a large one against its memory until it is written.
func (rd *reader) Deliver(d model.Delivery) (room bool) {
	if d.Message != nil {
		rd.held = &d
	}
	rd.dropArrival()
	rd.arrivals <- d
	return d.Message == nil
}

func (rd *reader) Resume() {}

func (rd *reader) Evict(reason error) {
	rd.clock.Stop(&rd.idle)
	rd.forget()
	rd.end(reason)
}

func (rd *reader) dropArrival() {
	select {
	case <-rd.arrivals:
	default:
	}
}

func (rd *reader) enter(claims bool) {
	rd.visits++
	rd.claimed = rd.claimed || claims
	rd.clock.Stop(&rd.idle)
}

// pull starts with a message that came for a request whose client had gone.
func (rd *reader) pull(timeout time.Duration) {
	switch rd.dropArrival(); {
	case rd.session.Closed():
	case rd.held != nil:
		rd.arrivals <- *rd.held
	default:
		rd.receiver.Pull(timeout)
	}
}

// settle acknowledges a message that has been written. Any other message returns to its queue when the reader closes, or
// waits in a subscription for the next request.
func (rd *reader) settle(result outcome) {
	if rd.held == nil || rd.session.Closed() {
		return
	}
	// The calls below fail only for a message that the consumer does not hold.
	ref := rd.held.Ref()
	switch message := (model.Range{First: ref, Last: ref}); {
	case result == written:
		_ = rd.receiver.Accept(ref, nil)
	case result == unwritable && rd.kept:
		// No other client could take this copy, and it would block the subscription for good.
		_ = rd.receiver.Reject(message, nil, model.Rejection{Cause: "the message cannot be written as an HTTP answer"})
	case result == halfWritten:
		_ = rd.receiver.MarkSeen(message)
		rd.held.Redeliveries++
		return
	default:
		return
	}
	rd.held = nil
	rd.session.Drained()
}

func (rd *reader) leave(last bool) {
	switch rd.visits--; {
	case rd.session.Closed():
	case !rd.kept, last && rd.visits == 0:
		rd.close()
	case rd.visits > 0:
	case rd.claimed:
		rd.clock.Set(&rd.idle, maxIdle)
	default:
		rd.clock.Set(&rd.idle, maxUnclaimed)
	}
}

func (rd *reader) close() {
	rd.Evict(errUnsubscribed)
	rd.session.Close(model.Seen{}, func() {})
}
