package txn

import (
	"container/list"
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// roster lists the connections that have worked in an XA branch that is not yet prepared.
//
// The branch's work is lost when its last connection goes, or when the term ends. A client may
// then start the branch again, and OpenWire does not say whether the branch is new, joined or replayed.
// The roster outlives the work. The branch can be prepared or committed only once each connection
// on the roster has replayed its share, as a failover client does.
//
// The roster is in the log before a connection's End is answered. Writing it only when a second
// connection joins would be too late: the broker may restart between the End and the join.
type roster struct {
	id     model.Position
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
	// party is the client's present socket. On that socket, the client has started and ended the branch so many times.
	party          *Party
	started, ended uint32
	// missing is set from the loss of the work until the end of its replay.
	missing bool
}

// maxShares bounds the connections of one branch.
const maxShares = 256

// shareOf returns nil for a local transaction, and for a branch that is no longer open or has too many connections.
func (p *Party) shareOf(tx *Tx) *share {
	r := tx.roster
	if r == nil || tx.state != Open {
		return nil
	}
	if i := slices.IndexFunc(r.shares, func(s share) bool { return s.party == p }); i >= 0 {
		return &r.shares[i]
	}
	connection := record.DigestOf([]byte(p.Client.Info.ID))
	i := slices.IndexFunc(r.shares, func(s share) bool { return s.Connection == connection })
	switch {
	case i >= 0:
		// What the client's former socket wrote to the roster may not have committed yet.
		p.Client.Tracker.Cover()
	case len(r.shares) == maxShares:
		tx.Fail(model.Refuse(model.LimitReached, "more than %d connections have joined it", maxShares))
		return nil
	default:
		i, r.shares = len(r.shares), append(r.shares, share{RosterMember: record.RosterMember{Connection: connection}})
	}
	s := &r.shares[i]
	s.party, s.started, s.ended = p, 0, 0
	return s
}

func (p *Party) noteStart(tx *Tx) {
	if s := p.shareOf(tx); s != nil {
		s.started++
	}
}

// noteWork puts the connection on the roster. The row causes no sync, since only End has to wait for it.
func (p *Party) noteWork(tx *Tx, acknowledges bool) {
	s := p.shareOf(tx)
	if s == nil {
		return
	}
	before := s.RosterMember
	s.Starts = max(s.Starts, s.started, 1)
	s.Acknowledged = s.Acknowledged || acknowledges
	if s.RosterMember != before {
		p.manager.rosters.save(tx.roster)
		p.Client.Tracker.Cover()
	}
}

// End says that the connection has stopped working in a branch. It calls done once
// any later leader would know that the branch is not whole without that work.
func (p *Party) End(id model.TxID, done func()) {
	if tx, err := p.Find(id); err == nil {
		if s := p.shareOf(tx); s != nil {
			// The replay is complete once it has as many ends as the lost work had starts.
			s.ended++
			s.missing = s.missing && s.ended < s.Starts
		}
	}
	p.Client.Tracker.Confirm(done)
}

var (
	errShareMissing = errors.New("a connection that worked in it was lost, and has not sent that work again")
	errAcksMissing  = errors.New("its acknowledgements were lost with a connection")
)

// checkWhole is called when the party asks to prepare or commit a branch. It fails the branch if some of the work is missing.
func (p *Party) checkWhole(tx *Tx) {
	if tx.roster == nil {
		return
	}
	for _, s := range tx.roster.shares {
		// A client replays before it makes new requests. So the asking party's own share is whole even without its last end.
		if s.missing && (s.party != p || s.started < s.Starts) {
			tx.Fail(errShareMissing)
		}
	}
}

// resumeRoster gives a new transaction the roster of its branch. No client replays acknowledgements, so a branch that has lost any must fail.
func (tx *Tx) resumeRoster(r *roster) {
	tx.roster = r
	if slices.ContainsFunc(r.shares, func(s share) bool { return s.Acknowledged }) {
		tx.Fail(errAcksMissing)
	}
}

// dropRoster ends the roster of a branch that is prepared, committed, or rolled back by its manager.
func (tx *Tx) dropRoster() {
	tx.manager.rosters.erase(tx.roster)
	tx.roster = nil
}
