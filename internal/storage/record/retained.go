package record

import "github.com/keelmq/keelmq/internal/model"

// RetainedQueue holds the retained message of each topic that has one. The store finds these entries by
// their topics' names, and the broker keeps nothing about them. It needs format 2.
const RetainedQueue model.QueueID = 3

// The retained messages that expire have a level of their own, in the order of their expirations.
var (
	LastingRetained  = Level{Queue: RetainedQueue}
	ExpiringRetained = Level{Queue: RetainedQueue, Priority: 1}
)

// RetainedSlot returns where a retained message is stored.
func RetainedSlot(position model.Position, expiration int64) Slot {
	if expiration <= 0 {
		return Slot{LastingRetained, Place{Position: position}}
	}
	return Slot{ExpiringRetained, Place{Due: expiration, Position: position}}
}

// Retain makes an entry that has just been put the retained message of a topic. If the topic
// has one already, the store removes whichever of the two has the lower position.
type Retain struct {
	Topic string
	Entry Ref
}

// Unretain removes a topic's retained message, if it has one whose position is at most Through.
type Unretain struct {
	Topic   string
	Through model.Position
}

func (*Retain) kind() opKind   { return opRetain }
func (*Unretain) kind() opKind { return opUnretain }

// Size implements Op.
func (o *Retain) Size() int { return smallOpBytes + len(o.Topic) }

// Size implements Op.
func (o *Unretain) Size() int { return smallOpBytes + len(o.Topic) }

func (o *Retain) code(c *coder) {
	c.text(&o.Topic)
	c.ref(&o.Entry)
}

func (o *Unretain) code(c *coder) {
	c.text(&o.Topic)
	unsigned(c, &o.Through)
}

// EncodeRef returns a reference as the index of retained messages stores it.
func EncodeRef(r Ref) []byte {
	c := coder{buf: make([]byte, 0, 32)}
	c.ref(&r)
	return c.buf
}

// DecodeRef reverses EncodeRef.
func DecodeRef(b []byte) (r Ref, err error) {
	c := reader(b)
	c.ref(&r)
	return r, c.finish()
}

// RetainedRead turns a Read into one of retained messages, which come in the order of their topics' names.
// Of the Read's other fields, the filter and the limits apply.
type RetainedRead struct {
	// Topics is a name or a pattern. If it is empty, the page has only the totals.
	Topics string
	// From is the first name to look at.
	From string
}

// RetainedPage is what a Page adds for a RetainedRead.
type RetainedPage struct {
	// Next is the first name that the page does not cover, unless the page is the last.
	Next   string
	Totals RetainedTotals
}

// RetainedTotals describes all retained messages.
type RetainedTotals struct {
	Messages, Bytes uint64
	// Expiration is at or before that of every message, or zero if none expires.
	Expiration int64
}

// Add counts a level of RetainedQueue.
func (t *RetainedTotals) Add(l *LevelState) {
	t.Messages, t.Bytes = t.Messages+l.Depth, t.Bytes+l.Bytes
	if l.Depth > 0 {
		t.Expiration = model.Earlier(t.Expiration, l.Head.Due)
	}
}
