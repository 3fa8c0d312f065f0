package txn

import (
	"errors"
	"strconv"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// When an operator decides a prepared branch, XA calls the outcome heuristic. The branch's transaction
// manager may have decided otherwise, so the broker must tell it the outcome until it says to forget.
//
// The outcome is kept as a transaction in the state Decided, which holds no messages. Like a prepared branch, it absorbs
// a failover client's replay. It counts against the limit on transactions, so no outcome ever has to be dropped.

var errDecidedByOperator = errors.New("an operator decided an XA branch that held messages of the connection")

// Decide commits or rolls back a prepared XA branch in place of its transaction manager.
func (tx *Tx) Decide(by model.Actor, commits bool, done func(error)) {
	m := tx.manager
	notInDoubt := model.Refuse(model.TransactionState, "transaction %s is not in doubt: only a prepared one can be decided here", tx.ID)
	if tx.state != Prepared {
		done(notInDoubt)
		return
	}
	tx.request(func() {
		if tx.state != Prepared { // its manager's request came first
			done(notInDoubt)
			return
		}
		// A Java consumer learns of a branch's end only from its own manager's success. Until then it counts the
		// branch's messages among its own, and its next acknowledgement would consume those that were rolled back.
		for _, c := range tx.acks.Consumers() {
			if !c.Closed() {
				c.Evict(errDecidedByOperator)
			}
		}
		tx.audit(by, Decision(commits))
		tx.outcome = &record.HeuristicRow{ID: m.Log.NextPosition(), XID: tx.ID.XID, Connection: tx.row.Connection, User: tx.row.User, Committed: commits}
		m.addOutcome(*tx.outcome).since = tx.since
		if commits {
			tx.commitStaged(func() { done(nil) })
			return
		}
		tx.rollBack()
		m.Log.WhenCommitted(func() { done(nil) })
	})
}

// Forget drops the outcome of a branch that an operator has decided, and calls done once that has committed. It decides nothing.
func (tx *Tx) Forget(by model.Actor, done func(error)) {
	m := tx.manager
	if tx.state != Decided {
		done(model.Refuse(model.TransactionState, "transaction %s was not decided by an operator, so there is nothing to forget: commit it or roll it back", tx.ID))
		return
	}
	tx.audit(by, model.AuditForget)
	delete(m.outcomes, tx.ID.XID)
	m.decided.Remove(tx)
	m.countTransaction(-1)
	if m.Log.Format() >= record.Format2 {
		m.Log.Erase(tx.outcome)
	}
	m.Log.WhenCommitted(func() { done(nil) })
}

// Decision is the audit trail's action for Decide.
func Decision(commits bool) model.AuditAction {
	if commits {
		return model.AuditCommit
	}
	return model.AuditRollback
}

func (tx *Tx) audit(by model.Actor, action model.AuditAction) {
	detail := ""
	if tx.row.User != "" {
		detail = "a branch of user " + strconv.Quote(tx.row.User)
	}
	tx.manager.Audit.Record(by.Event(action, tx.ID.String(), detail))
}

func (m *Manager) addOutcome(row record.HeuristicRow) *Tx {
	tx := m.newTx(model.TxID{XID: row.XID, XA: true}, Decided, record.TransactionRow{XID: row.XID, Connection: row.Connection, User: row.User})
	tx.outcome, m.outcomes[row.XID] = &row, tx
	m.decided.Add(tx)
	return tx
}

// saveOutcome belongs in the change that commits or rolls back the branch.
func (tx *Tx) saveOutcome(ch *commit.Change) {
	if tx.outcome != nil && tx.manager.Log.Format() >= record.Format2 {
		ch.Save(tx.outcome)
	}
}

// reportOutcome answers a manager's commit or rollback, once the operator's decision is in the log.
func (tx *Tx) reportOutcome(done func(error)) {
	code, verb := model.HeuristicRollback, "rolled back"
	if tx.outcome.Committed {
		code, verb = model.HeuristicCommit, "committed"
	}
	err := model.Refuse(code, `an operator has %s transaction %s: the broker says so until its manager or "keelmq transactions forget" forgets it`, verb, tx.ID)
	tx.manager.Log.WhenCommitted(func() { done(err) })
}
