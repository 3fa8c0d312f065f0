package broker

import (
	"container/list"
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// roster lists the connections that have worked in an XA branch that is not yet prepared.
//
// The branch's work is lost when its last connection goes, or when the term ends. A client may
// then start the branch again, and OpenWire does not say whether it is new, joined or replayed.
// The roster outlives the work. The branch can be prepared or committed only once each connection
// on the roster has replayed its share, as a failover client does.
//
// The roster is in the log before a connection's End is answered. Writing it only when a second
// connection joins would be too late: the broker may restart between the End and the join.
type roster struct {
	id     record.Position
	branch record.Digest
	user   string
	shares []share
	saved  bool

	// lost is the roster's place in rosters.lost while the branch has no transaction.
	lost      *list.Element
	lostSince time.Duration
}

// share is one connection's part in a branch. Starts is zero until the connection has done work.
type share struct {
	record.RosterMember
	// conn is the socket that the client now uses, on which it has started and ended the branch so often.
	conn           *Conn
	started, ended uint32
	// missing is set from the loss of the work until the end of its replay.
	missing bool
}

// rosters keeps the rosters of branches whose work is lost.
type rosters struct {
	byBranch map[record.Digest]*roster
	// lost has the oldest at the front, and shares is the sum of their shares.
	lost   list.List
	shares int
	timer  timer
	// overflowed counts those that were forgotten early, for want of room.
	overflowed uint64
}

const (
	// maxShares bounds the connections of one branch.
	maxShares = 256
	// A lost branch is remembered until its transaction manager rolls it back, or one of these is reached.
	// A manager gives up on a transaction within minutes, and one that has crashed never comes back for it.
	maxLostShares = 16384
	maxLostAge    = 24 * time.Hour
)

func branchDigest(xid record.XID) record.Digest {
	return digestOf(fmt.Appendf(nil, "%d:%x:%x", xid.Format, xid.Global, xid.Branch))
}

func (r *roster) row() *record.RosterRow {
	row := &record.RosterRow{ID: r.id, Branch: r.branch, User: r.user}
	for _, s := range r.shares {
		if s.Starts > 0 {
			row.Members = append(row.Members, s.RosterMember)
		}
	}
	return row
}

func (c *Core) saveRoster(r *roster) {
	if c.format < record.Format2 {
		return
	}
	if row := r.row(); len(row.Members) > 0 {
		r.saved = true
		c.saveRow(row)
	}
}

func (c *Core) eraseRoster(r *roster) {
	if r != nil && r.saved {
		r.saved = false
		c.propose(record.EraseRow(&record.RosterRow{ID: r.id}))
	}
}

// openRoster returns the roster for a branch that has no transaction: the one that was kept, or a new one.
func (conn *Conn) openRoster(id TxID) (*roster, error) {
	c, branch := conn.core, branchDigest(id.XID)
	r := c.rosters.byBranch[branch]
	switch {
	case r == nil:
		return &roster{id: c.nextPosition(), branch: branch, user: conn.info.User}, nil
	case !conn.mayTakeOver(r):
		return nil, Refuse(Denied, "transaction %s belongs to another user", id)
	}
	c.rosters.remove(r)
	return r, nil
}

func (conn *Conn) mayTakeOver(r *roster) bool {
	return r.user == conn.info.User || conn.allowed(Admin, everyQueue)
}

// shareOf returns nil for a local transaction, and for a branch that is no longer open or has failed for its size.
func (conn *Conn) shareOf(tx *transaction) *share {
	r := tx.roster
	if r == nil || tx.state != txOpen {
		return nil
	}
	if i := slices.IndexFunc(r.shares, func(s share) bool { return s.conn == conn }); i >= 0 {
		return &r.shares[i]
	}
	connection := digestOf([]byte(conn.info.ID))
	i := slices.IndexFunc(r.shares, func(s share) bool { return s.Connection == connection })
	switch {
	case i >= 0:
		// What the client's former socket wrote to the roster may not be committed yet.
		conn.wrote()
	case len(r.shares) == maxShares:
		tx.fail(Refuse(LimitReached, "more than %d connections have joined it", maxShares))
		return nil
	default:
		i, r.shares = len(r.shares), append(r.shares, share{RosterMember: record.RosterMember{Connection: connection}})
	}
	s := &r.shares[i]
	s.conn, s.started, s.ended = conn, 0, 0
	return s
}

func (conn *Conn) noteStart(tx *transaction) {
	if s := conn.shareOf(tx); s != nil {
		s.started++
	}
}

// noteWork puts the connection on the roster. The row waits for company, since only End needs it.
func (conn *Conn) noteWork(tx *transaction, acknowledges bool) {
	s := conn.shareOf(tx)
	if s == nil {
		return
	}
	before := s.RosterMember
	s.Starts = max(s.Starts, s.started, 1)
	s.Acknowledged = s.Acknowledged || acknowledges
	if s.RosterMember != before {
		conn.core.saveRoster(tx.roster)
		conn.wrote()
	}
}

// End says that the connection has stopped working in a branch. It calls done once
// any later leader would know that the branch is not whole without that work.
func (conn *Conn) End(id TxID, done func()) {
	if tx, err := conn.transaction(id); err == nil {
		if s := conn.shareOf(tx); s != nil {
			// The connection's last work came before this End, however its starts and ends were interleaved.
			s.ended++
			s.missing = s.missing && s.ended < s.Starts
		}
	}
	conn.Confirm(done)
}

var (
	errShareMissing = Refuse(Refused, "a connection that worked in it was lost, and has not sent that work again")
	errAcksMissing  = Refuse(Refused, "its acknowledgements were lost with a connection")
)

// checkWhole fails a branch that lacks some of its work. The connection asks to prepare or commit it.
func (conn *Conn) checkWhole(tx *transaction) {
	if tx.roster == nil {
		return
	}
	for _, s := range tx.roster.shares {
		// A client's replay comes before its requests.
		if s.missing && (s.conn != conn || s.started < s.Starts) {
			tx.fail(errShareMissing)
		}
	}
}

// resumeRoster gives a new transaction the roster of its branch.
func (tx *transaction) resumeRoster(r *roster) {
	tx.roster = r
	if slices.ContainsFunc(r.shares, func(s share) bool { return s.Acknowledged }) {
		tx.fail(errAcksMissing)
	}
}

// keepRoster remembers who had worked in a branch whose work is lost.
func (c *Core) keepRoster(r *roster) {
	if r == nil {
		return
	}
	r.shares = slices.DeleteFunc(r.shares, func(s share) bool { return s.Starts == 0 })
	if len(r.shares) == 0 {
		return
	}
	for i, s := range r.shares {
		r.shares[i] = share{RosterMember: s.RosterMember, missing: true}
	}
	all := &c.rosters
	r.lost, r.lostSince = all.lost.PushBack(r), c.uptime
	all.byBranch[r.branch] = r
	all.shares += len(r.shares)
	c.trimRosters()
}

// dropRoster ends the roster of a branch that is prepared, committed, or rolled back by its manager.
func (c *Core) dropRoster(tx *transaction) {
	c.eraseRoster(tx.roster)
	tx.roster = nil
}

// dropLostRoster is dropRoster for a branch that has no transaction.
func (conn *Conn) dropLostRoster(xid record.XID) {
	c := conn.core
	if r := c.rosters.byBranch[branchDigest(xid)]; r != nil && conn.mayTakeOver(r) {
		c.rosters.remove(r)
		c.eraseRoster(r)
	}
}

func (all *rosters) remove(r *roster) {
	all.lost.Remove(r.lost)
	delete(all.byBranch, r.branch)
	all.shares -= len(r.shares)
	r.lost = nil
}

func (c *Core) trimRosters() {
	all := &c.rosters
	for all.lost.Len() > 0 {
		oldest := all.lost.Front().Value.(*roster)
		if due := oldest.lostSince + maxLostAge; due > c.uptime {
			if all.shares <= maxLostShares {
				c.timers.set(&all.timer, due)
				return
			}
			if all.overflowed++; all.overflowed%maxLostShares == 1 {
				c.cfg.Logger.Warn("clients keep leaving XA branches unfinished, so the oldest are forgotten: have their transaction manager roll them back",
					"limit", maxLostShares, "forgotten", all.overflowed)
			}
		}
		all.remove(oldest)
		c.eraseRoster(oldest)
	}
}

func (c *Core) recoverRosters(rows []record.RosterRow) {
	c.rosters.byBranch, c.rosters.timer.fire = map[record.Digest]*roster{}, c.trimRosters
	for _, row := range rows {
		// A salvage that lost an erasure leaves two rows for one branch, and the later is right.
		if earlier := c.rosters.byBranch[row.Branch]; earlier != nil {
			c.rosters.remove(earlier)
			c.eraseRoster(earlier)
		}
		r := &roster{id: row.ID, branch: row.Branch, user: row.User, saved: true}
		for _, member := range row.Members {
			r.shares = append(r.shares, share{RosterMember: member})
		}
		c.keepRoster(r)
	}
}

// saveRosters writes what format 1 could keep only in memory.
func (c *Core) saveRosters() {
	for e := c.rosters.lost.Front(); e != nil; e = e.Next() {
		c.saveRoster(e.Value.(*roster))
	}
	for _, conn := range c.conns.items {
		for _, tx := range conn.transactions.items {
			if tx.roster != nil && !tx.roster.saved {
				c.saveRoster(tx.roster)
			}
		}
	}
}
