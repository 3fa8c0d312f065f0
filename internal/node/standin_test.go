package node

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// commitOnce reports whether a new record committed before the term ended.
func commitOnce(term *Term) bool {
	committed := make(chan struct{})
	term.Call(func(b *broker.Broker) {
		b.Log.ForceCommit()
		b.Log.WhenCommitted(func() { close(committed) })
	})
	select {
	case <-committed:
		return true
	case <-term.Context().Done():
		return false
	}
}

// A locked call that outlasts its term holds a follower's lock like this.
func TestFollowerWhoseBrokerIsBusyStillMakesUpTheMajority(t *testing.T) {
	t.Parallel()
	nodes := openCluster(t, vfs.NewMem(), vfs.NewMem())
	onLeader(t, nodes, func(term *Term) bool {
		follower := nodes[0]
		if follower == term.driver.node {
			follower = nodes[1]
		}
		follower.driver.mu.Lock()
		defer follower.driver.mu.Unlock()
		// The follower's log may take one entry before it needs the lock.
		for range 3 {
			if !commitOnce(term) {
				return false
			}
		}
		return true
	})
}

func TestStoreThatWaitsForTheBrokerIsNotStuck(t *testing.T) {
	t.Parallel()
	n := openLone(t, vfs.NewMem())
	term, err := n.Lead(t.Context())
	must(t, err)
	stuck := make(chan bool)
	term.Call(func(b *broker.Broker) {
		b.Log.Read(record.Read{}, func(record.Page) { stuck <- n.store.progressAt.Load() != 0 })
	})
	if <-stuck {
		t.Error("the time of a locked call counts against the store")
	}
}
