package txn

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Party is a connection as transactions see it. Its methods are the connection's requests.
type Party struct {
	manager *Manager
	Client  *consumer.Client
	// transactions is those that the connection has begun or joined, and has not finished or prepared.
	transactions container.Set[*Tx]
	local        map[int64]*Tx
	// earlierCommits counts the commits that the client made before it reconnected, and that are still being applied.
	earlierCommits int
}

// NewParty adds a connection, which must call LeaveOne when it ends, until that reports false.
func (m *Manager) NewParty(client *consumer.Client) *Party {
	p := &Party{manager: m, Client: client}
	m.parties.Add(p)
	for _, tx := range m.staged.Items() {
		if tx.busy && tx.row.Connection == client.Info.ID {
			p.earlierCommits++
			tx.request(func() {
				p.earlierCommits--
				client.Peer.Resume()
			})
		}
	}
	return p
}

// Paused reports whether the connection's requests must wait, so that its sends do not overtake an earlier commit of its own.
func (p *Party) Paused() bool { return p.earlierCommits > 0 }

// Open returns the party's open transactions. The slice is not a copy.
func (p *Party) Open() []*Tx { return p.transactions.Items() }

// LeaveOne is for a connection that has ended. It rolls back one of the open transactions, or leaves the transaction to another
// connection that has joined it. If none is left, LeaveOne removes the party and reports false.
func (p *Party) LeaveOne() bool {
	if p.transactions.Len() == 0 {
		p.manager.parties.Remove(p)
		return false
	}
	tx := p.transactions.Items()[0]
	if tx.joined.Len() == 0 {
		tx.rollBack()
		return true
	}
	if tx.party == p {
		tx.party = tx.joined.Items()[0]
		tx.joined.Remove(tx.party)
	}
	tx.joined.Remove(p)
	p.transactions.Remove(tx)
	return true
}

// isAbandoned reports whether all connections of an open transaction have ended, so that LeaveOne is about to roll it back.
func (tx *Tx) isAbandoned() bool {
	return tx.party.Client.Closed() && !slices.ContainsFunc(tx.joined.Items(), func(p *Party) bool { return !p.Client.Closed() })
}

// maxXIDBytes is well above the 64 bytes that XA allows each part.
const maxXIDBytes = 1024

// Begin starts a transaction, or joins an XA branch. Beginning a local transaction again does nothing.
func (p *Party) Begin(id model.TxID) error {
	m, info := p.manager, &p.Client.Info
	if tx, err := p.Find(id); model.CodeOf(err) != model.TransactionUnknown {
		if err == nil {
			p.join(tx)
		}
		return err
	}
	if m.count >= m.limit {
		return model.OverLimit("open transactions", m.limit, "transactions")
	}
	if err := m.Memory.Pool.Check(memory.OpenTransactions, memory.TransactionBytes); err != nil {
		return err
	}
	if len(id.XID.Global)+len(id.XID.Branch) > maxXIDBytes {
		return model.Refuse(model.TransactionState, "the XID is longer than %d bytes", maxXIDBytes)
	}
	var r *roster
	if id.XA {
		if r = m.rosters.open(id.XID, p.Client.User); r == nil {
			return p.refuseForeign(id)
		}
	}
	tx := m.newTx(id, Open, record.TransactionRow{XID: id.XID, Connection: info.ID, User: info.User})
	tx.party, tx.since = p, m.Clock.Uptime()
	p.transactions.Add(tx)
	if id.XA {
		m.branches[id.XID] = tx
		tx.resumeRoster(r)
		p.noteStart(tx)
		return nil
	}
	if p.local == nil {
		p.local = map[int64]*Tx{}
	}
	p.local[id.Local], tx.unused = tx, true
	return nil
}

func (p *Party) join(tx *Tx) {
	if tx.party != nil && tx.party != p {
		tx.joined.Add(p)
		p.transactions.Add(tx)
	}
	p.noteStart(tx)
}

func (p *Party) refuseForeign(id model.TxID) error {
	err := model.Refuse(model.Denied, "transaction %s belongs to another user", id)
	return p.manager.Audit.Denied(&p.Client.Info, model.AuditRequest, id.String(), err)
}

// auditEnd records the ends that are no ordinary traffic: that of another user's branch, and the commit of a migration's batch.
func (p *Party) auditEnd(tx *Tx, commits bool) {
	switch info := &p.Client.Info; {
	case tx.row.User != info.User:
		tx.audit(info.Actor(), Decision(commits))
	case commits && tx.ID.Migrates():
		p.manager.Audit.RecordRepeated(info.Actor().Event(model.AuditMigrate, "", "committed a batch of messages"))
	}
}

// Find returns a transaction that the connection may act in.
func (p *Party) Find(id model.TxID) (*Tx, error) {
	tx := p.local[id.Local]
	if id.XA {
		tx = p.manager.Branch(id.XID)
	}
	switch {
	case tx == nil:
		return nil, model.NoTransactionError{ID: id}
	case !p.Client.User.MayActFor(tx.row.User):
		return nil, p.refuseForeign(id)
	}
	return tx, nil
}

// WorkIn is Find for a send or an acknowledgement.
func (p *Party) WorkIn(id model.TxID, acknowledges bool) (*Tx, error) {
	tx, err := p.Find(id)
	if err != nil {
		return nil, err
	}
	if tx.unused {
		tx.unused, tx.since = false, p.manager.Clock.Uptime()
	}
	p.noteWork(tx, acknowledges)
	return tx, nil
}

// Fail is Tx.Fail for a transaction that may not exist.
func (p *Party) Fail(id model.TxID, cause error) {
	if tx, err := p.WorkIn(id, false); err == nil {
		tx.Fail(cause)
	}
}

// rollBackIfFailed rolls back a transaction that cannot commit, and returns a refusal if the transaction is rolled back.
func (p *Party) rollBackIfFailed(tx *Tx) error {
	if p.checkWhole(tx); tx.state == Open && (tx.failure != nil || tx.isAbandoned()) {
		tx.rollBack()
	}
	switch {
	case tx.state != RolledBack:
		return nil
	case tx.failure != nil:
		return model.Refuse(model.RolledBack, "transaction %s was rolled back: %v", tx.ID, tx.failure)
	}
	return model.Refuse(model.RolledBack, "transaction %s was rolled back", tx.ID)
}

// Commit calls done once the transaction is committed and its messages are in
// their queues. With prepared set, it is the second phase of an XA commit.
func (p *Party) Commit(id model.TxID, prepared bool, done func(error)) {
	tx, err := p.Find(id)
	if err != nil {
		p.manager.refuse(id, err, done)
		return
	}
	succeed := func() {
		tx.end(true)
		p.Client.Tracker.Confirm(func() { done(nil) })
	}
	tx.request(func() {
		switch err := p.rollBackIfFailed(tx); {
		case tx.outcome != nil:
			tx.reportOutcome(done)
		case err != nil:
			done(err)
		case tx.state == Committed:
			p.manager.Log.WhenCommitted(succeed)
		case prepared && tx.state != Prepared:
			done(model.Refuse(model.TransactionState, "transaction %s has not been prepared", id))
		default:
			p.auditEnd(tx, true)
			tx.commit(&p.Client.Tracker, succeed)
		}
	})
}

// Prepare calls done once the branch would survive a crash. A branch that did nothing is read-only, and ends here.
func (p *Party) Prepare(id model.TxID, done func(readOnly bool, err error)) {
	log := p.manager.Log
	tx, err := p.Find(id)
	if err == nil && !id.XA {
		err = model.Refuse(model.TransactionState, "a local transaction cannot be prepared")
	}
	if err != nil {
		done(false, err)
		return
	}
	tx.request(func() {
		switch err := p.rollBackIfFailed(tx); {
		case tx.outcome != nil && !tx.outcome.Committed:
			// XA has no heuristic answer to a prepare.
			log.WhenCommitted(func() { done(false, model.Refuse(model.RolledBack, "an operator has rolled back transaction %s", id)) })
		case err != nil || tx.state != Open:
			done(false, err)
		case !tx.touched:
			tx.dropRoster()
			tx.rollBack()
			done(true, nil)
		default:
			tx.stage(Prepared, func() {
				log.WhenCommitted(func() { tx.finishRequest(func() { done(false, nil) }) })
			})
		}
	})
}

// Rollback calls done once the transaction is undone. The messages that it acknowledged stay with their consumers.
func (p *Party) Rollback(id model.TxID, done func(error)) {
	m := p.manager
	tx, err := p.Find(id)
	if err != nil {
		if id.XA {
			m.rosters.dropLost(id.XID, p.Client.User)
		}
		m.refuse(id, err, done)
		return
	}
	if tx.state == Open {
		p.auditEnd(tx, false)
		tx.dropRoster()
		tx.rollBack()
		done(nil)
		return
	}
	tx.request(func() {
		switch {
		case tx.outcome != nil:
			tx.reportOutcome(done)
		case tx.state == Committed:
			done(model.Refuse(model.TransactionState, "transaction %s is already committed", id))
		default:
			p.auditEnd(tx, false)
			tx.rollBack()
			m.Log.WhenCommitted(func() { done(nil) })
		}
	})
}

// Forget is Tx.Forget for a transaction that may not exist.
func (p *Party) Forget(id model.TxID, done func(error)) {
	if tx, err := p.Find(id); err != nil {
		p.manager.refuse(id, err, done)
	} else {
		tx.Forget(p.Client.Info.Actor(), done)
	}
}

// InDoubt lists the branches that the connection may finish: those that are prepared, and those that an operator has decided.
func (p *Party) InDoubt() []model.XID {
	var ids []model.XID
	for _, tx := range slices.Concat(p.manager.staged.Items(), p.manager.decided.Items()) {
		if (tx.state == Prepared || tx.state == Decided) && !tx.busy && p.Client.User.MayActFor(tx.row.User) {
			ids = append(ids, tx.ID.XID)
		}
	}
	return ids
}
