package api

import (
	"encoding/json"
	"time"
)

// SettingsVersion describes one version of the live settings.
type SettingsVersion struct {
	// Version is zero if the log has no settings, and the node's own file is in force.
	Version uint64    `json:"version"`
	Time    time.Time `json:"time,omitzero"`
	// User and Address are set if an operator applied it, and Node if it came from that node's file.
	User    string `json:"user,omitzero"`
	Address string `json:"address,omitzero"`
	Node    string `json:"node,omitzero"`
	Comment string `json:"comment,omitzero"`
	Summary string `json:"summary,omitzero"`
}

// Settings is a version with its settings.
type Settings struct {
	SettingsVersion
	// Settings is an object with the keys that a file has.
	Settings json.RawMessage `json:"settings"`
}

// NewSettings replaces all the live settings. It has either Settings or FromVersion.
type NewSettings struct {
	// BaseVersion must be the version in force. Only a dry run may leave it out.
	BaseVersion *uint64         `json:"baseVersion,omitzero"`
	Settings    json.RawMessage `json:"settings,omitzero"`
	FromVersion uint64          `json:"fromVersion,omitzero"`
	Comment     string          `json:"comment,omitzero"`
	DryRun      bool            `json:"dryRun,omitzero"`
}

// SettingsOutcome is the answer to NewSettings.
type SettingsOutcome struct {
	BaseVersion uint64 `json:"baseVersion"`
	// Version equals BaseVersion after a dry run, or if nothing differs.
	Version uint64 `json:"version"`
	// Changes has the first of TotalChanges, with the removals first.
	Changes      []SettingsChange `json:"changes"`
	TotalChanges int              `json:"totalChanges"`
}

// SettingsChange is what happens to one user, group, policy or other section.
type SettingsChange struct {
	// Kind is added, changed or removed.
	Kind    string   `json:"kind"`
	Entry   string   `json:"entry"`
	Details []string `json:"details,omitzero"`
}
