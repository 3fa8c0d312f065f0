package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Tx is a local transaction, for one goroutine. The broker first hears of it with its first send, or at the commit.
type Tx struct {
	Conn *Conn
	// Broken, if it is set, is the reason why the transaction can only roll back.
	Broken error

	id                      openwire.TransactionID
	begun, committed, ended bool
	acks                    []openwire.MessageAck
}

// NewTx starts a transaction. Call End when it is over.
func (c *Conn) NewTx() Tx {
	return Tx{Conn: c, id: openwire.TransactionID{ConnectionID: c.ID, Value: c.NextID()}}
}

// Check returns an error if the transaction, its connection or ctx has ended.
func (tx *Tx) Check(ctx context.Context) error {
	if tx.ended {
		return errors.New("the transaction has ended")
	}
	return cmp.Or(tx.Conn.Err(), wait.ContextError(ctx))
}

// Send gives m its ids, sends it, and waits for the broker's answer.
func (tx *Tx) Send(ctx context.Context, m *openwire.Message) error {
	c := tx.Conn
	err := c.exchange(ctx, c.Config.AnswerLimit(), func() error {
		if err := tx.begin(); err != nil {
			return err
		}
		if c.txProducer.IsZero() {
			c.txProducer = c.NewProducerID()
			if err := c.enqueue(&openwire.ProducerInfo{ProducerID: c.txProducer}, nil); err != nil {
				return err
			}
		}
		c.txSequence++
		m.TransactionID, m.ProducerID = tx.id, c.txProducer
		m.MessageID = openwire.MessageID{ProducerID: c.txProducer, ProducerSequenceID: c.txSequence}
		return nil
	}, m)
	if err = SendError(m.Destination, err); InDoubt(m, err) {
		tx.Broken = err
	}
	return err
}

// Acknowledge keeps a message's acknowledgement for Commit to send, so a rollback has none to undo.
//
// Artemis needs "delivered" acknowledgements only from a transaction that takes more messages than its
// window. A Tx never does: it pulls each message, or has only one.
func (tx *Tx) Acknowledge(d *openwire.MessageDispatch) {
	ack := Ack(d, openwire.AckIndividual)
	ack.TransactionID = tx.id
	tx.acks = append(tx.acks, ack)
}

func (tx *Tx) info(operation openwire.TransactionOp) *openwire.TransactionInfo {
	return &openwire.TransactionInfo{ConnectionID: tx.Conn.ID, TransactionID: tx.id, Operation: operation}
}

// begin needs the connection's mutex.
func (tx *Tx) begin() error {
	if tx.begun {
		return nil
	}
	tx.begun = true
	return tx.Conn.enqueue(tx.info(openwire.TxBegin), nil)
}

// Commit sends the acknowledgements and commits. Unless its error matches ErrCommitInDoubt, nothing took effect.
func (tx *Tx) Commit(ctx context.Context) error {
	if tx.Broken != nil {
		return fmt.Errorf("keelmq: transaction rolled back after an earlier failure: %w", tx.Broken)
	}
	if !tx.begun && len(tx.acks) == 0 {
		return nil
	}
	c, commit := tx.Conn, tx.info(openwire.TxCommitOnePhase)
	// A broker ignores an acknowledgement for a subscription that has ended, and would commit the rest without
	// it. So the subscriptions are checked under the same lock that queues the acknowledgements and the commit.
	err := c.exchange(ctx, c.Config.AnswerLimit(), func() error {
		err := tx.begin()
		for i := 0; i < len(tx.acks) && err == nil; i++ {
			if c.sinks[tx.acks[i].ConsumerID.Value] == nil {
				return cmp.Or(c.Err(), ErrUnsubscribed)
			}
			err = c.enqueue(&tx.acks[i], nil)
		}
		return err
	}, commit)
	switch {
	case err == nil:
		tx.committed = true
		return nil
	case InDoubt(commit, err):
		return fmt.Errorf("keelmq: %w: %w", ErrCommitInDoubt, err)
	}
	return fmt.Errorf("keelmq: transaction rolled back: %w", err)
}

// End rolls the transaction back unless its commit was confirmed, and reports whether it was. A rollback is
// safe after a commit in doubt: the broker takes commands in order, so if the commit succeeds, the broker
// only refuses the rollback.
func (tx *Tx) End() (committed bool) {
	if tx.ended = true; tx.begun && !tx.committed {
		tx.Conn.CleanUp(tx.info(openwire.TxRollback))
	}
	return tx.committed
}
