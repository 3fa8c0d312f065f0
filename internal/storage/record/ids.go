// Package record defines what the broker and the store share: ids, the message envelope, the operations in the
// log, and the pages that are read back.
//
// Everything here that has an encoding is part of the data format. Integers are
// varints, and strings and byte slices carry a varint length.
package record

import (
	"cmp"
	"strconv"
)

// Position orders messages. The leader draws positions from one rising counter,
// so no two entries share one, even in different queues.
type Position uint64

// QueueID names anything that holds messages: a queue, a subscription, the
// staged part of a transaction or the schedule. Ids are never reused.
type QueueID uint64

// ScheduleID is the queue of messages that are not yet due.
const ScheduleID QueueID = 1

// RetainedID is the queue of the topics' last messages. It needs format 2.
const RetainedID QueueID = 2

// BlobID names content that is stored apart from its entries, because it is
// shared or large. Zero means that the content is inline.
type BlobID uint64

// Lane is a priority level: the part of a queue that holds the messages of one priority, in position order.
type Lane struct {
	Queue    QueueID
	Priority uint8
}

// Compare orders priority levels as the store does.
func (l Lane) Compare(o Lane) int {
	return cmp.Or(cmp.Compare(l.Queue, o.Queue), cmp.Compare(l.Priority, o.Priority))
}

// Place is where an entry stands in its priority level. Due is zero except in the schedule.
type Place struct {
	Due      int64 // Unix milliseconds
	Position Position
}

// Compare orders places as the store does.
func (p Place) Compare(o Place) int {
	return cmp.Or(cmp.Compare(p.Due, o.Due), cmp.Compare(p.Position, o.Position))
}

// Next is the first place after p.
func (p Place) Next() Place { return Place{p.Due, p.Position + 1} }

// Slot is the address of an entry.
type Slot struct {
	Lane
	Place
}

// Ref is all that the store needs to remove an entry without reading it.
type Ref struct {
	Slot
	Blob  BlobID
	Bytes uint32
}

// DestinationKind tells queues from topics. Zero means no destination.
type DestinationKind uint8

// The kinds of destination.
const (
	Queue DestinationKind = iota + 1
	Topic
	TempQueue
	TempTopic
)

// Destination is a name that clients send to or consume from.
type Destination struct {
	Kind DestinationKind
	Name string
}

// IsZero reports whether there is no destination.
func (d Destination) IsZero() bool { return d.Kind == 0 }

// IsQueue reports whether each message goes to a single consumer.
func (d Destination) IsQueue() bool { return d.Kind == Queue || d.Kind == TempQueue }

// IsTemporary reports whether the destination ends with its connection.
func (d Destination) IsTemporary() bool { return d.Kind == TempQueue || d.Kind == TempTopic }

// Prefix is what precedes a name of this kind in text, such as "queue://".
func (k DestinationKind) Prefix() string {
	switch k {
	case Queue:
		return "queue://"
	case Topic:
		return "topic://"
	case TempQueue:
		return "temp-queue://"
	case TempTopic:
		return "temp-topic://"
	}
	return ""
}

func (d Destination) String() string { return d.Kind.Prefix() + d.Name }

// Handle is a client's name for one of its producers or consumers.
type Handle struct {
	Connection     string
	Session, Value int64
}

func (h Handle) String() string {
	return h.Connection + ":" + strconv.FormatInt(h.Session, 10) + ":" + strconv.FormatInt(h.Value, 10)
}

// MessageID is the id that a producer gave a message.
type MessageID struct {
	Producer Handle
	Sequence int64
	// Text, if set, is shown in place of the other two fields.
	Text string
}

func (id MessageID) String() string {
	switch {
	case id.Text == "":
		return id.Producer.String() + ":" + strconv.FormatInt(id.Sequence, 10)
	case len(id.Text) >= 3 && id.Text[:3] == "ID:":
		return id.Text
	}
	return "ID:" + id.Text
}

// XID names an XA branch.
type XID struct {
	Format         int32
	Global, Branch string
}
