package rest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/node"
)

const (
	// maxWait is ActiveMQ's default for readTimeout, and its limit.
	maxWait = 20 * time.Second
	// turnWait is how long a request waits for an earlier one of its client to finish with their subscription.
	turnWait = 5 * time.Second
	// maxConsuming leaves half of the listener's connections for other requests.
	maxConsuming = 512
	// sessionCookie names a client that has no clientId.
	sessionCookie = "JSESSIONID"
)

// A visit is one request for a message. The request's goroutine writes the message, and only then acknowledges it.
type visit struct {
	Caller
	ctx      context.Context
	term     *node.Term
	kept     *subscriptions
	address  string
	client   client
	name     func(*broker.Broker) model.Destination
	selector *selector.Selector
	wait     time.Duration
	oneShot  bool
	// newCookie is set if the client's name has been made up for this request.
	newCookie bool

	// The broker's lock guards these two.
	reader *reader
	over   bool
}

// outcome is what has become of a visit's message.
type outcome uint8

const (
	// unanswered is a visit that has written nothing, and halfWritten one whose client may have had the message.
	unanswered outcome = iota
	halfWritten
	// unwritable is a message that cannot be put in an answer.
	unwritable
	noMessage
	written
)

func (e *Endpoint) consume(w http.ResponseWriter, r *http.Request, c Caller, term *node.Term, p parameters) error {
	defer e.consuming.Add(-1)
	if e.consuming.Add(1) > maxConsuming {
		return model.Refuse(model.LimitReached, "%d requests are waiting for messages: use fewer, or a STOMP client", maxConsuming)
	}
	v := &visit{Caller: c, ctx: r.Context(), term: term, kept: e.subscriptionsOf(term), address: r.RemoteAddr}
	if err := v.read(r, p); err != nil {
		return err
	}
	result, hasTurn := unanswered, false
	defer func() { c.Settle(func(*broker.Broker) { v.leave(result, hasTurn) }) }()

	var openErr error
	if err := c.Locked(func(b *broker.Broker) { openErr = v.open(b) }); err != nil {
		return err
	} else if openErr != nil {
		return openErr
	}
	if err := v.awaitTurn(); err != nil {
		return err
	}
	hasTurn = true
	if v.newCookie && v.reader.kept {
		http.SetCookie(w, &http.Cookie{Name: sessionCookie, Value: v.client.id, Path: Path, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode})
	}
	delivery, err := v.receive()
	if err != nil {
		return err
	}
	if delivery.Message == nil {
		result = noMessage
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	a, err := newAnswer(c, &delivery, p)
	switch {
	case v.ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ErrInterrupted, v.ctx.Err())
	case err != nil:
		result = unwritable
		return err
	case a.write(w) != nil:
		result = halfWritten
	default:
		result = written
	}
	return nil
}

func (v *visit) read(r *http.Request, p parameters) error {
	d, err := p.destination()
	if err != nil {
		return err
	}
	if v.name, err = v.ParseName(d); err != nil {
		return err
	}
	// ActiveMQ reads only the header. To ignore the parameter would consume the wrong messages.
	if text := cmp.Or(r.Header.Get("selector"), p.Get("selector")); strings.TrimSpace(text) != "" {
		if v.selector, err = selector.Parse(text); err != nil {
			return invalid("the selector cannot be read: %v", err)
		}
	}
	millis, err := p.number("readTimeout", -1, math.MinInt64, math.MaxInt64)
	if v.wait = maxWait; millis >= 0 && millis < maxWait.Milliseconds() {
		v.wait = time.Duration(millis) * time.Millisecond
	}
	if expires := v.Principal().Expires; !expires.IsZero() {
		v.wait = min(v.wait, time.Until(expires))
	}
	v.oneShot, v.client = strings.EqualFold(p.Get("oneShot"), "true"), client{v.Principal().Name, p.Get("clientId")}
	if cookie, missing := r.Cookie(sessionCookie); v.client.id == "" && missing == nil {
		v.client.id = cookie.Value
	}
	if v.newCookie = v.client.id == ""; v.newCookie {
		v.client.id = rand.Text()
	}
	return cmp.Or(err, model.CheckName(model.MessageInvalid, "the clientId", v.client.id))
}

// open finds the client's subscription, or opens a reader. It runs under the broker's lock.
//
// A reader of a queue lasts for one request, since the queue keeps the messages meanwhile. ActiveMQ's
// lasts, and holds a whole prefetch of messages that no other client can then have.
func (v *visit) open(b *broker.Broker) (err error) {
	if v.over {
		return ErrInterrupted
	}
	name := v.name(b)
	members, err := model.AppendMembers(nil, name)
	if err != nil {
		return err
	}
	key := subscriptionKey{v.client, name}
	rd := v.kept.find(key)
	// Each request logs in by itself. So a subscription outlasts the token that opened it, and a token's end only shortens the wait.
	who := v.Principal()
	who.Expires, who.RecheckAt = time.Time{}, time.Time{}
	if rd == nil {
		keep := !v.oneShot && !slices.ContainsFunc(members, model.Destination.IsQueue)
		if keep {
			if err := v.kept.makeRoom(); err != nil {
				return err
			}
		}
		if rd, err = openReader(b, model.ConnInfo{User: v.client.user, Login: &who, Address: v.address}, name, v.selector, keep); err != nil {
			return err
		}
		if keep {
			v.kept.add(key, rd)
		}
	} else if v.selector != nil && v.selector.String() != rd.selector {
		return model.Refuse(model.Refused, "this client's subscription to %s has another selector: unsubscribe first, or use another clientId", name)
	} else if err := rd.renew(b, who, members); err != nil {
		return err
	}
	rd.enter(!v.newCookie)
	v.reader = rd
	return nil
}

func (v *visit) awaitTurn() error {
	select {
	case v.reader.turn <- struct{}{}:
		return nil
	case <-time.After(turnWait):
		return model.Refuse(model.Refused, "another request of this client is waiting on the same topic: make one at a time, or give each its own clientId")
	case <-v.ctx.Done():
		return fmt.Errorf("%w: %w", ErrInterrupted, v.ctx.Err())
	}
}

// receive first asks for a message that is already queued, so that a short wait does not end while the store is still reading it.
func (v *visit) receive() (model.Delivery, error) {
	deadline := time.Now().Add(v.wait)
	delivery, err := v.pull(-1)
	if left := time.Until(deadline); err == nil && delivery.Message == nil && left > 0 {
		return v.pull(left)
	}
	return delivery, err
}

func (v *visit) pull(timeout time.Duration) (model.Delivery, error) {
	rd := v.reader
	if err := v.Locked(func(*broker.Broker) {
		if !v.over {
			rd.pull(timeout)
		}
	}); err != nil {
		return model.Delivery{}, err
	}
	var cause error
	select {
	case delivery := <-rd.arrivals:
		return delivery, nil
	case <-rd.ended.Done():
		if cause = context.Cause(rd.ended); model.CodeOf(cause) == model.Denied {
			return model.Delivery{}, cause
		}
	case <-v.term.Context().Done():
		cause = context.Cause(v.term.Context())
	case <-v.ctx.Done():
		cause = v.ctx.Err()
	}
	return model.Delivery{}, fmt.Errorf("%w: %w", ErrInterrupted, cause)
}

// leave settles the visit's message. It runs under the broker's lock.
func (v *visit) leave(result outcome, hasTurn bool) {
	rd := v.reader
	if v.over = true; rd == nil {
		return
	}
	if hasTurn {
		rd.settle(result)
		<-rd.turn
	}
	rd.leave(v.oneShot && result >= noMessage)
}
