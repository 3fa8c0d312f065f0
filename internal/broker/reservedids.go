package broker

import (
	"container/list"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// reservedIDs keeps a connection's id for its user after the connection has ended. Temporary
// destinations are named after the id, so whoever took the id could take the replies to them.
type reservedIDs struct {
	byID map[record.Digest]*reservedID
	// ended lists each user's ids that no connection has, oldest first.
	ended map[string]*list.List
}

type reservedID struct {
	// ID is zero until the row is stored.
	record.ConnectionRow
	// element is nil while a connection has the id.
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

func errForeignID(id string) error {
	return Refuse(Denied, "connection id %s belongs to another user", id)
}

// claimID refuses an id that is reserved for another user.
func (c *Core) claimID(info ConnInfo) (*reservedID, error) {
	if c.cfg.Access == nil {
		return nil, nil
	}
	digest := digestOf([]byte(info.ID))
	id := c.reserved.byID[digest]
	if id == nil {
		return &reservedID{ConnectionRow: record.ConnectionRow{Connection: digest, User: info.User}}, nil
	}
	if id.User != info.User {
		return nil, errForeignID(info.ID)
	}
	return id, nil
}

// hold gives an id to a connection.
func (r *reservedIDs) hold(id *reservedID) {
	if id.element != nil {
		r.ended[id.User].Remove(id.element)
		id.element = nil
	}
	r.byID[id.Connection] = id
}

// end keeps an id that no connection has.
func (r *reservedIDs) end(id *reservedID) {
	if r.ended[id.User] == nil {
		r.ended[id.User] = list.New()
	}
	r.byID[id.Connection], id.element = id, r.ended[id.User].PushBack(id)
}

// storeID makes the reservation survive the term, if temporary destinations are named after the id.
func (c *Core) storeID(id *reservedID) {
	if id.hasTemporaries && id.ID == 0 && c.format >= record.Format2 {
		id.ID = c.nextPosition()
		c.saveRow(&id.ConnectionRow)
	}
}

// releaseID keeps the id if its client may reconnect, or if replies may still be sent to it.
func (conn *Conn) releaseID(lost bool) {
	c, id := conn.core, conn.reservedID
	r := &c.reserved
	if id == nil {
		return
	}
	if !lost && !id.hasTemporaries {
		delete(r.byID, id.Connection)
		return
	}
	r.end(id)
	// Two at a time, so that the table shrinks again.
	for range 2 {
		if ended := r.ended[id.User]; len(r.byID) > maxReservedIDs && ended.Len() > minReservedIDs && c.uptime > reconnectTime {
			oldest := ended.Remove(ended.Front()).(*reservedID)
			if delete(r.byID, oldest.Connection); oldest.ID != 0 {
				c.propose(record.EraseRow(&oldest.ConnectionRow))
			}
		}
	}
}
