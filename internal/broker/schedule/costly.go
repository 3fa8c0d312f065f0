package schedule

import (
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// costlyDelivery is a due message whose subscribers' selectors take several locked calls.
// The scheduler ends its page at that message, waits for the verdicts, and reads the entry again.
type costlyDelivery struct {
	position model.Position
	// message is the copy that will be delivered, and keeps the verdicts.
	message *model.Message
	// judge is set until the evaluation has been started.
	judge func(done func())
}

// needsVerdicts reports whether an entry must wait for its subscribers' selectors.
func (s *Scheduler) needsVerdicts(e record.Entry) bool {
	if e.Message.Target != 0 || s.costly.position == e.Position {
		return false
	}
	if plan := s.routes.Plan(e.Message); !plan.IsCostly() {
		return false
	}
	out := s.deliveryOf(e)
	s.costly = costlyDelivery{e.Position, out, func(done func()) { s.routes.Judge(out, done) }}
	return true
}

// takeDelivery returns the copy of an entry's message that is to be delivered now.
func (s *Scheduler) takeDelivery(e record.Entry) *model.Message {
	costly := s.costly
	if s.costly = (costlyDelivery{}); costly.position == e.Position {
		return costly.message
	}
	return s.deliveryOf(e)
}
