package record

import "github.com/keelmq/keelmq/internal/model"

// RosterRow lists the connections that have worked in an XA branch that is not yet prepared.
// The work itself is not stored. The row lets a later leader tell whether all of it has been replayed.
type RosterRow struct {
	ID model.Position
	// Branch is the digest of the XID.
	Branch  Digest
	User    string
	Members []RosterMember
}

// RosterMember is one connection's share of a branch.
type RosterMember struct {
	// Connection is the digest of the connection id.
	Connection Digest
	// Starts is how often the connection had started the branch when it last worked in it.
	Starts uint32
	// Acknowledged is set if the work includes acknowledgements, which no client replays.
	Acknowledged bool
}

// Key implements Row.
func (r *RosterRow) Key() RowKey { return RowKey{Table: rosterTable, ID: uint64(r.ID)} }

func (r *RosterRow) code(c *coder) {
	unsigned(c, &r.ID)
	unsigned(c, &r.Branch[0])
	unsigned(c, &r.Branch[1])
	c.text(&r.User)
	length(c, &r.Members)
	for i := range r.Members {
		m := &r.Members[i]
		unsigned(c, &m.Connection[0])
		unsigned(c, &m.Connection[1])
		unsigned(c, &m.Starts)
		c.flags(&m.Acknowledged)
	}
	c.tagged()
}

// HeuristicRow is an XA branch that an operator has decided, and that its transaction manager has not yet forgotten.
type HeuristicRow struct {
	ID         model.Position
	XID        model.XID
	Connection string
	User       string
	Committed  bool
}

// Key implements Row.
func (r *HeuristicRow) Key() RowKey { return RowKey{Table: heuristicTable, ID: uint64(r.ID)} }

func (r *HeuristicRow) code(c *coder) {
	unsigned(c, &r.ID)
	signed(c, &r.XID.Format)
	c.text(&r.XID.Global)
	c.text(&r.XID.Branch)
	c.text(&r.Connection)
	c.text(&r.User)
	c.flags(&r.Committed)
	c.tagged()
}
