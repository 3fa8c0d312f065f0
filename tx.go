package keelmq

import (
	"context"
	"errors"
	"fmt"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Tx is a local transaction: its sends and receives take effect together or not at all. It is for one
// goroutine, and only until the function that it was given to returns.
type Tx struct {
	conn    *conn
	id      openwire.TransactionID
	begun   bool
	ended   bool
	broken  error // why it can only roll back
	acks    []openwire.MessageAck
	sources map[txSource]*txPuller
}

type txSource struct {
	from     Destination
	selector string
}

type txPuller struct {
	*puller
	lastSeen int64
}

// Transact calls f with a new transaction, and commits if f returns nil. If f fails or panics, the
// transaction rolls back and what it received returns to its queues.
//
// Transact returns nil if the commit is confirmed, and an error that matches [ErrCommitInDoubt] if the
// connection, ctx or the broker's store failed while the commit was under way. After any other error
// nothing took effect. It calls f once: a transaction does not survive its connection.
func (c *Client) Transact(ctx context.Context, f func(ctx context.Context, tx *Tx) error) error {
	conn, err := c.transactions.await(ctx)
	if err != nil {
		return fmt.Errorf("keelmq: begin a transaction: %w", err)
	}
	tx := conn.newTx()
	defer tx.release()
	inner, cancel := conn.bind(ctx)
	defer cancel()
	if err := f(inner, tx); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return fmt.Errorf("keelmq: transaction rolled back: %w", contextError(ctx))
	}
	return tx.commit(ctx)
}

func (c *conn) newTx() *Tx {
	return &Tx{conn: c, id: openwire.TransactionID{ConnectionID: c.id(), Value: c.link.client.counter.Add(1)}}
}

var errTxEnded = errors.New("the transaction has ended")

// Send sends a message that becomes visible at the commit.
func (tx *Tx) Send(ctx context.Context, to Destination, m *Message) error {
	m, done := tx.conn.link.client.beforeSend(ctx, to, m)
	err := failed("send to", to, tx.send(ctx, to, m))
	if done != nil {
		done(err)
	}
	return err
}

func (tx *Tx) send(ctx context.Context, to Destination, m *Message) error {
	conn, client := tx.conn, tx.conn.link.client
	if err := tx.usable(ctx); err != nil {
		return err
	}
	wire := new(openwire.Message)
	if err := client.encode(wire, to, m, nil); err != nil {
		return err
	}
	err := conn.exchange(ctx, client.answerLimit(), func() error {
		if err := tx.begin(); err != nil {
			return err
		}
		p := &conn.txProducer
		if p.id.IsZero() {
			p.id = conn.newProducerID()
			if err := conn.enqueue(&openwire.ProducerInfo{ProducerID: p.id}, nil); err != nil {
				return err
			}
		}
		p.sequence++
		wire.TransactionID, wire.ProducerID = tx.id, p.id
		wire.MessageID = openwire.MessageID{ProducerID: p.id, ProducerSequenceID: p.sequence}
		return nil
	}, wire)
	if err = sendError(to, err); inDoubt(wire, err) {
		tx.broken = err
	}
	return err
}

// Reply is [Client.Reply] within the transaction.
func (tx *Tx) Reply(ctx context.Context, request, reply *Message) error {
	return tx.conn.link.client.reply(ctx, request, reply, tx.Send)
}

// Receive waits for a message, which the commit acknowledges. It takes the options [Selector] and [Wait].
func (tx *Tx) Receive(ctx context.Context, from Destination, options ...ConsumeOption) (*Message, error) {
	m, err := tx.receive(ctx, from, options)
	if err != nil {
		return nil, failed("receive from", from, err)
	}
	return m, nil
}

func (tx *Tx) receive(ctx context.Context, from Destination, options []ConsumeOption) (*Message, error) {
	cfg, err := tx.conn.link.client.consumeConfig(forTxReceive, from, options)
	if err == nil {
		err = tx.usable(ctx)
	}
	if err != nil {
		return nil, err
	}
	source := txSource{from, cfg.selector}
	p := tx.sources[source]
	if p == nil {
		puller, err := tx.conn.openPuller(ctx, from, cfg, 0)
		if err != nil {
			return nil, err
		}
		if tx.sources == nil {
			tx.sources = map[txSource]*txPuller{}
		}
		p = &txPuller{puller, noneSeen}
		tx.sources[source] = p
	}
	d, err := p.next(ctx, cfg.waitUntil())
	if errors.Is(err, errEndedByBroker) {
		tx.broken = err
	}
	if err != nil {
		return nil, err
	}
	m, err := decode(d, tx.conn.endpoint.maxFrameBytes)
	if err == nil {
		p.lastSeen = d.Message.MessageID.BrokerSequenceID
		tx.acknowledge(p.subscription, d)
	}
	return m, err
}

func (tx *Tx) usable(ctx context.Context) error {
	switch {
	case tx.ended:
		return errTxEnded
	case !tx.conn.working():
		return tx.conn.err
	}
	return contextError(ctx)
}

// acknowledge notes an ack for the commit to send. A rollback then has none to undo. Artemis needs "delivered"
// acks only of a transaction that outgrows its window, and this one pulls each message or has only one.
func (tx *Tx) acknowledge(s *subscription, d *openwire.MessageDispatch) {
	ack := s.ack(d, openwire.AckIndividual)
	ack.TransactionID = tx.id
	tx.acks = append(tx.acks, ack)
}

func (tx *Tx) info(operation openwire.TransactionOp) *openwire.TransactionInfo {
	return &openwire.TransactionInfo{ConnectionID: tx.conn.id(), TransactionID: tx.id, Operation: operation}
}

// begin needs the conn's mutex.
func (tx *Tx) begin() error {
	if tx.begun {
		return nil
	}
	tx.begun = true
	return tx.conn.enqueue(tx.info(openwire.TxBegin), nil)
}

func (tx *Tx) commit(ctx context.Context) error {
	if tx.broken != nil {
		return fmt.Errorf("keelmq: transaction rolled back after an earlier failure: %w", tx.broken)
	}
	if !tx.begun && len(tx.acks) == 0 {
		return nil
	}
	commit := tx.info(openwire.TxCommitOnePhase)
	// The acks and the commit are queued under one lock, so no subscription can end between them.
	err := tx.conn.exchange(ctx, tx.conn.link.client.answerLimit(), func() error {
		err := tx.begin()
		for i := 0; i < len(tx.acks) && err == nil; i++ {
			err = tx.conn.enqueue(&tx.acks[i], nil)
		}
		return err
	}, commit)
	switch {
	case err == nil:
		tx.begun = false
		for _, p := range tx.sources {
			p.lastSeen = noneSeen
		}
		return nil
	case inDoubt(commit, err):
		return fmt.Errorf("keelmq: %w: %w", ErrCommitInDoubt, err)
	}
	return fmt.Errorf("keelmq: transaction rolled back: %w", err)
}

// release rolls back unless the commit is confirmed. The broker takes commands in order, so a rollback
// behind a commit that succeeds is merely refused.
func (tx *Tx) release() {
	if tx.ended = true; tx.begun {
		tx.conn.tidy(tx.info(openwire.TxRollback))
	}
	for _, p := range tx.sources {
		p.drop(p.lastSeen)
	}
}
