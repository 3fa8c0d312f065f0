package audit_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/broker/audit"
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// rig is a trail on a real commit.Log, whose rows it keeps as a store would.
type rig struct {
	*testing.T
	*audit.Trail
	log    *commit.Log
	clock  *clock.Clock
	pool   *memory.Pool
	now    time.Time
	format record.Format
	rows   map[uint64][]byte
}

func newRig(t *testing.T, format record.Format) *rig {
	r := &rig{T: t, now: time.Unix(1_800_000_000, 0), format: format, rows: map[uint64][]byte{}}
	r.lead(64 << 20)
	return r
}

// lead starts a term from the stored rows.
func (r *rig) lead(memoryBytes int64) {
	state := &record.State{Switches: []record.FormatRow{{Format: r.format}}}
	for _, id := range slices.Sorted(maps.Keys(r.rows)) {
		if err := state.AddRow(new(record.AuditRow).Key().Table, r.rows[id]); err != nil {
			r.Fatal(err)
		}
	}
	r.clock = clock.New(r.now)
	r.log = commit.NewLog(r.clock, "broker", 1, state)
	r.pool = &memory.NewBudget(memory.NewProcess(memoryBytes), 1<<20, 1000, r.clock).Pool
	r.Trail = audit.NewTrail(r.log, r.clock, r.pool, slog.New(slog.DiscardHandler), "n1")
	r.Recover(state.Audit)
}

func (r *rig) commit() []record.Record {
	r.log.FlushSoon()
	records, table := r.log.TakeRecords(1<<30), new(record.AuditRow).Key().Table
	for _, op := range slices.Concat(records...) {
		if save, ok := op.(*record.Save); ok && save.Key.Table == table {
			r.rows[save.Key.ID] = save.Value
		} else if erase, ok := op.(*record.Erase); ok {
			delete(r.rows, erase.Key.ID)
		}
	}
	r.log.Committed(len(records))
	return records
}

func (r *rig) wait(d time.Duration) {
	r.now = r.now.Add(d)
	r.clock.Advance(r.now)
	r.Maintain()
}

func (r *rig) count(picks func(*record.AuditRow) bool) (entries int, events uint64) {
	for _, e := range r.Entries() {
		if picks(e) {
			entries, events = entries+1, events+max(e.Omitted, 1)
		}
	}
	return entries, events
}

func order(user, via string, action model.AuditAction, target string) model.AuditEvent {
	return model.Actor{User: user, Source: "local", Address: "10.0.0.1:1", Via: via}.Event(action, target, "with 3 messages")
}

func guess(user string, host int) model.AuditEvent {
	who := model.Actor{User: user, Address: fmt.Sprintf("10.1.%d.%d:%d", host/256, host%256, 1024+len(user)), Via: "stomp"}
	return who.Event(model.AuditLogin, "", "").Ended(errors.New("the password is wrong"))
}

func TestNoFloodPushesOutAPurge(t *testing.T) {
	for name, event := range map[string]func(i int) model.AuditEvent{
		"refusals":             func(i int) model.AuditEvent { return guess(fmt.Sprint("user", i), i) },
		"devices":              func(i int) model.AuditEvent { return order(fmt.Sprint("d", i), "mqtt", model.AuditRemoveSession, "s") },
		"a script's purges":    func(int) model.AuditEvent { return order("cron", "http", model.AuditPurge, "queue://tmp") },
		"the user's own moves": func(int) model.AuditEvent { return order("ann", "http", model.AuditMove, "queue://tmp") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, record.Format2)
			poolBytes := r.pool.Limit()
			r.Record(order("ann", "http", model.AuditPurge, "queue://payroll"))
			r.Record(order("app", "openwire", model.AuditRemove, "queue://payroll"))
			const flood = 20_000
			for i := range flood {
				r.Record(event(i))
				r.wait(time.Second)
			}
			r.commit()
			before := r.Entries()
			if used := poolBytes - r.pool.Limit(); len(before) >= flood/2 || len(r.rows) != len(before) || used <= 0 || used > poolBytes/8 {
				t.Errorf("%d entries take %d bytes of %d, and have %d rows", len(before), used, poolBytes, len(r.rows))
			}
			if r.lead(64 << 20); !reflect.DeepEqual(r.Entries(), before) {
				t.Error("the next leader has other entries")
			}
			if n, _ := r.count(func(e *record.AuditRow) bool { return e.Target == "queue://payroll" }); n != 2 || before[len(before)-1].ID != flood+2 {
				t.Errorf("%d of the 2 old entries are left, and the last is %+v", n, before[len(before)-1])
			}
		})
	}
}

func TestALeaderWithLessMemoryShedsTheExcessInSmallSteps(t *testing.T) {
	r, purge := newRig(t, record.Format2), order("ann", "http", model.AuditPurge, "q")
	r.lead(1 << 30)
	for range 10_000 {
		r.Record(purge)
	}
	r.commit()
	r.lead(32 << 20)
	for range 500 {
		if r.Record(purge); len(r.commit()[0]) > 40 {
			t.Fatal("one entry erased too many")
		}
	}
	if n := len(r.Entries()); n > 2000 || n != len(r.rows) {
		t.Errorf("%d entries and %d rows are left", n, len(r.rows))
	}
}

func TestEveryRefusalIsListedOrCounted(t *testing.T) {
	r := newRig(t, record.Format2)
	for i := range 5000 {
		r.Record(guess("ann", 1))
		r.Record(guess(fmt.Sprint("user", i), 2))
	}
	r.Record(guess("bob", 3))
	if n := len(r.Entries()); n != 22 || r.Entries()[n-1].User != "bob" {
		t.Errorf("got %d entries, want ann's, 20 of the guesser's and bob's", n)
	}
	for i := range 5000 {
		r.Record(guess("eve", 4+i))
	}
	r.wait(audit.Period)
	if entries, events := r.count(func(*record.AuditRow) bool { return true }); entries != 102 || events != 15_001 {
		t.Errorf("%d entries stand for %d events", entries, events)
	}
	r.Record(guess("ann", 1))
	r.Record(guess("ann", 1))
	r.Stop()
	if entries, events := r.count(func(e *record.AuditRow) bool { return e.User == "ann" }); entries != 4 || events != 5002 {
		t.Errorf("%d entries stand for %d of ann's refusals", entries, events)
	}
}

func TestAnEntryCommitsWithItsChangeEvenIfItFillsTheRecord(t *testing.T) {
	r := newRig(t, record.Format2)
	r.log.Save(&record.QueueRow{ID: 7, Name: strings.Repeat("x", commit.RecordBytes-100)})
	r.Record(order("ann", "http", model.AuditRemove, strings.Repeat("q", 1000)))
	r.log.Save(&record.QueueRow{ID: 8})
	if records := r.commit(); len(records) != 1 || len(records[0]) != 3 {
		t.Errorf("got %d records", len(records))
	}
}

func TestFormat1KeepsEntriesInMemoryUntilTheSwitch(t *testing.T) {
	r := newRig(t, record.Format1)
	r.Record(order("ann", "http", model.AuditPurge, "q"))
	if r.Stored() || len(r.commit()) != 0 || len(r.Entries()) != 1 {
		t.Fatal("format 1 must have the entry, and write nothing")
	}
	r.log.SwitchFormat()
	r.SaveForFormat2()
	r.commit()
	r.format = record.Format2
	if r.lead(64 << 20); len(r.Entries()) != 1 || r.Entries()[0].User != "ann" {
		t.Errorf("after the switch the trail is %+v", r.Entries())
	}
}

func TestTextsAreBoundedAndUTF8(t *testing.T) {
	long := "\xff" + strings.Repeat("é", 1<<20)
	e := audit.Trim(model.Actor{User: long}.Event(model.AuditPurge, long, long))
	for _, text := range []string{e.User, e.Target, e.Detail} {
		if len(text) > 2048 || !utf8.ValidString(text) || !strings.HasPrefix(text, `\xffé`) || !strings.HasSuffix(text, "é…") {
			t.Errorf("got %d bytes: %.20q", len(text), text)
		}
	}
	if audit.Trim(e) != e {
		t.Error("a second trim changed the event")
	}
}
