package world

import (
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/internal/model"
)

// transaction is a local transaction or an XA branch, with its client as the transaction manager.
type transaction struct {
	id    model.TxID
	fate  outcome
	phase txPhase
	sends []*sending
	// replays is set for one that only sends, and is begun anew after a failover, even if it was committing.
	replays bool
	// commits counts the requests to commit it.
	commits int

	// These are the terms in which a broker was asked to prepare it, said that it had, was told
	// what to do with it, and said that it is over. Zero is not yet.
	offeredIn, preparedIn, decidedIn, endedIn uint64
}

func (tx *transaction) String() string {
	if tx.id.XA {
		return "branch " + tx.id.XID.Global
	}
	return fmt.Sprint("transaction ", tx.id.Local)
}

type txPhase uint8

const (
	open txPhase = iota
	preparing
	prepared
	committing
	rollingBack
)

var (
	localCommits    = counter("transaction: committed in one phase")
	localRollbacks  = counter("transaction: rolled back")
	commitsReplayed = counter("transaction: replayed after its commit was sent")
	commitsRefused  = counter("transaction: commit refused")
	branchCommits   = counter("XA: prepared branch committed")
	branchRollbacks = counter("XA: prepared branch rolled back")
	branchesFound   = counter("XA: branch in doubt in a later term")
)

func (c *client) beginLocal() {
	c.begin(&transaction{id: model.TxID{Local: c.w.next()}, replays: c.w.oneIn(3)})
}

func (c *client) beginBranch() {
	if len(c.branches) < 3 {
		c.begin(&transaction{id: model.TxID{XA: true, XID: model.XID{Global: fmt.Sprint(c.w.next())}}})
	}
}

func (c *client) begin(tx *transaction) {
	if c.tx != nil {
		return
	}
	if c.tx, tx.fate.name = tx, tx; tx.id.XA {
		c.w.branches = append(c.w.branches, tx)
	}
	c.announce(tx)
	c.send()
}

func (c *client) announce(tx *transaction) {
	s := c.socket
	c.w.trace("%s: begins %s", c.name, tx)
	s.ask(func() {
		s.open = append(s.open, tx)
		c.w.must(s.session.Begin(tx.id))
	})
}

// transmitIn does not wait for an answer, so a refusal dooms the transaction.
func (c *client) transmitIn(tx *transaction, what *sending) {
	s := c.socket
	s.send(what, tx, func(err error) {
		if err != nil {
			s.session.Fail(tx.id, err)
		}
	})
}

// finish commits, prepares or rolls back the open transaction.
func (c *client) finish() {
	switch tx := c.tx; {
	case tx == nil || tx.phase != open:
	case c.w.oneIn(5):
		c.rollBack(tx)
	case tx.id.XA && !c.w.oneIn(5):
		c.tx, c.branches = nil, append(c.branches, tx)
		c.prepare(tx)
	default:
		c.commit(tx)
	}
}

func (c *client) decideAny() {
	if len(c.branches) > 0 {
		c.decide(pick(c.w.scheduler, c.branches...))
	}
}

func (c *client) decide(tx *transaction) {
	switch {
	case tx.phase != prepared:
	case c.w.oneIn(4):
		c.rollBack(tx)
	default:
		c.commit(tx)
	}
}

// forget ends a transaction at the client. What a rolled-back one acknowledged is the client's to settle again.
func (c *client) forget(tx *transaction, committed bool) {
	if c.tx == tx {
		c.tx = nil
	}
	c.branches = slices.DeleteFunc(c.branches, func(other *transaction) bool { return other == tx })
	for _, consumer := range c.consumers {
		consumer.held = slices.DeleteFunc(consumer.held, func(h *held) bool { return h.tx == tx && committed })
		for _, h := range consumer.held {
			if h.tx == tx {
				h.tx = nil
			}
		}
	}
}

// conclude sends a request after which the transaction no longer ends with its connection.
func (c *client) conclude(tx *transaction, phase txPhase, verb string, handle func(s *socket, answered func(error))) {
	w, s := c.w, c.socket
	tx.phase = phase
	w.trace("%s: asks to %s %s", c.name, verb, tx)
	s.ask(func() {
		s.open = slices.DeleteFunc(s.open, func(other *transaction) bool { return other == tx })
		if phase != preparing {
			tx.decidedIn = s.term.number
		}
		answered := s.expect()
		handle(s, func(err error) {
			w.trace("%s: answers the request to %s %s: %v", s.term.p.machine.Name, verb, tx, err)
			answered()
		})
	})
}

func (c *client) prepare(tx *transaction) {
	w := c.w
	c.conclude(tx, preparing, "prepare", func(s *socket, answered func(error)) {
		tx.offeredIn = s.term.number
		s.session.Prepare(tx.id, func(readOnly bool, err error) {
			if answered(err); err != nil || readOnly {
				w.mustBe(model.RolledBack, err)
				w.ledger.cancel(&tx.fate, "it was not prepared")
				s.answer(func() { c.forget(tx, false) })
				return
			}
			tx.fate.prepared, tx.preparedIn = true, s.term.number
			s.answer(func() { tx.phase = prepared })
			s.promised()
		})
	})
}

func (c *client) commit(tx *transaction) {
	w, twoPhases := c.w, c.tx != tx
	tx.commits++
	c.conclude(tx, committing, "commit", func(s *socket, answered func(error)) {
		again := tx.fate.asked
		tx.fate.asked = true
		s.session.Commit(tx.id, twoPhases, func(err error) {
			switch answered(err); {
			case twoPhases && (err == nil || again && model.CodeOf(err) == model.TransactionUnknown):
				// A manager takes a branch that is no longer known for one that its last request committed.
				s.confirm(&tx.fate, branchCommits)
				tx.endedIn, err = s.term.number, nil
			case twoPhases:
				w.violate(Lost, "%s was prepared in term %d, and cannot be committed in term %d: %v", tx, tx.preparedIn, s.term.number, err)
			case err == nil:
				s.confirm(&tx.fate, localCommits)
			default:
				w.mustBe(model.RolledBack, err)
				if w.count(commitsRefused); !tx.replays {
					w.ledger.cancel(&tx.fate, "its commit was refused")
				}
			}
			s.answer(func() {
				if c.forget(tx, err == nil); err != nil && tx.commits == 1 {
					w.ledger.cancel(&tx.fate, "its commit was refused")
				}
			})
		})
	})
}

func (c *client) rollBack(tx *transaction) {
	w := c.w
	c.conclude(tx, rollingBack, "roll back", func(s *socket, answered func(error)) {
		w.ledger.cancel(&tx.fate, "it was rolled back")
		s.session.Rollback(tx.id, func(err error) {
			answered(err)
			if w.mustBe(model.TransactionUnknown, err); tx.fate.prepared {
				w.count(branchRollbacks)
			} else {
				w.count(localRollbacks)
			}
			tx.endedIn = s.term.number
			s.answer(func() { c.forget(tx, false) })
		})
	})
}

func (c *client) loseTransactions() {
	if tx := c.tx; tx != nil && (!tx.replays || tx.phase == rollingBack) {
		c.tx = nil
	}
	for _, tx := range c.branches {
		if tx.phase == preparing {
			tx.phase = rollingBack
		}
	}
}

func (c *client) restoreTransactions() {
	if tx := c.tx; tx != nil {
		c.announce(tx)
		for _, s := range tx.sends {
			c.transmitIn(tx, s)
		}
		if tx.phase == committing {
			c.w.count(commitsReplayed)
			c.commit(tx)
		}
	}
	for _, tx := range c.branches {
		switch tx.phase {
		case committing:
			c.commit(tx)
		case rollingBack:
			c.rollBack(tx)
		default:
		}
	}
}

// checkInDoubt is the recovery scan of a transaction manager.
func (s *socket) checkInDoubt() {
	w, term, listed := s.w, s.term.number, s.session.InDoubt()
	by := func(when uint64) bool { return when != 0 && when <= term }
	for _, tx := range w.branches {
		switch inDoubt := slices.Contains(listed, tx.id.XID); {
		case inDoubt && !by(tx.offeredIn):
			w.violate(Invented, "%s is in doubt, and nobody has asked to prepare it", tx)
		case inDoubt && by(tx.endedIn):
			w.violate(Repeated, "%s was said to be over in term %d, and is in doubt in term %d", tx, tx.endedIn, term)
		case !inDoubt && by(tx.preparedIn) && tx.decidedIn == 0:
			w.violate(Lost, "%s was prepared in term %d, and is not in doubt in term %d", tx, tx.preparedIn, term)
		case inDoubt && tx.offeredIn < term:
			w.count(branchesFound)
		}
	}
}
