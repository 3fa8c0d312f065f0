package session

import (
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Begin starts a transaction, or joins an XA branch. Beginning a local transaction again does nothing.
func (s *Session) Begin(id model.TxID) error { return s.conn.Transactions.Begin(id) }

// producerTx returns what a message sent in a transaction says about it. id may be nil. Format 1 has no place
// for that, and the branch of a migration is not the transaction that produced its messages.
func (s *Session) producerTx(id *model.TxID) *model.ProducerTx {
	if id == nil || id.Migrates() || s.broker.Log.Format() < record.Format2 {
		return nil
	}
	tx := model.ProducerTx{XA: true, XID: id.XID}
	if !id.XA {
		tx = model.ProducerTx{Connection: s.conn.Info.ID, Local: id.Local}
	}
	if s.lastTx == nil || *s.lastTx != tx {
		s.lastTx = new(tx)
	}
	return s.lastTx
}

// Fail marks a transaction so that it can only roll back. Fail is for a request that the protocol has refused while its client was not waiting to hear.
func (s *Session) Fail(id model.TxID, cause error) { s.conn.Transactions.Fail(id, cause) }

// End says that the session has stopped working in an XA branch.
func (s *Session) End(id model.TxID, done func()) { s.conn.Transactions.End(id, done) }

// Prepare calls done once the branch would survive a crash. A branch that did nothing is read-only, and ends here.
// The prepare waits behind a send that waits for room.
func (s *Session) Prepare(id model.TxID, done func(readOnly bool, err error)) {
	s.InOrder(func() { s.conn.Transactions.Prepare(id, done) })
}

// Commit calls done once the transaction is committed and its messages are in their queues. With prepared set, it is the
// second phase of an XA commit. Otherwise the commit waits behind a send that waits for room.
func (s *Session) Commit(id model.TxID, prepared bool, done func(error)) {
	party := s.conn.Transactions
	commit := func() { s.countCopies(func() { party.Commit(id, prepared, done) }) }
	if prepared || !s.Waiting() {
		commit()
		return
	}
	held := s.order.add(&step{request: commit})
	if tx, err := party.Find(id); err == nil && !tx.Failed() {
		for _, part := range tx.Acks().Parts() {
			s.lendRoom(held, part.Queue, part.Amount)
		}
	}
}

// Rollback calls done once the transaction is undone. The messages that it acknowledged stay with their receivers.
func (s *Session) Rollback(id model.TxID, done func(error)) { s.conn.Transactions.Rollback(id, done) }

// Forget drops the outcome of an XA branch that an operator has decided.
func (s *Session) Forget(id model.TxID, done func(error)) { s.conn.Transactions.Forget(id, done) }

// InDoubt lists the XA branches that the session may finish.
func (s *Session) InDoubt() []model.XID { return s.conn.Transactions.InDoubt() }
