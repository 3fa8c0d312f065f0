package audit

import (
	"cmp"

	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// section is a part of the trail with a bound of its own, so that no flood of refusals or of applications' orders
// pushes out an operator's order. A full section drops the oldest entry of the group that takes the most room.
// A script that purges every minute thus pushes out only its own purges.
type section struct {
	bytes, limitBytes int
	groups            map[groupKey]*group
	largest           container.Heap[*group]
}

// The sections.
const (
	operators = iota
	applications
	refusals
	sectionCount
)

// sectionEighths shares out the trail's bytes.
var sectionEighths = [sectionCount]int{operators: 5, applications: 1, refusals: 2}

func sectionOf(e *model.AuditEvent) int {
	switch {
	case e.Outcome == model.AuditRefused, e.Action == model.AuditLogin, e.Action == model.AuditOverflow:
		return refusals
	case e.Via == "openwire", e.Via == "stomp", e.Via == "amqp", e.Via == "mqtt":
		return applications
	}
	return operators
}

type groupKey struct {
	action  model.AuditAction
	user    string
	refused bool
}

// keyOf tells users apart only among operators. A fleet of devices or a guesser has names without number,
// and so many small groups would push out every larger one.
func keyOf(e *model.AuditEvent) groupKey {
	if sectionOf(e) == operators {
		return groupKey{action: e.Action, user: e.User}
	}
	return groupKey{action: e.Action, refused: e.Outcome == model.AuditRefused}
}

// group is entries of one kind, oldest first. It is never empty.
type group struct {
	container.Slot
	rows  []*record.AuditRow
	bytes int
}

// Before implements container.Ranked.
func (g *group) Before(other *group) bool {
	return cmp.Or(cmp.Compare(other.bytes, g.bytes), cmp.Compare(g.rows[0].ID, other.rows[0].ID)) < 0
}

// rowBytes is the memory of an entry without its texts.
const rowBytes = 224

func bytesOf(r *record.AuditRow) int {
	return rowBytes + len(r.Node) + len(r.User) + len(r.Source) + len(r.Address) + len(r.Via) + len(r.Action) + len(r.Target) + len(r.Detail)
}

func (s *section) add(row *record.AuditRow) {
	key := keyOf(&row.AuditEvent)
	g := s.groups[key]
	if g == nil {
		if s.groups == nil {
			s.groups = map[groupKey]*group{}
		}
		g = &group{}
		s.groups[key] = g
	}
	g.rows = append(g.rows, row)
	g.bytes += bytesOf(row)
	s.bytes += bytesOf(row)
	s.largest.Put(g)
}

// drop removes an entry from a section that is not empty.
func (s *section) drop() *record.AuditRow {
	g := s.largest.Items()[0]
	s.largest.Remove(g)
	row := container.PopFront(&g.rows)
	g.bytes -= bytesOf(row)
	s.bytes -= bytesOf(row)
	if len(g.rows) > 0 {
		s.largest.Put(g)
	} else {
		delete(s.groups, keyOf(&row.AuditEvent))
	}
	return row
}
