// Package memory divides the broker's memory into shares, and counts what each share holds.
package memory

import "github.com/keelmq/keelmq/internal/broker/clock"

// Budget has a share for each use of memory that grows with traffic.
type Budget struct {
	// Cache is the messages that are kept ready for consumers.
	Cache Share
	// Transactions is the sends of open transactions. Past the limit they are staged on disk.
	Transactions Share
	// WaitingSends is the sends that wait for room. Past the limit their connections are paused.
	WaitingSends Share
	// Retained is the topics' last messages. Past the limit they are read from the store.
	Retained Share
	// ParkedRejections is the rejections that wait for room on the disk. Past the limit they hold up their consumers.
	ParkedRejections Share
	// Unsettled counts messages, not bytes: those that are dispatched and not yet acknowledged.
	Unsettled Share
	Large     Large
}

// NewBudget derives every share from the size of the cache.
func NewBudget(cacheBytes, unsettledMessages int, c *clock.Clock) *Budget {
	b := &Budget{
		Cache:            Share{Limit: cacheBytes},
		Transactions:     Share{Limit: cacheBytes / 2},
		WaitingSends:     Share{Limit: cacheBytes / 2},
		Retained:         Share{Limit: cacheBytes / 2},
		ParkedRejections: Share{Limit: cacheBytes / 8},
		Unsettled:        Share{Limit: unsettledMessages},
		Large:            Large{share: Share{Limit: 2 * cacheBytes}, clock: c},
	}
	b.Large.timer.Fire = b.Large.allowOverdraft
	return b
}

// Share is an amount in use and its limit. The share's user decides what happens at the limit.
type Share struct {
	Limit int
	used  int
}

// Add counts more in use, or less if n is negative.
func (s *Share) Add(n int) { s.used += n }

func (s *Share) Used() int { return s.used }

// Full reports whether the limit is reached, and Exceeded whether it is passed.
func (s *Share) Full() bool     { return s.used >= s.Limit }
func (s *Share) Exceeded() bool { return s.used > s.Limit }
