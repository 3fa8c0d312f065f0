package broker

import (
	"container/list"
	"maps"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// reservedIDs keeps a connection's id for its user after the connection has ended. Temporary
// destinations are named after the id, so whoever took the id could take the replies to them.
type reservedIDs struct {
	log   *commit.Log
	clock *clock.Clock
	byID  map[record.Digest]*reservedID
	// ended lists each user's ids that no connection has, oldest first.
	ended map[string]*list.List
}

type reservedID struct {
	// The row's ID is zero until the row is stored.
	record.ConnectionRow
	// element is the id's place in ended. It is nil while a connection has the id.
	element *list.Element
	// hasTemporaries is set once a temporary destination has been named after the id.
	hasTemporaries bool
}

// Past maxReservedIDs, each id that ends pushes out the oldest of the same user, who keeps at
// least minReservedIDs. No id is pushed out in a term's first minute, while clients reconnect.
const (
	maxReservedIDs = 65536
	minReservedIDs = 256
	reconnectTime  = time.Minute
)

// find returns the reservation of a connection's id, or a new one for the connection's user.
func (r *reservedIDs) find(info model.ConnInfo) *reservedID {
	digest := record.DigestOf([]byte(info.ID))
	if id := r.byID[digest]; id != nil {
		return id
	}
	return &reservedID{ConnectionRow: record.ConnectionRow{Connection: digest, User: info.User}}
}

// admits reports whether a connection may have the id. A pool keeps a socket's id when it lends the socket to another user.
func (id *reservedID) admits(info model.ConnInfo) bool {
	return id.User == info.User || info.FormerUser != "" && id.User == info.FormerUser
}

// hold gives an id to a connection of a user whom the id admits.
func (r *reservedIDs) hold(id *reservedID, user string) {
	if id.element != nil {
		r.ended[id.User].Remove(id.element)
		id.element = nil
	}
	r.byID[id.Connection] = id
	if id.User != user {
		if id.User = user; id.ID != 0 {
			r.log.Save(&id.ConnectionRow)
		}
	}
}

// keep reserves an id that no connection has.
func (r *reservedIDs) keep(id *reservedID) {
	if r.ended[id.User] == nil {
		r.ended[id.User] = list.New()
	}
	r.byID[id.Connection], id.element = id, r.ended[id.User].PushBack(id)
}

// release keeps the id if its client may reconnect, or if replies may still be sent to it.
func (r *reservedIDs) release(id *reservedID, lost bool) {
	if !lost && !id.hasTemporaries {
		delete(r.byID, id.Connection)
		return
	}
	r.keep(id)
	// Up to two ids go for each new one, so that the table shrinks again.
	for range 2 {
		if ended := r.ended[id.User]; len(r.byID) > maxReservedIDs && ended.Len() > minReservedIDs && r.clock.Uptime() > reconnectTime {
			oldest := ended.Remove(ended.Front()).(*reservedID)
			if delete(r.byID, oldest.Connection); oldest.ID != 0 {
				r.log.Erase(&oldest.ConnectionRow)
			}
		}
	}
}

// save makes the reservation outlive the term, if temporary destinations are named after the id.
func (r *reservedIDs) save(id *reservedID) {
	if id.hasTemporaries && id.ID == 0 && r.log.Format() >= record.Format2 {
		id.ID = r.log.NextPosition()
		r.log.Save(&id.ConnectionRow)
	}
}

func (r *reservedIDs) saveForFormat2() {
	byDigest := func(a, b *reservedID) int { return slices.Compare(a.Connection[:], b.Connection[:]) }
	for _, id := range slices.SortedFunc(maps.Values(r.byID), byDigest) {
		r.save(id)
	}
}

func (r *reservedIDs) recover(rows []record.ConnectionRow) {
	for _, row := range rows {
		r.keep(&reservedID{ConnectionRow: row, hasTemporaries: true})
	}
}
