package broker

import "github.com/keelmq/keelmq/internal/storage/record"

// may returns a refusal unless the connection's user has the right.
func (conn *Conn) may(action Action, d record.Destination) error {
	if conn.allowed(action, d) {
		return nil
	}
	return conn.denial(action, d)
}

func (conn *Conn) denial(action Action, d record.Destination) error {
	return Refuse(Denied, "user %q may not %s %s", conn.info.User, action, d)
}

func (conn *Conn) allowed(action Action, d record.Destination) bool {
	c := conn.core
	access := c.cfg.Access
	switch {
	case access == nil:
		return true
	case d.IsTemporary():
		// Anyone may reply to a temporary destination. The rest is its owner's.
		existing := c.byName[d]
		return action == Write || existing == nil || existing.owner.info.User == conn.info.User
	case action == Read && (d == temporaryQueueAdvisories || d == temporaryTopicAdvisories):
		// Every Java connection subscribes to these.
		return true
	case !access.Allows(conn.info.User, action, d):
		return false
	}
	// The queue of a virtual topic is a way to read the topic.
	topic, virtual := c.virtualTopicOf(d)
	return action != Read || !virtual || access.Allows(conn.info.User, Read, topic)
}

// maySee returns a refusal unless the user may see the messages of a destination, which may be composite.
// Those of a temporary destination are for its owner alone, and for nobody once it has gone.
func (conn *Conn) maySee(d record.Destination) error {
	c := conn.core
	if c.cfg.Access == nil {
		return nil
	}
	members, err := appendMembers(nil, d)
	for _, member := range members {
		if !conn.allowed(Read, member) || member.IsTemporary() && c.byName[member] == nil {
			return conn.denial(Read, member)
		}
	}
	return err
}

var everyQueue = record.Destination{Kind: record.Queue, Name: ">"}

// mayFinish reports whether the connection may see or decide an XA branch.
func (conn *Conn) mayFinish(tx *transaction) bool {
	return tx.row.User == conn.info.User || conn.allowed(Admin, everyQueue)
}
