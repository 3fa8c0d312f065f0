package amqp

import (
	"encoding/binary"
	"errors"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/model"
)

// transaction is a local transaction. Any channel of its connection may work in it.
type transaction struct {
	id model.TxID
	// coordinator is the link that has declared the transaction.
	coordinator *link
	// accepted is the state of each message that has joined the transaction. It has the transaction's id as the client knows it.
	accepted wire.State
	// held has the deliveries whose outcomes the client has put in the transaction without settling them.
	held []heldRange
	// unfinished counts the messages that have begun in the transaction, and whose last frames have not come.
	unfinished int
	// ended is set once the transaction has committed or rolled back.
	ended bool
}

type heldRange struct {
	channel     *channel
	first, last uint32
}

var coordinatorCapabilities = []string{"amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"}

// maxControlBytes bounds a message to the coordinator, since it is read under the broker's lock.
const maxControlBytes = 4096

func errUnknownTransaction(name string) error {
	return wire.TransactionUnknownID.Errorf("transaction %.32x has not been declared, or has ended", name)
}

// Why a transaction cannot commit, although its client may not have heard of any error yet.
var (
	errSessionEnded = errors.New("some of its work came on a session that the broker had ended")
	errLinkRefused  = errors.New("one of its messages came on a link that the broker had refused")
	errLinkEnded    = errors.New("the outcome of a message came after its link had ended, and the message may be delivered again")
	errUnfinished   = errors.New("the last frame of one of its messages has not come")
)

// failTransaction is for work that the broker drops. The name may be empty, or unknown.
func (c *connection) failTransaction(name string, cause error) {
	if tx := c.transactions[name]; tx != nil {
		c.Session.Fail(tx.id, cause)
	}
}

// noteUnfinished takes nil unless the link is in the midst of a message that belongs to a transaction.
func (l *link) noteUnfinished(tx *transaction) {
	if l.unfinishedIn != nil {
		l.unfinishedIn.unfinished--
	}
	if l.unfinishedIn = tx; tx != nil {
		tx.unfinished++
	}
}

// control handles a message to the coordinator.
func (l *link) control(r *request) {
	d := incoming{link: l, id: r.transfer.DeliveryID.N, settled: r.transfer.Settled, accepted: acceptedState}
	switch control, err := controlIn(r); {
	case err != nil:
		d.finish(err)
	case d.settled:
		d.finish(wire.IllegalState.Errorf("a declare or a discharge must be sent unsettled, so that it can be answered"))
	case control.Global:
		d.finish(wire.NotImplemented.Errorf("AMQP's distributed transactions are not supported: declare a local one, or use XA with OpenWire"))
	case control.Kind == wire.Declare:
		l.declare(d)
	default:
		l.discharge(d, control)
	}
}

func controlIn(r *request) (control wire.Control, err error) {
	if r.err != nil {
		return control, r.err
	}
	if n := len(r.message.Content); n > maxControlBytes {
		return control, wire.InvalidField.Errorf("the message to the coordinator has %d bytes, and the limit is %d", n, maxControlBytes)
	}
	sections, _ := wire.SplitMessage(r.message.Content) // checked on arrival
	return wire.DecodeControl(&sections)
}

func (l *link) declare(d incoming) {
	c := l.channel.conn
	tx := &transaction{id: model.TxID{Local: c.nextSerial()}, coordinator: l}
	name := string(binary.BigEndian.AppendUint64(nil, uint64(tx.id.Local)))
	tx.accepted = wire.State{Outcome: wire.Accepted, TxID: name}
	err := c.Session.Begin(tx.id)
	if err == nil {
		if c.transactions == nil {
			c.transactions = map[string]*transaction{}
		}
		c.transactions[name], d.accepted = tx, &wire.State{Outcome: wire.Declared, TxID: name}
		c.Session.Memory().Add(transactionBytes)
	}
	d.finish(err)
}

// transactionBytes is the memory of a transaction, with its entry in the map.
const transactionBytes = 256

func (l *link) discharge(d incoming, control wire.Control) {
	c := l.channel.conn
	tx := c.transactions[control.TxID]
	switch {
	case tx == nil:
		d.finish(errUnknownTransaction(control.TxID))
	case c.Session.Aborted(): // the transport passes on sends, and a discharge looks like one
	case control.Fail:
		c.rollBack(tx, d.finish)
	default:
		if tx.unfinished > 0 {
			c.Session.Fail(tx.id, errUnfinished)
		}
		c.forgetTransaction(tx)
		c.Session.Commit(tx.id, false, func(err error) {
			if err == nil {
				tx.settleHeld()
			} else {
				err = wire.TransactionRollback.Errorf("%v", err)
			}
			tx.ended, tx.held = true, nil
			d.finish(err)
		})
	}
}

func (c *connection) forgetTransaction(tx *transaction) {
	delete(c.transactions, tx.accepted.TxID)
	c.Session.Memory().Add(-transactionBytes)
}

func (c *connection) rollBack(tx *transaction, done func(error)) {
	c.forgetTransaction(tx)
	tx.ended, tx.held = true, nil
	c.Session.Rollback(tx.id, done)
}

// rollBackAll rolls back the transactions of a coordinator's link that has ended.
func (c *connection) rollBackAll(coordinator *link) {
	for _, tx := range c.transactions {
		if tx.coordinator == coordinator {
			c.rollBack(tx, func(error) {}) // nobody waits to hear
		}
	}
}

// hold notes a delivery whose outcome is in the transaction, and that the client has not settled.
func (tx *transaction) hold(ch *channel, sent *sentDelivery) {
	sent.tx = tx
	id := uint32(sent.id)
	if n := len(tx.held); n > 0 && tx.held[n-1].channel == ch && tx.held[n-1].last+1 == id {
		tx.held[n-1].last = id
	} else {
		tx.held = append(tx.held, heldRange{ch, id, id})
	}
}

// settleHeld settles those deliveries after the commit.
func (tx *transaction) settleHeld() {
	for _, held := range tx.held {
		held.channel.window.visit(held.first, held.last, func(sent *sentDelivery) bool {
			sent.link.countUnsettled(-1)
			return true
		})
		held.channel.say(&wire.Disposition{Role: wire.Sender, First: held.first, Last: held.last, Settled: true})
	}
}
