package schedule

import (
	"math"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Scan visits the entries that are due in a range of time.
type Scan struct {
	From, To record.Place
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
	s.log.WhenCommitted(s.Run)
}

func (s *Scheduler) scanPage(scan *Scan) {
	r := record.Read{From: scan.From, To: scan.To, Filter: scan.Filter, UnloggedOnly: scan.unloggedOnly}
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

// Temporaries counts the entries for temporary destinations.
func (s *Scheduler) Temporaries() int { return s.temporary }

// Maintain is called once a second. It removes the entries whose temporary destinations have ended.
func (s *Scheduler) Maintain() {
	if !s.temporaryRemoved || s.sweeping {
		return
	}
	s.temporaryRemoved, s.sweeping = false, true
	s.Scan(&Scan{To: EndOfTime, unloggedOnly: true, Done: func() { s.sweeping = false }, Each: func(ch *commit.Change, e record.Entry) {
		if to := e.Message.Destination; s.routes.IsGone(to) {
			s.Remove(ch, e, to, departure.DestinationRemoved)
		}
	}})
}
