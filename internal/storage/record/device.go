package record

import "github.com/keelmq/keelmq/internal/model"

// SessionRow is an MQTT session that outlives its connection. Its messages are the entries of queue ID.
// The filters and packet ids of a session that has no row are garbage.
type SessionRow struct {
	ID       model.QueueID
	ClientID string
	// User owns the session. It is empty if the broker had no users.
	User string
	// ExpirySeconds is how long the session outlives its connection, or -1 for the broker's setting.
	ExpirySeconds int64
	// OfflineSince is when the connection ended, in Unix milliseconds. It is zero while the client is connected.
	OfflineSince int64
	// Interrupted is set if the connection ended with a leader's term.
	Interrupted bool
}

// Key implements Row.
func (r *SessionRow) Key() RowKey { return RowKey{Table: sessionTable, ID: uint64(r.ID)} }

func (r *SessionRow) code(c *coder) {
	unsigned(c, &r.ID)
	c.text(&r.ClientID)
	c.text(&r.User)
	signed(c, &r.ExpirySeconds)
	signed(c, &r.OfflineSince)
	c.flags(&r.Interrupted)
	c.tagged()
}

// FilterRow is a subscription of an MQTT session.
type FilterRow struct {
	ID      model.Position
	Session model.QueueID
	Filter  model.DeviceFilter
}

// Key implements Row.
func (r *FilterRow) Key() RowKey { return RowKey{Table: filterTable, ID: uint64(r.ID)} }

func (r *FilterRow) code(c *coder) {
	f := &r.Filter
	unsigned(c, &r.ID)
	unsigned(c, &r.Session)
	c.destination(&f.Topic)
	c.text(&f.Share)
	unsigned(c, &f.ID)
	unsigned(c, &f.QoS)
	c.flags(&f.NoLocal, &f.RetainAsPublished)
	c.tagged()
}

// PacketState says what a packet id waits for.
type PacketState uint8

// The states of a packet id. The first is for the client's own ids, which are counted apart from the broker's.
const (
	AwaitsRelease PacketState = iota
	AwaitsAck
	AwaitsReceipt
	AwaitsCompletion
)

// PacketRow is a packet id that an MQTT session has in use.
type PacketRow struct {
	Session  model.QueueID
	PacketID uint16
	State    PacketState
	// Priority and Position name the session's entry that was sent under the id.
	Priority uint8
	Position model.Position
	// Unlogged is set if that entry ends with the term.
	Unlogged bool
	// Shared is set if the entry came from a shared subscription, whose identifier is then SubscriptionID.
	Shared         bool
	SubscriptionID uint32
	// Retain is the flag that the message is sent with.
	Retain bool
}

// HasEntry reports whether the row's message is still in the session's queue.
func (r *PacketRow) HasEntry() bool { return r.State == AwaitsAck || r.State == AwaitsReceipt }

// Slot is the address of that message.
func (r *PacketRow) Slot() Slot {
	return Slot{Level{r.Session, r.Priority}, Place{Position: r.Position}}
}

// Key implements Row.
func (r *PacketRow) Key() RowKey {
	sub := uint64(r.PacketID)
	if r.State == AwaitsRelease {
		sub |= 1 << 16
	}
	return RowKey{Table: packetTable, ID: uint64(r.Session), Sub: sub}
}

func (r *PacketRow) code(c *coder) {
	unsigned(c, &r.Session)
	unsigned(c, &r.PacketID)
	if unsigned(c, &r.State); r.State > AwaitsCompletion {
		c.newer = unknown("state of a packet id", uint64(r.State))
	}
	unsigned(c, &r.Priority)
	unsigned(c, &r.Position)
	c.flags(&r.Unlogged, &r.Shared, &r.Retain)
	unsigned(c, &r.SubscriptionID)
	c.tagged()
}

// WillRow is the will of an MQTT client that is connected, or whose will is not yet due.
type WillRow struct {
	ID model.Position
	// Session is the client's session, which need not have a row.
	Session                        model.QueueID
	ClientID, User                 string
	DelaySeconds, KeepAliveSeconds uint32
	// Header is from EncodeHeader.
	Header, Content string
	// Source and Groups are those of a login from a directory or with a token. The will is published with their rights.
	Source model.Source
	Groups []string
}

// Key implements Row.
func (r *WillRow) Key() RowKey { return RowKey{Table: willTable, ID: uint64(r.ID)} }

func (r *WillRow) code(c *coder) {
	unsigned(c, &r.ID)
	unsigned(c, &r.Session)
	c.text(&r.ClientID)
	c.text(&r.User)
	unsigned(c, &r.DelaySeconds)
	unsigned(c, &r.KeepAliveSeconds)
	c.text(&r.Header)
	c.text(&r.Content)
	c.tagged(field{required(1), r.Source != model.LocalSource, func(c *coder) {
		unsigned(c, &r.Source)
		length(c, &r.Groups)
		for i := range r.Groups {
			c.text(&r.Groups[i])
		}
	}})
}
