package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// TxID names a local transaction of a connection, or an XA branch.
type TxID struct {
	Local int64
	XID   record.XID
	XA    bool
}

func (id TxID) String() string {
	if id.XA {
		return fmt.Sprintf("XID:[%d,globalId=%x,branchId=%x]", id.XID.Format, id.XID.Global, id.XID.Branch)
	}
	return "TX:" + strconv.FormatInt(id.Local, 10)
}

type txState uint8

const (
	txOpen txState = iota
	txPrepared
	txCommitted
	txRolledBack
	// txDecided is what remains of a branch that an operator has decided; see heuristic.go.
	txDecided
)

// transaction keeps its sends in memory while they are few, and commits with one
// record. A large or prepared one is staged; see staging.go.
type transaction struct {
	id   TxID
	conn *Conn // nil once it no longer ends with its connection
	// joined is the other connections that have begun the same branch. One of them takes over from conn.
	joined set[*Conn]
	// roster is set while an XA branch is open, and outcome once an operator has decided it.
	roster  *roster
	outcome *record.HeuristicRow
	row     record.TransactionRow
	state   txState
	// failure, if set, leaves it only rollback.
	failure error
	touched bool
	// resent is set if a send was dropped as a duplicate, of one that may not be in the log yet.
	resent bool
	// since is when it began, or zero if that was in an earlier term.
	since time.Duration

	sends   []*record.Message
	bytes   int
	staging *queue
	claims  map[*queue]claim
	// numbers is the sequence numbers of its sends, which count once it is prepared or committed.
	numbers   map[record.Handle]spans
	producers []record.Handle

	// The deliveries that it has acknowledged stay in their consumers' lists,
	// since a client redelivers by itself after a rollback. held counts them for
	// each consumer, and orphans has those whose consumer is gone.
	consumers []*Consumer
	held      map[*Consumer]int
	orphans   []delivery
	acks      int

	// A request waits while an earlier one is under way or a send is blocked.
	busy    bool
	blocked int
	waiting []func()
}

// maxXIDBytes is well above the 64 bytes that XA allows each part.
const maxXIDBytes = 1024

// Begin starts a transaction, or joins an XA branch. Beginning a local transaction again does nothing.
func (conn *Conn) Begin(id TxID) error {
	c := conn.core
	if tx := conn.lookUp(id); tx != nil {
		_, err := conn.transaction(id)
		if err != nil {
			return err
		}
		if tx.conn != nil && tx.conn != conn {
			tx.joined.add(conn)
			conn.transactions.add(tx)
		}
		conn.noteStart(tx)
		return nil
	}
	if limit := c.cfg.Limits.Transactions; c.totals.Transactions >= limit {
		return overLimit("open transactions", limit, "transactions")
	}
	if len(id.XID.Global)+len(id.XID.Branch) > maxXIDBytes {
		return Refuse(TransactionState, "the XID is longer than %d bytes", maxXIDBytes)
	}
	tx := &transaction{id: id, conn: conn, since: c.uptime, row: record.TransactionRow{XID: id.XID, Connection: conn.info.ID, User: conn.info.User}}
	if id.XA {
		r, err := conn.openRoster(id)
		if err != nil {
			return err
		}
		tx.resumeRoster(r)
		conn.noteStart(tx)
		c.branches[id.XID] = tx
	} else {
		if conn.local == nil {
			conn.local = map[int64]*transaction{}
		}
		conn.local[id.Local] = tx
	}
	conn.transactions.add(tx)
	c.totals.Transactions++
	return nil
}

func (conn *Conn) lookUp(id TxID) *transaction {
	if id.XA {
		return cmp.Or(conn.core.heuristics.byXID[id.XID], conn.core.branches[id.XID])
	}
	return conn.local[id.Local]
}

func (conn *Conn) transaction(id TxID) (*transaction, error) {
	tx := conn.lookUp(id)
	switch {
	case tx == nil:
		return nil, Refuse(TransactionUnknown, "Transaction '%s' has not been started.", id)
	case !conn.mayFinish(tx):
		return nil, Refuse(Denied, "transaction %s belongs to another user", id)
	}
	return tx, nil
}

// workIn is transaction for a send or an acknowledgement.
func (conn *Conn) workIn(id TxID, acknowledges bool) (*transaction, error) {
	tx, err := conn.transaction(id)
	if err == nil {
		conn.noteWork(tx, acknowledges)
	}
	return tx, err
}

// Fail leaves a transaction only rollback. It is for a request that failed
// without its client waiting to hear.
func (conn *Conn) Fail(id TxID, cause error) {
	if tx, err := conn.workIn(id, false); err == nil {
		tx.fail(cause)
	}
}

func (tx *transaction) fail(cause error) {
	if tx.failure == nil && tx.state == txOpen {
		tx.failure = cause
	}
}

func (tx *transaction) acknowledge(consumer *Consumer, d *delivery) {
	d.tx, d.seen, tx.touched = tx, true, true
	if tx.held == nil {
		tx.held = map[*Consumer]int{}
	}
	if tx.held[consumer]++; tx.held[consumer] == 1 {
		tx.consumers = append(tx.consumers, consumer)
	}
	tx.acks++
}

// eachHeld visits what the transaction has acknowledged for consumers that are still there.
func (tx *transaction) eachHeld(visit func(*Consumer, *delivery)) {
	for _, consumer := range tx.consumers {
		list := consumer.unsettled.list
		for i, left := 0, tx.held[consumer]; i < len(list) && left > 0; i++ {
			if d := &list[i]; d.tx == tx && !d.settled {
				visit(consumer, d)
				left--
			}
		}
	}
}

// takeAcks takes the acknowledged deliveries from their consumers for good.
func (c *Core) takeAcks(tx *transaction) []delivery {
	c.totals.Unsettled -= len(tx.orphans)
	acks := append(make([]delivery, 0, tx.acks), tx.orphans...)
	tx.eachHeld(func(consumer *Consumer, d *delivery) {
		acks = append(acks, *d)
		consumer.settle(d)
	})
	tx.letGo()
	return acks
}

func (tx *transaction) letGo() {
	for _, consumer := range tx.consumers {
		if !consumer.closed {
			consumer.settledSome()
		}
	}
	tx.consumers, tx.held, tx.orphans, tx.acks = nil, nil, nil, 0
}

// A transaction is staged once it has more than this.
const (
	maxInlineSendBytes = recordBytes
	maxInlineAcks      = 8192
)

func (c *Core) addToTransaction(tx *transaction, m *record.Message, numbered bool) {
	tx.touched = true
	if producer := m.ID.Producer; numbered {
		if tx.numbers == nil {
			tx.numbers = map[record.Handle]spans{}
		}
		if tx.numbers[producer] == nil {
			if len(tx.producers) == maxLedgerProducers { // the ledger would forget it anyway
				delete(tx.numbers, popFront(&tx.producers))
			}
			tx.producers = append(tx.producers, producer)
		}
		tx.numbers[producer] = tx.numbers[producer].with(record.Span{First: m.ID.Sequence, Last: m.ID.Sequence})
	}
	c.claimRoom(tx, m)
	tx.sends = append(tx.sends, m)
	tx.bytes += m.Bytes()
	c.totals.TransactionBytes += m.Bytes()
	if tx.staging != nil || tx.bytes > maxInlineSendBytes || c.totals.TransactionBytes > c.cfg.Limits.CacheBytes/2 {
		c.stageSends(tx)
	}
}

func (c *Core) takeSends(tx *transaction) []*record.Message {
	sends := tx.sends
	c.totals.TransactionBytes -= tx.bytes
	tx.sends, tx.bytes = nil, 0
	return sends
}

// noteNumbersOf counts the numbers of the transaction's next n producers.
func (c *Core) noteNumbersOf(tx *transaction, n int) {
	for range min(n, len(tx.producers)) {
		producer := popFront(&tx.producers)
		c.noteNumbers(tx.row.User, producer, tx.numbers[producer]...)
	}
	if len(tx.producers) == 0 {
		tx.numbers, tx.producers = nil, nil
	}
}

// request runs f once the transaction is free for it.
func (tx *transaction) request(f func()) {
	tx.waiting = append(tx.waiting, f)
	tx.proceed()
}

func (tx *transaction) proceed() {
	for len(tx.waiting) > 0 && !tx.busy && (tx.blocked == 0 || tx.state != txOpen) {
		popFront(&tx.waiting)()
	}
}

// refusal rolls back a transaction that cannot commit, and says why.
func (conn *Conn) refusal(tx *transaction) error {
	if conn.checkWhole(tx); tx.failure != nil && tx.state == txOpen {
		conn.core.rollBack(tx)
	}
	switch {
	case tx.state != txRolledBack:
		return nil
	case tx.failure != nil:
		return Refuse(RolledBack, "transaction %s was rolled back: %v", tx.id, tx.failure)
	}
	return Refuse(RolledBack, "transaction %s was rolled back", tx.id)
}

// Commit calls done once the transaction is committed and its messages are in
// their queues. With prepared set, it is the second phase of an XA commit.
func (conn *Conn) Commit(id TxID, prepared bool, done func(error)) {
	c := conn.core
	tx, err := conn.transaction(id)
	if err != nil {
		c.refuseDecision(id, err, done)
		return
	}
	succeed := func() { conn.Confirm(func() { done(nil) }) }
	tx.request(func() {
		switch err := conn.refusal(tx); {
		case tx.outcome != nil:
			c.reportOutcome(tx, done)
		case err != nil:
			done(err)
		case tx.state == txCommitted:
			c.whenCommitted(succeed)
		case prepared && tx.state != txPrepared:
			done(Refuse(TransactionState, "transaction %s has not been prepared", id))
		case tx.staging != nil || tx.acks > maxInlineAcks || c.copyBytes(tx.sends...) > maxInlineSendBytes:
			c.commitStaged(tx, succeed)
		default:
			c.commitInline(tx, conn, succeed)
		}
	})
}

// refuseDecision says that a branch is unknown only once the log agrees, since its manager then
// takes it for finished. Its end may still be on its way there, or a successor may have prepared it.
func (c *Core) refuseDecision(id TxID, err error, done func(error)) {
	if !id.XA || CodeOf(err) != TransactionUnknown {
		done(err)
		return
	}
	if c.cfg.Clustered {
		c.openBatch()
	}
	c.whenCommitted(func() { done(err) })
}

func (c *Core) commitInline(tx *transaction, conn *Conn, done func()) {
	tx.state = txCommitted
	c.forgetTransaction(tx)
	acks := c.takeAcks(tx)
	c.beginGroup()
	c.dropRoster(tx)
	for _, m := range c.takeSends(tx) {
		c.route(m, &body{})
	}
	for _, d := range acks {
		c.consume(d)
	}
	c.noteNumbersOf(tx, len(tx.producers))
	c.group.logged = c.group.logged || tx.resent
	c.endGroup(conn, func(error) { done() })
}

// Prepare calls done once the branch would survive a crash. One that did nothing
// is read-only, and finished.
func (conn *Conn) Prepare(id TxID, done func(readOnly bool, err error)) {
	c := conn.core
	tx, err := conn.transaction(id)
	if err == nil && !id.XA {
		err = Refuse(TransactionState, "a local transaction cannot be prepared")
	}
	if err != nil {
		done(false, err)
		return
	}
	tx.request(func() {
		switch err := conn.refusal(tx); {
		case tx.outcome != nil && !tx.outcome.Committed:
			// XA has no heuristic answer to a prepare.
			c.whenCommitted(func() { done(false, Refuse(RolledBack, "an operator has rolled back transaction %s", id)) })
		case err != nil || tx.state != txOpen:
			done(false, err)
		case !tx.touched:
			c.dropRoster(tx)
			c.rollBack(tx)
			done(true, nil)
		default:
			c.prepare(tx, func() { done(false, nil) })
		}
	})
}

// Rollback calls done once the transaction is undone. Messages that it
// acknowledged stay with their consumers.
func (conn *Conn) Rollback(id TxID, done func(error)) {
	c := conn.core
	tx, err := conn.transaction(id)
	if err != nil {
		if id.XA {
			conn.dropLostRoster(id.XID)
		}
		c.refuseDecision(id, err, done)
		return
	}
	if tx.state == txOpen {
		c.dropRoster(tx)
		c.rollBack(tx)
		done(nil)
		return
	}
	tx.request(func() {
		switch {
		case tx.outcome != nil:
			c.reportOutcome(tx, done)
		case tx.state == txCommitted:
			done(Refuse(TransactionState, "transaction %s is already committed", id))
		default:
			c.rollBack(tx)
			c.whenCommitted(func() { done(nil) })
		}
	})
}

// InDoubt lists the branches that the connection may finish: those that are prepared, and those that an operator has decided.
func (conn *Conn) InDoubt() []record.XID {
	var ids []record.XID
	for _, tx := range slices.Concat(conn.core.staged.items, conn.core.heuristics.all.items) {
		if (tx.state == txPrepared || tx.state == txDecided) && !tx.busy && conn.mayFinish(tx) {
			ids = append(ids, tx.id.XID)
		}
	}
	return ids
}

func (c *Core) rollBack(tx *transaction) {
	if tx.state == txRolledBack {
		return
	}
	if tx.state == txPrepared {
		c.unprepare(tx)
	}
	tx.state = txRolledBack
	c.keepRoster(tx.roster)
	tx.roster = nil
	c.forgetTransaction(tx)
	c.takeSends(tx)
	if tx.staging != nil {
		c.condemn(tx.staging)
	}
	tx.eachHeld(func(consumer *Consumer, d *delivery) {
		d.tx = nil
		consumer.extension--
	})
	for i := range tx.orphans {
		tx.orphans[i].redeliveries++
	}
	c.totals.Unsettled -= len(tx.orphans)
	c.giveBack(tx.orphans)
	tx.letGo()
	if tx.blocked > 0 {
		c.freeRoom()
	}
	tx.proceed()
}

// abandon rolls back a transaction once its last connection has gone.
func (conn *Conn) abandon(tx *transaction) {
	if tx.joined.len() == 0 {
		conn.core.rollBack(tx)
		return
	}
	if tx.conn == conn {
		tx.conn = tx.joined.items[0]
		tx.joined.remove(tx.conn)
	}
	tx.joined.remove(conn)
	conn.transactions.remove(tx)
}

// detachFromConn lets a transaction outlive its connection.
func (tx *transaction) detachFromConn() {
	if tx.conn == nil {
		return
	}
	tx.conn.transactions.remove(tx)
	if !tx.id.XA {
		delete(tx.conn.local, tx.id.Local)
	}
	for _, conn := range tx.joined.items {
		conn.transactions.remove(tx)
	}
	tx.conn, tx.joined = nil, set[*Conn]{}
}

func (c *Core) forgetTransaction(tx *transaction) {
	tx.detachFromConn()
	if tx.id.XA {
		delete(c.branches, tx.id.XID)
	}
	c.releaseClaims(tx)
	c.staged.remove(tx)
	c.totals.Transactions--
}
