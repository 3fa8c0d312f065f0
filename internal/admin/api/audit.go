package api

import "time"

// AuditPage is a part of the audit trail, newest first.
type AuditPage struct {
	Items []AuditEntry `json:"items"`
	// Next is the cursor of the older entries, or empty if there are none.
	Next string `json:"next,omitzero"`
	// Stored is false in data format 1, where the trail ends with a restart or a failover.
	Stored bool `json:"stored"`
}

// AuditEntry says who did what, or was refused.
type AuditEntry struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"`
	Node       string    `json:"node,omitzero"`
	User       string    `json:"user,omitzero"`
	UserSource string    `json:"userSource,omitzero"`
	Address    string    `json:"address,omitzero"`
	Via        string    `json:"via,omitzero"`
	Action     string    `json:"action"`
	Target     string    `json:"target,omitzero"`
	Outcome    string    `json:"outcome"`
	Detail     string    `json:"detail,omitzero"`
	// Omitted is set if the entry stands for so many events that have no entry of their own.
	Omitted uint64 `json:"omitted,omitzero"`
}
