package broker

import (
	"errors"
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// When an operator decides a prepared branch, XA calls the outcome heuristic. The branch's transaction
// manager may have decided otherwise, so the broker must tell it the outcome until it says to forget.
//
// The outcome is a transaction in state txDecided that holds no messages. It takes a failover client's replay
// as a prepared branch does, and counts against the limit on transactions, so none is ever dropped.

// heuristics is the branches in state txDecided.
type heuristics struct {
	byXID map[record.XID]*transaction
	all   set[*transaction]
}

var errDecidedByOperator = errors.New("an operator decided an XA branch that held messages of the connection")

// Decide commits or rolls back a prepared XA branch in place of its transaction manager.
func (o *Operator) Decide(xid record.XID, commit bool, done func(error)) {
	c := o.core
	tx, err := o.findBranch(xid)
	if err != nil {
		done(err)
		return
	}
	notInDoubt := Refuse(TransactionState, "transaction %s is not in doubt: only a prepared one can be decided here", tx.id)
	if tx.state != txPrepared {
		done(notInDoubt)
		return
	}
	tx.request(func() {
		if tx.state != txPrepared { // its manager was ahead in the line
			done(notInDoubt)
			return
		}
		// A Java consumer learns of a branch's end only from its own manager's success. Until then it counts the
		// branch's messages among its own, and its next acknowledgement would consume those that were rolled back.
		for _, consumer := range slices.Clone(tx.consumers) {
			if !consumer.closed {
				consumer.conn.evict(errDecidedByOperator)
			}
		}
		tx.outcome = &record.HeuristicRow{ID: c.nextPosition(), XID: xid, Connection: tx.row.Connection, User: tx.row.User, Committed: commit}
		c.addHeuristic(*tx.outcome).since = tx.since
		if commit {
			c.commitStaged(tx, func() { done(nil) })
			return
		}
		c.rollBack(tx)
		c.whenCommitted(func() { done(nil) })
	})
}

// Forget drops the outcome of a branch that an operator decided, in place of its transaction manager.
func (o *Operator) Forget(xid record.XID, done func(error)) {
	if tx, err := o.findBranch(xid); err != nil {
		done(err)
	} else {
		o.conn.Forget(tx.id, done)
	}
}

func (o *Operator) findBranch(xid record.XID) (*transaction, error) {
	if err := o.may(Admin, everyQueue); err != nil {
		return nil, err
	}
	id := TxID{XID: xid, XA: true}
	if tx := o.conn.lookUp(id); tx != nil {
		return tx, nil
	}
	return nil, notFound("transaction %s", id)
}

// Forget calls done once the outcome of a branch that an operator decided is gone. It decides nothing.
func (conn *Conn) Forget(id TxID, done func(error)) {
	c := conn.core
	tx, err := conn.transaction(id)
	if err == nil && tx.state != txDecided {
		err = Refuse(TransactionState, "transaction %s was not decided by an operator, so there is nothing to forget: commit it or roll it back", id)
	}
	if err != nil {
		c.refuseDecision(id, err, done)
		return
	}
	delete(c.heuristics.byXID, id.XID)
	c.heuristics.all.remove(tx)
	c.totals.Transactions--
	if c.format >= record.Format2 {
		c.propose(record.EraseRow(tx.outcome))
	}
	c.whenCommitted(func() { done(nil) })
}

func (c *Core) addHeuristic(row record.HeuristicRow) *transaction {
	tx := &transaction{
		id: TxID{XID: row.XID, XA: true}, state: txDecided, outcome: &row,
		row: record.TransactionRow{XID: row.XID, Connection: row.Connection, User: row.User},
	}
	if c.heuristics.byXID == nil {
		c.heuristics.byXID = map[record.XID]*transaction{}
	}
	c.heuristics.byXID[row.XID] = tx
	c.heuristics.all.add(tx)
	c.totals.Transactions++
	return tx
}

// saveOutcome belongs in the group that commits or rolls back the branch.
func (c *Core) saveOutcome(tx *transaction) {
	if tx.outcome != nil && c.format >= record.Format2 {
		c.saveRow(tx.outcome)
	}
}

// reportOutcome answers a manager's commit or rollback, once the operator's decision is in the log.
func (c *Core) reportOutcome(tx *transaction, done func(error)) {
	code, verb := HeuristicRollback, "rolled back"
	if tx.outcome.Committed {
		code, verb = HeuristicCommit, "committed"
	}
	err := Refuse(code, `an operator has %s transaction %s: the broker says so until its manager or "keelmq transactions forget" forgets it`, verb, tx.id)
	c.whenCommitted(func() { done(err) })
}

// saveBranches writes what format 1 could keep of XA branches only in memory.
func (c *Core) saveBranches() {
	c.saveRosters()
	for _, tx := range c.heuristics.all.items {
		c.saveOutcome(tx)
	}
}
