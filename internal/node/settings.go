package node

import (
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// StoredSettings is the live settings in the store, as described at store.Store.
type StoredSettings interface {
	Settings() []record.SettingsRow
	SettingsDocument(record.SettingsRow) ([]byte, error)
}

// SettingsFollower puts the stored settings into effect. Its methods run on the store's goroutine, and an error stops the node.
type SettingsFollower interface {
	// Stored is called when the store opens, and after it has applied entries. It must not wait.
	Stored(StoredSettings) error
	// BeforeTerm returns once Reconfigure has been called with the settings that a term's broker must start with.
	BeforeTerm(StoredSettings) error
}

// followerStoreDelay is the longest that a follower leaves entries in the store's inbox, since one may remove a user.
const followerStoreDelay = 200 * time.Millisecond

// ReadSettings calls f on the store's goroutine, after the SettingsFollower has been told of all that is committed so far.
func (n *Node) ReadSettings(f func(StoredSettings) error) error {
	return n.store.do(func(s *store.Store) error { return f(s) })
}

// tellSettings calls one of the SettingsFollower's methods, if there is a follower.
func (s *storeLoop) tellSettings(method func(SettingsFollower, StoredSettings) error) error {
	if follower := s.node.cfg.Settings; follower != nil {
		return method(follower, s.state)
	}
	return nil
}
