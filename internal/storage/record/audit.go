package record

import "github.com/keelmq/keelmq/internal/model"

// AuditRow is an entry of the audit trail.
type AuditRow struct {
	// ID counts the entries from 1. Unlike other ids, it is not drawn from the position counter.
	ID uint64
	model.AuditEvent
}

// Key implements Row.
func (r *AuditRow) Key() RowKey { return RowKey{Table: auditTable, ID: r.ID} }

func (r *AuditRow) code(c *coder) {
	unsigned(c, &r.ID)
	signed(c, &r.Time)
	for _, text := range [...]*string{&r.Node, &r.User, &r.Source, &r.Address, &r.Via, (*string)(&r.Action), &r.Target, &r.Detail} {
		c.text(text)
	}
	unsigned(c, &r.Outcome)
	unsigned(c, &r.Omitted)
	c.tagged()
}

// SavesAudit reports whether the operation stores an entry of the audit trail.
func SavesAudit(op Op) bool {
	save, ok := op.(*Save)
	return ok && save.Key.Table == auditTable
}
