package amqp

import (
	"math"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// outcomeOf returns the fallback, and false, for a state that is not an outcome.
func outcomeOf(s *wire.State, fallback session.Outcome) (outcome session.Outcome, terminal bool) {
	switch {
	case s.Outcome == wire.Accepted:
		return session.Accepted, true
	case s.Outcome == wire.Rejected, s.UndeliverableHere:
		return session.Rejected, true
	case s.DeliveryFailed:
		return session.Retried, true
	case s.Outcome == wire.Released, s.Outcome == wire.Modified:
		return session.Released, true
	}
	return fallback, false
}

// causeOf returns what a dead letter says about its rejection.
func causeOf(s *wire.State) string {
	switch {
	case s.Error != nil:
		text := s.Error.Error()
		return primitive.KeepEveryByte(text[:min(len(text), model.MaxCauseBytes)])
	case s.UndeliverableHere:
		return "the receiver marked the message as undeliverable"
	case s.Outcome == wire.Rejected:
		return "the receiver rejected the message"
	}
	return ""
}

// dispose handles a disposition.
func (ch *channel) dispose(d *wire.Disposition) {
	if d.Role == wire.Sender {
		return // the broker settles each of the client's deliveries as it gives the outcome
	}
	if d.Last-d.First > math.MaxInt32 && d.Last < d.First {
		ch.conn.failTransaction(d.State.TxID, errSessionEnded)
		ch.endWith(wire.InvalidField.Errorf("the disposition's range starts at %d, after its end at %d", d.First, d.Last))
		return
	}
	c := ch.conn
	outcome, terminal := outcomeOf(&d.State, session.Retried)
	how := session.Settlement{Outcome: outcome, Cause: causeOf(&d.State), Annotations: convert.ReceiversAnnotations(wire.Value(d.State.Annotations))}
	var tx *transaction
	if d.State.TxID != "" {
		if tx = c.transactions[d.State.TxID]; tx != nil && terminal {
			how.Tx, how.Unsettled = &tx.id, !d.Settled
			if ch.window.mayHaveAbandoned(d.First, d.Last) {
				c.Session.Fail(tx.id, errLinkEnded)
			}
		} else {
			// The transaction has ended, or there is no outcome. If the client forgets the messages, they are offered again.
			tx, how.Outcome, terminal = nil, session.Retried, false
		}
	}
	if !terminal && !d.Settled {
		return
	}
	links, inOthers := ch.collect(d, tx)
	var taken int64
	for _, sent := range inOthers {
		// The outcome in the transaction stands. This only says that a rollback must offer the message again.
		_ = sent.link.receiver.Settle([]model.MessageRef{sent.ref}, session.Settlement{Tx: &sent.tx.id}) // a transaction that is ending needs no more
	}
	for _, l := range links {
		if d.State == (wire.State{}) {
			how.Outcome = l.defaultOutcome
		}
		count := len(l.batch)
		if err := l.settleBatch(how); err != nil {
			l.detachWith(errorOf(err))
		} else {
			taken += int64(count)
		}
	}
	if !d.Settled && tx == nil {
		answer := &wire.Disposition{Role: wire.Sender, First: d.First, Last: d.Last, Settled: true}
		if taken > int64(d.Last-d.First) { // otherwise some of the messages were no longer the client's, and the outcome is not theirs
			answer.State.Outcome = d.State.Outcome
		}
		c.Session.ConfirmAcks(func() { ch.say(answer) })
	}
}

// collect puts the deliveries of a disposition into their links' batches, and returns those links. tx is the disposition's transaction,
// or nil. The deliveries that the disposition settles, and whose outcomes are in another transaction, are returned apart.
func (ch *channel) collect(d *wire.Disposition, tx *transaction) (links []*link, inOthers []sentDelivery) {
	links = ch.conn.oneLink[:0]
	ch.window.visit(d.First, d.Last, func(sent *sentDelivery) (settled bool) {
		l := sent.link
		switch inOpenTx := sent.tx != nil && !sent.tx.ended; {
		case inOpenTx && !d.Settled:
			return false
		case inOpenTx && sent.tx != tx:
			inOthers = append(inOthers, *sent)
		default:
			if l.batch = append(l.batch, sent.ref); len(l.batch) == 1 {
				links = append(links, l)
			}
		}
		if settled = d.Settled || tx == nil; settled {
			l.countUnsettled(-1)
		} else {
			tx.hold(ch, sent)
		}
		return settled
	})
	return links, inOthers
}

// keptBatch is the capacity that a link's batch keeps between dispositions.
const keptBatch = 4

func (l *link) settleBatch(how session.Settlement) error {
	refs := l.batch
	if l.batch = nil; cap(refs) <= keptBatch {
		l.batch = refs[:0]
	}
	return l.receiver.Settle(refs, how)
}

// acceptWritten consumes the presettled messages that have been written. It runs under the broker's lock.
func (ch *channel) acceptWritten() {
	var links []*link
	for _, sent := range ch.window.takeWritten() {
		if l := sent.link; l.receiver != nil {
			if l.batch = append(l.batch, sent.ref); len(l.batch) == 1 {
				links = append(links, l)
			}
			l.countUnsettled(-1)
		}
	}
	for _, l := range links {
		_ = l.settleBatch(session.Settlement{Outcome: session.Accepted}) // it fails only for a consumer that the broker has aborted
	}
}
