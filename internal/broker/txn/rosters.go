package txn

import (
	"container/list"
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/base"
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/rights"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// rosters stores rosters, and keeps those of the branches whose work is lost.
type rosters struct {
	base.Parts

	byBranch map[record.Digest]*roster
	// lost has the oldest roster at the front, and shares is the sum of their shares.
	lost   list.List
	shares int
	timer  clock.Timer
	// overflowed counts the rosters that were forgotten early, for want of room.
	overflowed uint64
}

// A lost branch is remembered until its transaction manager rolls it back, or one of these is reached.
// A manager gives up on a transaction within minutes, and one that has crashed never comes back for it.
const (
	maxLostShares = 16384
	maxLostAge    = 24 * time.Hour
)

func branchDigest(xid model.XID) record.Digest {
	return record.DigestOf(fmt.Appendf(nil, "%d:%x:%x", xid.Format, xid.Global, xid.Branch))
}

func (all *rosters) save(r *roster) {
	if all.Log.Format() < record.Format2 {
		return
	}
	row := &record.RosterRow{ID: r.id, Branch: r.branch, User: r.user}
	for _, s := range r.shares {
		if s.Starts > 0 {
			row.Members = append(row.Members, s.RosterMember)
		}
	}
	if len(row.Members) > 0 {
		r.saved = true
		all.Log.Save(row)
	}
}

// erase takes a roster that may be nil.
func (all *rosters) erase(r *roster) {
	if r != nil && r.saved {
		r.saved = false
		all.Log.Erase(&record.RosterRow{ID: r.id})
	}
}

// open returns the roster for a branch that has no transaction: the one that was kept, or a new one.
// It returns nil if the kept one is another user's.
func (all *rosters) open(xid model.XID, user rights.User) *roster {
	branch := branchDigest(xid)
	r := all.byBranch[branch]
	switch {
	case r == nil:
		return &roster{id: all.Log.NextPosition(), branch: branch, user: user.Name}
	case !user.MayActFor(r.user):
		return nil
	}
	all.remove(r)
	return r
}

// keep remembers who had worked in a branch whose work is lost. The roster may be nil.
func (all *rosters) keep(r *roster) {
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
	r.lost, r.lostSince = all.lost.PushBack(r), all.Clock.Uptime()
	all.byBranch[r.branch] = r
	all.shares += len(r.shares)
	all.trim()
}

// dropLost ends the roster of a branch that has no transaction, when its manager rolls it back.
func (all *rosters) dropLost(xid model.XID, user rights.User) {
	if r := all.byBranch[branchDigest(xid)]; r != nil && user.MayActFor(r.user) {
		all.remove(r)
		all.erase(r)
	}
}

func (all *rosters) remove(r *roster) {
	all.lost.Remove(r.lost)
	delete(all.byBranch, r.branch)
	all.shares -= len(r.shares)
	r.lost = nil
}

func (all *rosters) trim() {
	for all.lost.Len() > 0 {
		oldest := all.lost.Front().Value.(*roster)
		if left := maxLostAge - all.Clock.Since(oldest.lostSince); left > 0 {
			if all.shares <= maxLostShares {
				all.Clock.Set(&all.timer, left)
				return
			}
			if all.overflowed++; all.overflowed%maxLostShares == 1 {
				all.Logger.Warn("clients keep leaving XA branches unfinished, so the oldest are forgotten: have their transaction manager roll them back",
					"limit", maxLostShares, "forgotten", all.overflowed)
			}
		}
		all.remove(oldest)
		all.erase(oldest)
	}
}

func (all *rosters) recover(rows []record.RosterRow) {
	for _, row := range rows {
		// A salvage that lost an erasure leaves two rows for one branch. The later row is right.
		if earlier := all.byBranch[row.Branch]; earlier != nil {
			all.remove(earlier)
			all.erase(earlier)
		}
		r := &roster{id: row.ID, branch: row.Branch, user: row.User, saved: true}
		for _, member := range row.Members {
			r.shares = append(r.shares, share{RosterMember: member})
		}
		all.keep(r)
	}
}
