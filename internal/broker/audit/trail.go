// Package audit keeps the audit trail: who changed the settings, who destroyed something, and who was refused.
//
// Each entry is a row, and the leader has all of them in memory. In format 1 the rows are not stored, so they end with the term.
package audit

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Trail is the latest entries. Recording never fails and never waits, even on a full disk.
type Trail struct {
	log    *commit.Log
	clock  *clock.Clock
	pool   *memory.Pool
	logger *slog.Logger
	node   string

	// entries is oldest first. An entry never changes.
	entries  []*record.AuditRow
	lastID   uint64
	sections [sectionCount]section
	limiter  Limiter
	counts   Counts
}

// Counts is the trail's figures. Refusals and Dropped start at zero in each term.
type Counts struct {
	Entries int
	// Refusals includes those that have no entry of their own. Dropped is the entries that newer ones have pushed out.
	Refusals, Dropped uint64
}

// Counts returns the present figures.
func (t *Trail) Counts() Counts {
	counts := t.counts
	counts.Entries = len(t.entries)
	return counts
}

// maxBytes bounds the trail of a broker with much memory, since each new leader reads all of it before it serves.
const maxBytes = 8 << 20

// NewTrail takes its memory out of the pool as it grows. node is this node's name, or empty on a lone broker.
func NewTrail(log *commit.Log, c *clock.Clock, pool *memory.Pool, logger *slog.Logger, node string) *Trail {
	t := &Trail{log: log, clock: c, pool: pool, logger: logger, node: node}
	for i, eighths := range sectionEighths {
		t.sections[i].limitBytes = min(maxBytes, pool.Limit()/8) / 8 * eighths
	}
	return t
}

// Recover takes the stored entries. If a leader with more memory wrote them, the next entries push out the excess.
func (t *Trail) Recover(rows []record.AuditRow) {
	for _, row := range rows {
		t.add(&row)
	}
}

// Record adds an event to the trail and to the process's log. The entry commits together with the change that is
// under way, or else with the next one. So call Record just before the order is carried out. A refusal is rate-limited.
func (t *Trail) Record(e model.AuditEvent) {
	if e.Outcome == model.AuditRefused {
		t.RecordRepeated(e)
	} else {
		t.write(t.stamp(e))
	}
}

// RecordRepeated is Record for an event that may come very often. It is rate-limited whatever its outcome.
func (t *Trail) RecordRepeated(e model.AuditEvent) {
	if e = t.stamp(e); t.limiter.Admit(e, t.clock.Uptime()) {
		t.write(e)
	}
}

// Denied records err if it is a denial that has not been recorded yet. The caller passes on the error that Denied returns.
func (t *Trail) Denied(who *model.ConnInfo, action model.AuditAction, target string, err error) error {
	if model.NeedsAudit(err) {
		t.Record(who.Actor().Event(action, target, "").Ended(err))
	}
	return model.Audited(err)
}

func (t *Trail) stamp(e model.AuditEvent) model.AuditEvent {
	e.Time, e.Node = t.clock.Now(), t.node
	return e
}

func (t *Trail) write(e model.AuditEvent) {
	e = Trim(e)
	Log(t.logger, e)
	t.Keep(e)
}

// Keep adds an event that a node has already stamped, rate-limited and logged.
func (t *Trail) Keep(e model.AuditEvent) {
	row := &record.AuditRow{ID: t.lastID + 1, AuditEvent: Trim(e)}
	if e.Outcome == model.AuditRefused {
		t.counts.Refusals += max(e.Omitted, 1)
	}
	s := &t.sections[sectionOf(&row.AuditEvent)]
	for dropped := 0; s.bytes > 0 && s.bytes+bytesOf(row) > s.limitBytes && dropped < maxDropped; dropped++ {
		if old := t.drop(s); t.Stored() {
			t.log.WriteWithNext(record.EraseRow(old))
		}
	}
	if t.add(row); t.Stored() {
		t.log.WriteWithNext(record.SaveRow(row))
	}
}

// maxDropped bounds the work for one entry. So many of the smallest entries make room for the largest.
const maxDropped = 32

func (t *Trail) add(row *record.AuditRow) {
	t.entries, t.lastID = append(t.entries, row), row.ID
	t.sections[sectionOf(&row.AuditEvent)].add(row)
	t.pool.SetAside(bytesOf(row))
}

func (t *Trail) drop(s *section) *record.AuditRow {
	row := s.drop()
	t.counts.Dropped++
	i, _ := t.find(row.ID)
	t.entries = slices.Delete(t.entries, i, i+1)
	t.pool.SetAside(-bytesOf(row))
	return row
}

func (t *Trail) find(id uint64) (int, bool) {
	return slices.BinarySearchFunc(t.entries, id, func(row *record.AuditRow, id uint64) int { return cmp.Compare(row.ID, id) })
}

// Stored reports whether the entries outlive the term.
func (t *Trail) Stored() bool { return t.log.Format() >= record.Format2 }

// Entries returns the trail, oldest first. It may be read without the broker's lock, and must not be changed.
func (t *Trail) Entries() []*record.AuditRow { return slices.Clone(t.entries) }

// SaveForFormat2 stores the entries that format 1 has kept only in memory.
func (t *Trail) SaveForFormat2() {
	commit.InSlices(t.log, t.Entries(), func(ch *commit.Change, row *record.AuditRow) {
		if _, kept := t.find(row.ID); kept {
			ch.Save(row)
		}
	}, func() {})
}

// Maintain is called once a second. At the end of a period it records how many events were left out.
func (t *Trail) Maintain() { t.writeCounts(t.clock.Uptime()) }

// Stop records the counts of a period that the end of the term cuts short.
func (t *Trail) Stop() { t.writeCounts(t.clock.Uptime() + Period) }

func (t *Trail) writeCounts(now time.Duration) {
	for _, e := range t.limiter.Counts(now) {
		t.write(e)
	}
}
