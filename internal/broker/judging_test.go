package broker_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/session"
)

// These tests are about a send that waits while its subscribers' costly selectors are evaluated.

// subscribeWithCostlySelector returns the selector, which matches every message.
func (a *app) subscribeWithCostlySelector(topic string, receive func(model.Delivery)) *selector.Selector {
	costly := a.selector(strings.Repeat("a LIKE '%x_y%' OR ", 200) + "TRUE")
	a.subscribe(model.ConsumerSpec{Destination: destination(topic), Selector: costly, Prefetch: 10}, receive)
	return costly
}

// sendCostly sends a message whose one property takes long to scan, without waiting for the outcome.
func (a *app) sendCostly(to string, tx *model.TxID, done func(error)) *model.Message {
	a.sequence++
	m := &model.Message{Header: model.Header{
		ID: model.MessageID{Producer: model.Handle{Connection: a.id}, Sequence: a.sequence}, Destination: destination(to), Persistent: true,
		Properties: a.properties(primitive.Map{"a": primitive.String(strings.Repeat("x", 16<<10))}),
	}}
	a.Call(func(*broker.Broker) { a.producer.Send(m, tx, session.Unawaited, done) })
	return m
}

func TestSharedBranchCannotCommitWithoutASendThatWasLostWhileJudged(t *testing.T) {
	b := newScaleBroker(t)
	a, other, got := b.connect("app"), b.connect("other"), 0
	other.subscribeWithCostlySelector("topic://news", func(model.Delivery) { got++ })
	tx := txID("branch")
	b.Call(func(*broker.Broker) {
		b.must(a.conn.Begin(*tx))
		b.must(other.conn.Begin(*tx))
	})
	other.sendMany(1, "orders", tx, nil)
	a.sendCostly("topic://news", tx, func(error) {})
	var outcome error
	b.Call(func(*broker.Broker) {
		a.conn.Drop()
		other.conn.Commit(*tx, false, func(err error) { outcome = err })
	})
	if b.Settle(); model.CodeOf(outcome) != model.RolledBack {
		t.Errorf("the commit's outcome is %v, and the subscriber got %d messages", outcome, got)
	}
}

func TestJudgedSendDoesNotOvertakeOneThatWasLostWithTheConnection(t *testing.T) {
	b := newScaleBroker(t)
	a, subscriber, got := b.connect("app"), b.connect("subscriber"), 0
	subscriber.subscribeWithCostlySelector("topic://news", func(model.Delivery) { got++ })
	b.Call(func(c *broker.Broker) { c.Disk.SetFull(errors.New("the disk is full")) })
	var first, second error
	a.sendCostly("topic://news,queue://orders", nil, func(err error) { first = err })
	b.Settle()
	a.sendCostly("topic://news", nil, func(err error) { second = err })
	b.Call(func(c *broker.Broker) {
		a.conn.Drop()
		c.Disk.SetFull(nil)
	})
	if b.Settle(); first == nil || second == nil || got != 0 {
		t.Errorf("the sends ended with %v and %v, and the subscriber got %d messages", first, second, got)
	}
}

// A message may stay in a cache or be retained for long, and no budget counts its verdicts.
func TestRoutedMessageKeepsNoVerdicts(t *testing.T) {
	for _, to := range []string{"topic://news", "queue://orders,topic://news"} {
		t.Run(to, func(t *testing.T) {
			b := newScaleBroker(t)
			a := b.connect("app")
			var messages []*model.Message
			receive := func(d model.Delivery) { messages = append(messages, d.Message) }
			costly := a.subscribeWithCostlySelector("topic://news", receive)
			a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Prefetch: 10}, receive)
			sent := a.sendCostly(to, nil, b.must)
			if b.Settle(); len(messages) != 1+strings.Count(to, ",") {
				t.Fatalf("%d messages came", len(messages))
			}
			for _, m := range append(messages, sent) {
				if _, known := m.Verdict(costly); known {
					t.Errorf("the message to %s keeps its verdicts", m.Destination)
				}
			}
		})
	}
}

func TestTransactionKeepsABoundedNumberOfVerdicts(t *testing.T) {
	const subscribers, sends = 1000, 40
	b := newScaleBroker(t)
	a, subscriber, tx := b.connect("app"), b.connect("subscriber"), txID("1")
	var last *selector.Selector
	for i := range subscribers {
		last = b.selector(fmt.Sprint("b > ", i))
		subscriber.subscribe(model.ConsumerSpec{Destination: destination("topic://news"), Selector: last}, nil)
	}
	b.Call(func(*broker.Broker) { b.must(a.conn.Begin(*tx)) })
	kept := 0
	for range sends {
		m := a.sendCostly("topic://news", tx, b.must)
		b.Settle()
		if _, known := m.Verdict(last); known {
			kept++
		}
	}
	if kept == 0 || kept > sends/2 {
		t.Errorf("%d of %d messages keep their verdicts", kept, sends)
	}
}
