//go:build interop && linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

// client is one kind of client, with one connection at a time. What its subscriptions receive goes to the ledger.
type client interface {
	// connect is given a context that ends when the socket is cut.
	connect(ctx context.Context, addr, clientID string) error
	send(m message) error
	transact(commit bool, messages []message) error
	listen(s source) error
	stopListening() error
	unsubscribe(durable string) error
	// ask sends to the queue of questions, and waits for the answer on a temporary queue.
	ask() error
	close() error
}

type message struct {
	to, label string
	padding   int
	// tag is a property for selectors.
	tag           string
	ttl, delay    time.Duration
	nonPersistent bool
	keyed         bool
}

// body says how long it is.
func (m message) body() string {
	return fmt.Sprintf("%s %d %s", m.label, m.padding, strings.Repeat(".", m.padding))
}

type source struct {
	from, tag, durable string
	transacted         bool
}

func (s source) selector() string {
	if s.tag == "" {
		return ""
	}
	return "tag = '" + s.tag + "'"
}

const (
	work        = "queue://work"
	parked      = "queue://parked"
	questions   = "queue://questions"
	unread      = "queue://unread"
	deadLetters = "queue://ActiveMQ.DLQ"
	news        = "topic://news"
)

// visitPause sets the pace, at which the broker and all clients together take about a quarter of a core.
const visitPause = 700 * time.Millisecond

// visitor connects, does a few things and leaves, over and over.
type visitor struct {
	name   string
	client client
	relay  *testbroker.Relay
	book   *ledger
	random *rand.Rand

	visits, cuts, messages int
	// durable is the subscription that may be left from an earlier visit, and owed what it was confirmed to hold.
	durable string
	owed    []message
}

func (v *visitor) run(ctx context.Context) error {
	for ctx.Err() == nil {
		activities := []func(context.Context) error{v.sendWork, v.consumeWork, v.transact, v.hearNews, v.keepDurable, v.ask}
		v.random.Shuffle(len(activities), func(i, j int) { activities[i], activities[j] = activities[j], activities[i] })
		if err := v.visit(v.random.IntN(3) == 0, activities); err != nil {
			return err
		}
		time.Sleep(visitPause)
	}
	return v.visit(false, []func(context.Context) error{v.removeDurable})
}

func (v *visitor) visit(unlucky bool, activities []func(context.Context) error) (err error) {
	v.visits++
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// The broker refuses the client id until it has noticed that the last socket is gone.
	for deadline := time.Now().Add(patience); ; time.Sleep(visitPause) {
		if err = v.client.connect(ctx, v.relay.Addr(), v.name); err == nil {
			break
		} else if time.Now().After(deadline) {
			return fmt.Errorf("connect: %w", err)
		}
	}
	cut := make(chan struct{})
	if unlucky {
		v.cuts++
		if v.random.IntN(4) == 0 {
			v.relay.StallUp(v.random.Int64N(20_000)) // so that the cut comes within a frame
		}
		time.AfterFunc(time.Duration(v.random.IntN(150))*time.Millisecond, func() {
			cancel()
			v.relay.Cut()
			close(cut)
		})
	}
	for _, activity := range activities {
		if err = activity(ctx); err != nil {
			break
		}
	}
	if !unlucky || err != nil && ctx.Err() == nil {
		return errors.Join(err, v.client.close())
	}
	<-cut
	_ = v.client.close() // it has nobody to say goodbye to
	v.relay.Mend()
	return nil
}

func (v *visitor) message(to string) message {
	v.messages++
	return message{to: to, label: fmt.Sprint(v.name, "-", v.messages), padding: v.random.IntN(2000), tag: v.colour()}
}

func (v *visitor) colour() string { return []string{"red", "green", "blue"}[v.random.IntN(3)] }

func (v *visitor) sendWork(context.Context) error {
	for range 8 {
		m := v.message(work)
		switch n := v.random.IntN(100); {
		case n == 0:
			m.padding = 2 << 20
		case n < 5:
			m.padding = 100 << 10
		case n < 15:
			m.delay = time.Second
		case n < 25:
			m.to, m.ttl = unread, 100*time.Millisecond // it arrives as a dead letter
		case n < 45:
			m.keyed = true
		case n < 60:
			m.nonPersistent = true
		}
		if err := v.client.send(m); err != nil {
			return fmt.Errorf("send: %w", err)
		}
		v.book.confirmed(m)
	}
	return nil
}

func (v *visitor) transact(context.Context) error {
	commit, messages := v.random.IntN(3) > 0, []message{v.message(work), v.message(work), v.message(work)}
	for i := range messages {
		if !commit {
			messages[i].label = rolledBack
		}
	}
	err := v.client.transact(commit, messages)
	if err == nil && commit {
		v.book.confirmed(messages...)
	}
	return wrap("transact", err)
}

func (v *visitor) consumeWork(context.Context) error {
	s := source{from: work, transacted: v.random.IntN(4) == 0}
	switch v.random.IntN(4) {
	case 0:
		s.from = deadLetters
	case 1:
		s.tag = v.colour()
	}
	return v.listening(s, func() error {
		time.Sleep(100 * time.Millisecond)
		return nil
	})
}

func (v *visitor) listening(s source, meanwhile func() error) error {
	if err := v.client.listen(s); err != nil {
		return fmt.Errorf("listen to %s: %w", s.from, err)
	}
	if err := meanwhile(); err != nil {
		return err
	}
	return wrap("stop listening", v.client.stopListening())
}

func (v *visitor) hearNews(ctx context.Context) error {
	m := v.message(news)
	m.tag, m.nonPersistent = m.label, v.random.IntN(2) == 0
	return v.listening(source{from: news, tag: m.tag}, func() error {
		if err := v.client.send(m); err != nil {
			return fmt.Errorf("publish: %w", err)
		}
		return v.book.await(ctx, m)
	})
}

// keepDurable leaves a new subscription with a message in it, in place of the last.
func (v *visitor) keepDurable(ctx context.Context) error {
	if err := v.removeDurable(ctx); err != nil {
		return err
	}
	m := v.message(news)
	m.tag, v.durable = m.label, m.label
	err := v.listening(source{from: news, tag: v.durable, durable: v.durable}, func() error { return nil })
	if err == nil {
		err = wrap("publish", v.client.send(m))
	}
	if err == nil {
		v.book.confirmed(m)
		v.owed = []message{m}
	}
	return err
}

func (v *visitor) removeDurable(ctx context.Context) error {
	if v.durable == "" {
		return nil
	}
	err := v.listening(source{from: news, tag: v.durable, durable: v.durable}, func() error { return v.book.await(ctx, v.owed...) })
	if err == nil {
		err = wrap("unsubscribe", v.client.unsubscribe(v.durable))
	}
	if err == nil {
		v.durable, v.owed = "", nil
	}
	return err
}

func (v *visitor) ask(context.Context) error { return wrap("ask", v.client.ask()) }

func wrap(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
