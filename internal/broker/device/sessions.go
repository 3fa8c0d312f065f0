// Package device keeps the sessions of MQTT clients: their filters, their packet ids and their wills.
//
// A Session is one queue that any number of filters feed. It is stored if it outlives its connection.
// A Conn is the connection that a session has at present.
package device

import (
	"iter"
	"strings"
	"time"

	"github.com/RaduBerinde/btreemap"

	"github.com/keelmq/keelmq/internal/broker/base"
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/rights"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// Sessions is all of a broker's MQTT sessions and wills.
type Sessions struct {
	base.Parts
	queues *queue.Set
	routes *route.Table
	rights *rights.Checker
	router Router
	// defaultExpiry is for the clients that cannot name an expiry.
	defaultExpiry time.Duration

	// byClientID is ordered, so that a page of a listing costs the same however many sessions there are.
	byClientID *btreemap.BTreeMap[string, *Session]
	wills      map[willKey]*will
	policies   map[limits]*model.Policy

	// offline has the sessions without a connection, and pending the wills without one. The first of each is due first.
	offline container.Heap[*Session]
	pending container.Heap[*will]
	timer   clock.Timer
	// busy is set while runDue waits to go on.
	busy, stopped bool
	counts        Counts
}

// Router sends an accepted message on its way.
type Router interface {
	Route(ch *commit.Change, plan *route.Plan, body *commit.Body, done func(error))
}

// Counts is the figures of all sessions together. The running counts are for this term.
type Counts struct {
	Connected, Offline, Filters int
	// PendingWills counts the wills of clients that have gone.
	PendingWills                       int
	Queued                             queue.Amount
	Expired, TakenOver, PublishedWills uint64
}

// NewSessions returns an empty set. The caller then calls Recover.
func NewSessions(parts base.Parts, queues *queue.Set, routes *route.Table, checker *rights.Checker, router Router, defaultExpiry time.Duration) *Sessions {
	all := &Sessions{
		Parts: parts, queues: queues, routes: routes, rights: checker, router: router, defaultExpiry: defaultExpiry,
		byClientID: btreemap.New[string, *Session](32, strings.Compare), wills: map[willKey]*will{}, policies: map[limits]*model.Policy{},
	}
	all.timer.Fire = all.runDue
	return all
}

func (all *Sessions) Counts() Counts {
	c := all.counts
	c.Offline, c.PendingWills, c.Queued = all.offline.Len(), all.pending.Len(), all.queues.Kept()
	c.Connected = all.byClientID.Len() - c.Offline
	return c
}

// Lookup returns nil if the client id has no session.
func (all *Sessions) Lookup(clientID string) *Session {
	_, s, _ := all.byClientID.Get(clientID)
	return s
}

// From yields the sessions in the order of their client ids, starting at one. No session may be added or removed meanwhile.
func (all *Sessions) From(clientID string) iter.Seq2[string, *Session] {
	return all.byClientID.Ascend(btreemap.GE(clientID), btreemap.Max[string]())
}

// Claim is called before an MQTT client connects. It refuses a client id whose session is another user's.
// Even a clean start is refused, since it would discard that user's messages.
func (all *Sessions) Claim(user rights.User, clientID string) error {
	switch s := all.Lookup(clientID); {
	case s == nil || s.isDue():
	case user.Checked() && s.row.User != "" && s.row.User != user.Name:
		return model.Refuse(model.Denied, "client id %.100q belongs to another user's MQTT session: use another id, or remove that session", clientID)
	case s.conn != nil:
		all.counts.TakenOver++
	}
	return nil
}

// Stop is for a term that is about to end. The rows of the connected clients stay as they are,
// so the next leader waits for those clients, just as after a crash.
func (all *Sessions) Stop() {
	all.stopped = true
	all.Clock.Stop(&all.timer)
}

// dueWork is about how many sessions and wills one locked call deals with.
const dueWork = clock.SliceWork / 8

// runDue publishes the wills and removes the sessions whose time has come.
func (all *Sessions) runDue() {
	all.busy = true
	goOn := func() { all.Clock.Later(all.runDue) }
	slice := all.Log.BeginSlice()
	for work := 0; !all.stopped; work++ {
		switch {
		case work >= dueWork || slice.Full():
			slice.Wait(goOn)
			return
		case all.pending.Len() > 0 && all.pending.Items()[0].isDue() && !all.Disk.CopyingPaused():
			if !all.pending.Items()[0].publishInSteps(goOn) {
				return
			}
		case all.offline.Len() > 0 && all.offline.Items()[0].isDue():
			s := all.offline.Items()[0]
			work += s.rows() / 4
			s.expire()
		default:
			all.busy = false
			all.setTimer()
			return
		}
	}
}

// diskPollPeriod is how often a will that is due looks for room on a full disk.
const diskPollPeriod = time.Second

// setTimer is called when a will or a session may have become the first that is due.
func (all *Sessions) setTimer() {
	if all.busy || all.stopped || all.offline.Len()+all.pending.Len() == 0 {
		return
	}
	now, delay := all.Clock.Uptime(), time.Hour
	if all.offline.Len() > 0 {
		delay = min(delay, all.offline.Items()[0].endsAt-now)
	}
	if all.pending.Len() > 0 {
		wait := all.pending.Items()[0].dueAt - now
		if all.Disk.CopyingPaused() {
			wait = max(wait, diskPollPeriod)
		}
		delay = min(delay, wait)
	}
	all.Clock.Set(&all.timer, max(delay, 0))
}
