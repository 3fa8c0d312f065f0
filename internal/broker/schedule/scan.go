package schedule

import (
	"math"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Scan visits the entries that are due in a range of time.
type Scan struct {
	From, To record.Place
	// Prepare may be nil. It is long work that comes before the first page, when the scan has its turn.
	Prepare func(done func())
	// MaxEntries, if set, bounds the entries of one locked call.
	MaxEntries int
	// Filter may be nil. It runs on the store's goroutine, without the lock.
	Filter func(*model.Header, model.Position) bool
	// Each may call Scheduler.Remove or Scheduler.Fire.
	Each func(*commit.Change, record.Entry)
	// Done may be nil.
	Done         func()
	unloggedOnly bool
}

// EndOfTime is after every entry.
var EndOfTime = record.Place{Due: math.MaxInt64}

// maxScans bounds the requests that wait to browse or remove schedules.
const maxScans = 10_000

// CheckRoomForScan refuses a client's request while too many others wait.
func (s *Scheduler) CheckRoomForScan() error {
	if len(s.scans) >= maxScans {
		return model.Refuse(model.LimitReached, "%d requests to the scheduler are waiting: try again later", maxScans)
	}
	return nil
}

// Scan starts a scan, after those that are waiting.
func (s *Scheduler) Scan(scan *Scan) {
	s.scans = append(s.scans, scan)
	s.Log.WhenCommitted(s.Run)
}

func (s *Scheduler) scanPage(scan *Scan) {
	if prepare := scan.Prepare; prepare != nil {
		scan.Prepare, s.reading = nil, true
		prepare(func() { s.scanPage(scan) })
		return
	}
	r := record.Read{From: scan.From, To: scan.To, Filter: scan.Filter, MaxEntries: scan.MaxEntries, UnloggedOnly: scan.unloggedOnly}
	s.read(r, scan.Each, func(page record.Page) {
		if scan.From = page.Next; page.Done {
			container.PopFront(&s.scans)
			if scan.Done != nil {
				scan.Done()
			}
		}
	})
}

// TemporaryRemoved says that a temporary destination has ended.
func (s *Scheduler) TemporaryRemoved() { s.temporaryRemoved = s.temporary > 0 }

// QueueRemoved says that a queue or a durable subscription has been removed.
func (s *Scheduler) QueueRemoved(q *queue.Queue) {
	s.queueRemoved = s.queueRemoved || q.AwaitsRedelivery()
}

// Temporaries counts the entries for temporary destinations.
func (s *Scheduler) Temporaries() int { return s.temporary }

// Maintain is called once a second. It removes the entries that have nowhere left to go.
func (s *Scheduler) Maintain() {
	if !s.temporaryRemoved && !s.queueRemoved || s.sweeping {
		return
	}
	sweep := &Scan{To: EndOfTime, unloggedOnly: !s.queueRemoved, Done: func() { s.sweeping = false }}
	sweep.Filter = func(h *model.Header, _ model.Position) bool {
		return h.Target != 0 || model.OnlyTemporary(h.Destination)
	}
	sweep.Each = func(ch *commit.Change, e record.Entry) {
		if s.isOrphan(e.Message) {
			s.Remove(ch, e, e.Message.Destination, departure.DestinationRemoved)
		}
	}
	s.temporaryRemoved, s.queueRemoved, s.sweeping = false, false, true
	s.Scan(sweep)
}

// isOrphan reports whether a message is a redelivery whose queue has been removed, or is for temporary destinations that have ended.
func (s *Scheduler) isOrphan(m *model.Message) bool {
	if m.Target == 0 {
		return s.routes.IsGone(m.Destination)
	}
	q := s.queues.ByID(m.Target)
	return q == nil || q.Deleted()
}
