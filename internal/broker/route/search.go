package route

import (
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// Search finds, once each, the destinations that some names or patterns stand for. It is long work, for Clock.Repeat or a Walk.
// It leaves out the queues that are created after it has begun.
type Search struct {
	table    *Table
	patterns []model.Destination
	began    model.Position
	visit    func(*Destination) (work int)
	// current is the search for one pattern, or nil. found is what it has found and visit has not been given.
	current *model.NameSearch[*Destination]
	found   []*Destination
	// seen is nil unless there are several patterns.
	seen map[*Destination]bool
}

// Search returns a search that calls visit for each destination. visit returns how many further things it looked at.
func (t *Table) Search(patterns []model.Destination, visit func(*Destination) (work int)) *Search {
	s := &Search{table: t, patterns: patterns, began: t.Log.LastPosition(), visit: visit}
	if len(patterns) > 1 {
		s.seen = map[*Destination]bool{}
	}
	return s
}

// Step visits at most one destination, and reports whether the search has more to do.
func (s *Search) Step() (more bool) {
	switch {
	case len(s.found) > 0:
	case s.current != nil:
		if s.found = s.current.Step(s.found); s.current.Done() {
			s.current = nil
		}
	case len(s.patterns) > 0:
		if next := s.patterns[0]; model.HasWildcard(next) {
			s.current = s.table.names.Search(next)
		} else if d := s.table.byName[next]; d != nil {
			s.found = append(s.found, d)
		}
		s.patterns = s.patterns[1:]
	}
	if len(s.found) > 0 {
		s.offer(container.PopFront(&s.found))
	}
	return len(s.found) > 0 || s.current != nil || len(s.patterns) > 0
}

func (s *Search) offer(d *Destination) {
	if !d.Exists() || s.seen[d] || d.Queue != nil && model.Position(d.Queue.ID) > s.began {
		return
	}
	if s.seen != nil {
		s.seen[d] = true
	}
	s.table.Clock.Spend(s.visit(d))
}

// HasMatch reports whether a pattern stands for any existing destination.
func (t *Table) HasMatch(pattern model.Destination) bool {
	for range t.names.Within(pattern) {
		return true
	}
	return false
}
