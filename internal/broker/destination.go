package broker

import (
	"cmp"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// destination is a queue or a topic that exists.
type destination struct {
	name   record.Destination
	policy Policy
	// queue holds the messages of a queue. A topic has feeds instead.
	queue *queue
	// stored feeds get their copy in the send's record; live ones when it is published.
	stored, live set[*feed]
	// namedFeeds counts the feeds that name this topic rather than match it.
	namedFeeds int
	retained   *retained
	// virtualTopic is the topic, or pattern of topics, that feeds a queue.
	virtualTopic string
	// owner is the connection that a temporary destination ends with.
	owner    *Conn
	lastUsed time.Duration
	// published counts the messages sent to a topic, and unpublished those that wait for a commit.
	published   uint64
	unpublished int
}

// find returns a destination, creating it unless it is temporary.
func (c *Core) find(name record.Destination) (*destination, error) {
	if d := c.byName[name]; d != nil {
		return d, nil
	}
	if name.IsTemporary() {
		return nil, Refuse(DestinationGone, "%s", name)
	}
	if err := cmp.Or(checkReadable(DestinationInvalid, name), c.roomForDestination()); err != nil {
		return nil, err
	}
	return c.ensure(name), nil
}

func (c *Core) roomForDestination() error {
	if limit := c.cfg.Limits.Destinations; c.destinations.len()+len(c.subscriptions) >= limit {
		return overLimit("destinations", limit, "destinations")
	}
	return nil
}

// ensure is find for a message that the broker has already accepted, which no
// limit may lose.
func (c *Core) ensure(name record.Destination) *destination {
	if d := c.byName[name]; d != nil {
		return d
	}
	return c.create(name, nil)
}

// create makes a destination that does not exist. Only a temporary one has an owner.
func (c *Core) create(name record.Destination, owner *Conn) *destination {
	var id record.QueueID
	if name.IsQueue() {
		id = record.QueueID(c.nextPosition())
	}
	d := c.addDestination(name, record.QueueRow{ID: id}, owner)
	if name.Kind == record.Queue {
		c.saveRow(d.row())
	}
	c.adviseDestination(nil, record.DestinationAdded, d)
	return d
}

func (d *destination) row() *record.QueueRow {
	return &record.QueueRow{ID: d.queue.id, Name: d.name.Name, Paused: d.queue.paused, VirtualTopic: d.virtualTopic}
}

// addDestination takes what is stored about a queue from row.
func (c *Core) addDestination(name record.Destination, row record.QueueRow, owner *Conn) *destination {
	name.Name = strings.Clone(name.Name)
	d := &destination{name: name, policy: c.cfg.Policy(name), owner: owner, lastUsed: c.uptime}
	c.byName[name] = d
	c.destinations.add(d)
	if !name.IsQueue() {
		for _, f := range c.patternFeeds.items {
			// A temporary topic's name may have passed to another user since the feed named it.
			if f.wants(name) && (owner == nil || f.subscriber.conn.allowed(Read, name)) {
				f.attach(d)
			}
		}
		return d
	}
	d.queue = c.addQueue(row.ID, &d.policy)
	d.queue.name, d.queue.source, d.queue.scratch = name, name, name.IsTemporary()
	d.queue.paused, d.virtualTopic = row.Paused, row.VirtualTopic
	if topic, ok := c.virtualTopicOf(name); ok {
		d.virtualTopic = topic.Name
		d.queue.feed = c.addFeed(&feed{topics: []record.Destination{topic}, queue: d.queue, stored: true})
	}
	for _, consumer := range c.patternConsumers.items {
		if consumer.wants(d) {
			consumer.attach(d.queue, consumer.spec.Selector)
		}
	}
	return d
}

// removeDestination deletes a destination and, in the background, its messages.
func (c *Core) removeDestination(d *destination) {
	delete(c.byName, d.name)
	c.destinations.remove(d)
	if d.owner != nil {
		d.owner.temporaries.remove(d)
		c.temporaries.remove(d)
		c.schedule.temporaryRemoved = c.schedule.temporary > 0
	}
	if d.name.Kind == record.Queue {
		c.propose(record.EraseRow(d.row()))
	}
	if d.queue != nil {
		c.condemn(d.queue)
	}
	for _, f := range append(d.stored.snapshot(), d.live.items...) {
		f.attached.remove(d)
	}
	c.beginGroup()
	c.dropRetained(d, ReasonDestinationRemoved)
	c.endGroup(nil, nil)
	c.adviseDestination(nil, record.DestinationRemoved, d)
}

// inUse reports whether a consumer or subscription names the destination.
func (d *destination) inUse() bool {
	if d.queue == nil {
		return d.namedFeeds > 0
	}
	for _, s := range d.queue.subs.items {
		if !s.consumer.hasPattern {
			return true
		}
	}
	return false
}

// AddDestination creates a destination. A temporary one ends with the connection.
func (conn *Conn) AddDestination(name record.Destination) error {
	c := conn.core
	members, err := appendMembers(nil, name)
	if err != nil {
		return err
	}
	for _, member := range members {
		if member.IsTemporary() {
			err = conn.addTemporary(member)
		} else if err = conn.may(Admin, member); err == nil {
			_, err = c.find(member)
			conn.wrote()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (conn *Conn) addTemporary(name record.Destination) error {
	c := conn.core
	if d := c.byName[name]; d != nil {
		return conn.may(Admin, name)
	}
	// Replies meant for a client that is reconnecting must not be there for the taking.
	if rest, own := strings.CutPrefix(name.Name, conn.info.ID+":"); c.cfg.Access != nil && (!own || strings.Contains(rest, ":")) {
		return Refuse(Denied, "the name of %s is not the id of its connection, a colon and a number", name)
	}
	if err := cmp.Or(checkReadable(DestinationInvalid, name), c.roomForDestination()); err != nil {
		return err
	}
	d := c.create(name, conn)
	conn.temporaries.add(d)
	c.temporaries.add(d)
	if id := conn.reservedID; id != nil && !id.hasTemporaries {
		id.hasTemporaries = true
		c.storeID(id)
		conn.wrote()
	}
	return nil
}

// RemoveDestination deletes a destination with its messages. One that does not
// exist is no error.
func (conn *Conn) RemoveDestination(name record.Destination) error {
	c := conn.core
	members, err := appendMembers(nil, name)
	if err != nil {
		return err
	}
	for _, member := range members {
		if err := conn.may(Admin, member); err != nil {
			return err
		}
		d := c.byName[member]
		if d == nil {
			continue
		}
		if d.owner == nil && d.inUse() {
			return Refuse(Refused, "%s still has an active subscription: close its consumers first", member)
		}
		c.removeDestination(d)
		conn.wrote()
	}
	return nil
}
