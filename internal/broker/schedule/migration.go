package schedule

import (
	"cmp"
	"math"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Repeats reports whether a scheduled message is to be delivered more than once.
func (s *Scheduler) Repeats(m *model.Message) bool {
	t, _ := s.timetableOf(m) // checked on arrival
	return t.cron != nil || t.repeat != 0
}

// Park moves an entry from the schedule to the queue model.ParkedSchedules. The message must neither expire
// nor be lost in a restart while it is there, so those headers go into properties.
func (s *Scheduler) Park(ch *commit.Change, e record.Entry) {
	m := e.Message
	parked := model.WithProperties(m, primitive.Map{
		model.DueProperty:                primitive.Long(e.Due),
		model.ParkedDestinationProperty:  primitive.String(m.Destination.String()),
		model.ParkedExpirationProperty:   primitive.Long(m.Expiration),
		model.ParkedPersistentProperty:   primitive.Bool(m.Persistent),
		model.ParkedRedeliveriesProperty: primitive.Int(m.Redeliveries),
	})
	parked.Destination, parked.Expiration, parked.Persistent = model.ParkedSchedules, 0, true
	s.routes.Enqueue(ch, s.routes.Ensure(model.ParkedSchedules).Queue, parked, commit.BodyIn(e.Blob, e.Unlogged))
	s.Remove(ch, e, m.Destination, departure.Moved)
}

// CheckMigrated refuses a migrated message that Adopt could not schedule. Such a message is one that was already
// stored, so it follows its timetable even if the broker ignores those of new messages.
func (s *Scheduler) CheckMigrated(m *model.Message) error {
	due, err := model.NumberProperty(&m.Header, model.DueProperty, 1, s.Clock.Now()+2*MaxDelay.Milliseconds())
	if err == nil && (due == 0 || model.TextProperty(&m.Header, JobProperty) == "") {
		return model.Refuse(model.MessageInvalid, "a migrated schedule needs the properties %s and %s", model.DueProperty, JobProperty)
	}
	return cmp.Or(err, s.checkTimetable(m))
}

// Adopt schedules a migrated message for the time that it had on the other broker. The rest of its timetable applies from then.
func (s *Scheduler) Adopt(ch *commit.Change, m *model.Message, body *commit.Body) {
	due, _ := model.NumberProperty(&m.Header, model.DueProperty, 1, math.MaxInt64) // checked on arrival
	adopted := model.WithProperties(m, nil, model.DueProperty)
	adopted.Target = 0
	s.At(ch, due, adopted, body)
}
