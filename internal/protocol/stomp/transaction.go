package stomp

import (
	"fmt"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
)

type transaction struct {
	id model.TxID
	// acked is the deliveries that become unacknowledged again unless the transaction commits.
	acked     []*unacked
	ackedKeys map[string]bool
	// ended is set by COMMIT or ABORT. lostSend is set if a SEND was refused before that.
	lostSend, ended bool
}

func (tx *transaction) idOrNil() *model.TxID {
	if tx == nil {
		return nil
	}
	return &tx.id
}

func (tx *transaction) noteAck(u *unacked) {
	if tx.ackedKeys == nil {
		tx.ackedKeys = map[string]bool{}
	}
	tx.acked, tx.ackedKeys[u.key] = append(tx.acked, u), true
}

// transactionOf returns nil for a frame that names no transaction.
func (c *connection) transactionOf(f *wire.Frame) (*transaction, error) {
	name, named := f.Lookup("transaction")
	tx := c.transactions[name]
	switch {
	case !named:
		return nil, nil
	case tx == nil:
		return nil, fmt.Errorf("transaction %.100q has not been started", name)
	}
	return tx, nil
}

// failTransaction keeps a transaction from committing without a frame that failed. Even a
// client that asks for a receipt may send COMMIT before it reads the answer.
func (c *connection) failTransaction(tx *transaction, err error) {
	if tx != nil && err != nil {
		c.Session.Fail(tx.id, err)
	}
}

// transact handles BEGIN, COMMIT and ABORT.
func (c *connection) transact(f *wire.Frame, asked receipt) {
	name, err := nameIn(f, "transaction")
	if err != nil {
		c.finish(asked, err)
		return
	}
	if f.Command == "BEGIN" {
		c.finish(asked, c.begin(name))
		return
	}
	tx, err := c.transactionOf(f)
	if err != nil {
		c.finish(asked, err)
		return
	}
	delete(c.transactions, name)
	if tx.ended = true; tx.lostSend {
		c.lostSends--
	}
	commit := f.Command == "COMMIT"
	c.Session.Memory().Add(-len(name))
	answer := func(err error) {
		if commit {
			c.committing--
			c.Resume()
		}
		if commit && err != nil {
			c.notSent(asked, err)
		} else {
			c.finish(asked, err)
		}
	}
	done := func(err error) { c.releaseAcks(tx, commit && err == nil, func() { answer(err) }) }
	if commit {
		c.committing++
		c.Session.Commit(tx.id, false, done)
	} else {
		c.Session.Rollback(tx.id, done)
	}
}

// releaseAcks forgets the deliveries that an ended transaction has acknowledged, or expects their ACKs again. It then calls done.
func (c *connection) releaseAcks(tx *transaction, committed bool, done func()) {
	c.Session.Repeat(func() bool {
		if len(tx.acked) == 0 {
			return false
		}
		u := tx.acked[len(tx.acked)-1]
		tx.acked = tx.acked[:len(tx.acked)-1]
		if c.count(u, -1); !committed {
			c.expectAck(u)
		}
		return true
	}, done)
}

func (c *connection) begin(name string) error {
	if c.transactions[name] != nil {
		return fmt.Errorf("transaction %.100q has been started already", name)
	}
	tx := &transaction{id: model.TxID{Local: c.nextSerial(), Name: name}}
	err := c.Session.Begin(tx.id)
	if err == nil {
		c.transactions[name] = tx
		c.Session.Memory().Add(len(name))
	}
	return err
}
