package device

import (
	"time"

	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/model"
)

// Status is a session as an operator sees it.
type Status struct {
	ClientID, User string
	// Connection and Address are empty while the client is away.
	Connection, Address string
	Stored              bool
	// Expiry is how long the session outlives a connection, and Offline how much of that has passed.
	Expiry, Offline time.Duration
	// Filters has the first few of FilterCount, or all.
	Filters     []model.DeviceFilter
	FilterCount int
	// Depth includes the messages in flight, if the session is stored.
	Depth, Bytes int64
	// InFlight counts the broker's packet ids that are in use, and Unreleased the client's.
	InFlight, Unreleased int
	// Discarded counts the messages that the session has gone without in this term.
	Discarded uint64
	HasWill   bool
	// SinceMoved is how long ago the client last took a message, or had none to take.
	SinceMoved time.Duration
}

// Owner is empty if the broker had no users.
func (s *Session) Owner() string { return s.row.User }

// Consumer returns the consumer of the session's queue, or nil while the client is away.
func (s *Session) Consumer() *consumer.Consumer {
	if s.conn == nil {
		return nil
	}
	return s.conn.consumer
}

// Status describes the session, with up to so many of its filters.
func (s *Session) Status(maxFilters int) Status {
	q, left := s.Queue(), s.Queue().Source.Left()
	status := Status{
		ClientID: s.row.ClientID, User: s.row.User, Stored: s.Stored(), Expiry: s.expiry(), FilterCount: s.filters.all.Len(),
		Depth: q.Depth(), Bytes: q.Bytes(), InFlight: len(s.flights), Unreleased: len(s.unreleased), HasWill: s.will() != nil,
		Discarded: left.Dropped() + left[departure.SessionFull] + left[departure.TooLarge], SinceMoved: s.all.Clock.Since(s.movedAt),
	}
	if c := s.conn; c != nil {
		status.Connection, status.Address = c.client.Info.ID, c.client.Info.Address
	} else {
		status.Offline = s.offlineFor()
	}
	for _, f := range s.filters.all.Items()[:min(maxFilters, status.FilterCount)] {
		status.Filters = append(status.Filters, f.DeviceFilter)
	}
	return status
}

// SharedBacklog is the messages in a shared subscription that a session belongs to.
type SharedBacklog struct {
	Name  string
	Depth int64
}

// SharedBacklogs returns the session's shared subscriptions that hold messages, and how many they hold together.
func (s *Session) SharedBacklogs() (backlogs []SharedBacklog, depth int64) {
	for _, f := range s.filters.all.Items() {
		if f.Share == "" {
			continue
		}
		if group := s.all.routes.Group(f.Share); group != nil && group.Queue.Depth() > 0 {
			backlogs, depth = append(backlogs, SharedBacklog{f.Share, group.Queue.Depth()}), depth+group.Queue.Depth()
		}
	}
	return backlogs, depth
}
