// Package txn runs local and XA transactions.
//
// A small transaction keeps its sends in memory and commits with one record. A large or
// prepared one is staged on disk first, as staging.go describes.
package txn

import (
	"cmp"

	"github.com/keelmq/keelmq/internal/broker/base"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/dedup"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Router sends a message on its way, as if it had just been accepted outside a transaction.
type Router interface {
	// Route cannot fail. done may be nil.
	Route(ch *commit.Change, plan *route.Plan, body *commit.Body, done func(error))
}

// Manager is all of a broker's transactions.
type Manager struct {
	base.Parts
	queues      *queue.Set
	routes      *route.Table
	dedup       *dedup.Index
	consumers   *consumer.Set
	router      Router
	deadLetters DeadLetters
	limit       int

	count    int
	parties  container.Set[*Party]
	branches map[model.XID]*Tx
	// staged is the transactions that have a row in the store.
	staged container.Set[*Tx]
	// decided and outcomes are the branches that an operator has decided.
	decided  container.Set[*Tx]
	outcomes map[model.XID]*Tx
	rosters  rosters
}

// NewManager returns a manager that takes up to limit transactions at a time.
func NewManager(parts base.Parts, queues *queue.Set, routes *route.Table, index *dedup.Index, consumers *consumer.Set, router Router, deadLetters DeadLetters, limit int) *Manager {
	m := &Manager{
		Parts: parts, queues: queues, routes: routes, dedup: index, consumers: consumers, router: router, deadLetters: deadLetters, limit: limit,
		branches: map[model.XID]*Tx{}, outcomes: map[model.XID]*Tx{}, rosters: rosters{Parts: parts, byBranch: map[record.Digest]*roster{}},
	}
	m.rosters.timer.Fire = m.rosters.trim
	return m
}

// Len counts the transactions that are open, prepared, or decided and not forgotten.
func (m *Manager) Len() int { return m.count }

// Parties returns a copy of the list of connections. Staged and Decided do the same for the transactions
// that have a row in the store, and for the branches that an operator has decided.
func (m *Manager) Parties() []*Party { return m.parties.Snapshot() }
func (m *Manager) Staged() []*Tx     { return m.staged.Snapshot() }
func (m *Manager) Decided() []*Tx    { return m.decided.Snapshot() }

// LostBranches counts the XA branches whose work is lost, and whose roster is still kept.
func (m *Manager) LostBranches() int { return m.rosters.lost.Len() }

// Branch returns nil if there is no such XA branch.
func (m *Manager) Branch(xid model.XID) *Tx { return cmp.Or(m.outcomes[xid], m.branches[xid]) }

func (m *Manager) newTx(id model.TxID, state State, row record.TransactionRow) *Tx {
	m.countTransaction(1)
	return &Tx{manager: m, ID: id, state: state, row: row, acks: m.consumers.NewHeldAcks()}
}

// countTransaction notes that a transaction has come (1) or gone (-1).
func (m *Manager) countTransaction(change int) {
	m.count += change
	m.Memory.Pool.Add(memory.OpenTransactions, change*memory.TransactionBytes)
}

// Recover takes the stored transactions, and adds their queues. Once the queues have been recovered, the caller calls RecoverAcks and then Resume.
func (m *Manager) Recover(state *record.State) {
	m.rosters.recover(state.Rosters)
	for _, row := range state.Heuristics {
		m.addOutcome(row)
	}
	for _, row := range state.Transactions {
		tx := m.newTx(model.TxID{}, Prepared, row)
		tx.touched, tx.staging = true, m.queues.AddInternal(row.ID)
		if row.Committed {
			tx.state, tx.busy = Committed, true
		}
		if !row.Committed || row.XID != (model.XID{}) {
			tx.ID = model.TxID{XID: row.XID, XA: true}
			m.branches[row.XID] = tx
		}
		m.staged.Add(tx)
	}
}

// RecoverAcks withholds the messages that the stored transactions have acknowledged, and erases the rows of transactions that were never completed.
func (m *Manager) RecoverAcks(rows []record.HoldRow) {
	byID := map[model.QueueID]*Tx{}
	for _, tx := range m.staged.Items() {
		byID[tx.row.ID] = tx
	}
	for _, row := range rows {
		switch tx := byID[row.Transaction]; {
		case tx == nil:
			m.Log.Erase(&row)
		case row.Attempts > 0:
			tx.noteRejection(row.Entry.Position, model.Rejection{Cause: row.Cause, Attempts: row.Attempts}).Recover(row.Entry)
		default:
			tx.acks.Recover(row.Entry)
		}
	}
}

// Resume goes on applying the transactions that an earlier leader committed.
func (m *Manager) Resume() {
	for _, tx := range m.staged.Snapshot() {
		if tx.row.Committed {
			tx.applyCommitted(func() {})
		}
	}
}

// SaveForFormat2 writes what format 1 kept of XA branches only in memory.
func (m *Manager) SaveForFormat2() {
	for e := m.rosters.lost.Front(); e != nil; e = e.Next() {
		m.rosters.save(e.Value.(*roster))
	}
	for _, p := range m.parties.Items() {
		for _, tx := range p.transactions.Items() {
			if tx.roster != nil && !tx.roster.saved {
				m.rosters.save(tx.roster)
			}
		}
	}
	for _, tx := range m.decided.Items() {
		m.Log.Atomic(tx.saveOutcome)
	}
}

// refuse answers a request to decide a transaction. A transaction manager takes an unknown branch for finished, so that
// answer waits for the log: the branch's end may not have committed yet, or another leader may have prepared the branch.
func (m *Manager) refuse(id model.TxID, err error, done func(error)) {
	if !id.XA || model.CodeOf(err) != model.TransactionUnknown {
		done(err)
		return
	}
	if m.Clustered {
		m.Log.ForceCommit()
	}
	m.Log.WhenCommitted(func() { done(err) })
}
