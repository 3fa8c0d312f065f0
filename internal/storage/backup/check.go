package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/journal"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// Findings is the state of a data directory.
type Findings struct {
	Holdings []store.Holding `json:"holdings"`
	// Damage is empty if a broker can run on the directory.
	Damage []string `json:"damage"`
	// Uncounted is set if more may be lost than the holdings say.
	Uncounted bool `json:"uncounted"`
	// Torn is set if the journal's last write is not whole, and is not known to have been synced. After a power cut that is normal.
	Torn bool `json:"torn"`
}

// Totals adds up the holdings.
func (f *Findings) Totals() (intact, lost int64) {
	for _, h := range f.Holdings {
		intact, lost = intact+h.Intact, lost+h.Lost
	}
	return intact, lost
}

// Check reads all of a data directory and changes nothing in it. If salvage is not
// empty, it names a new data directory, which gets all that is intact.
func Check(ctx context.Context, path, salvage string, progress Progress) (_ *Findings, err error) {
	dir, err := datadir.Examine(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	if salvage == "" {
		v := &view{dir: dir}
		defer func() { err = errors.Join(err, v.close()) }()
		return v.survey(ctx, progress)
	}
	if isWithin(salvage, path) {
		return nil, fmt.Errorf("%q is inside the directory that is checked, which is never changed: choose another place", salvage)
	}
	result := make(chan *Findings, 1)
	err = build(vfs.Default, salvage, "salvaged", func(apply func([]byte) error) (err error) {
		v := &view{dir: dir}
		defer func() { err = errors.Join(err, v.close()) }()
		findings, err := v.survey(ctx, progress)
		if err == nil {
			result <- findings
			_, err = v.export(ctx, progress, func(op record.Op) error { return apply(record.Record{op}.Encode()) })
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return <-result, nil
}

// isWithin reports whether path, which need not exist, is dir or lies under it, through any links.
func isWithin(path, dir string) bool {
	outer, err := os.Stat(dir)
	path, absErr := filepath.Abs(path)
	for ; err == nil && absErr == nil; path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true
		}
		if path == filepath.Dir(path) {
			break
		}
	}
	return false
}

// view is the store of a directory with its journal laid over it.
type view struct {
	dir   *datadir.Examined
	store *store.Reader
	// gaps is set if entries that the store needs are not in the journal.
	gaps     bool
	findings Findings
}

func (v *view) close() error {
	if v.store == nil {
		return nil
	}
	return v.store.Close()
}

func (v *view) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(v.findings.Damage, text) {
		v.findings.Damage = append(v.findings.Damage, text)
	}
}

// survey first reads only what a start would. If the store proves damaged, it
// reads again with all of the journal, which may still hold what the store lost.
func (v *view) survey(ctx context.Context, progress Progress) (*Findings, error) {
	v.findings = Findings{Damage: []string{}}
	for _, err := range v.dir.Damage {
		v.note("%v", err)
	}
	for _, thorough := range []bool{false, true} {
		if err := v.open(thorough); err != nil {
			return nil, err
		}
		contents, err := v.export(ctx, progress, func(record.Op) error { return nil })
		if err != nil {
			return nil, err
		}
		v.findings.Holdings, v.findings.Uncounted = append([]store.Holding{}, contents.Holdings...), contents.Uncounted
		damage := v.store.Damage()
		for _, text := range damage {
			v.note("%s", text)
		}
		if len(damage) == 0 {
			break
		}
	}
	return &v.findings, nil
}

func (v *view) export(ctx context.Context, progress Progress, emit func(record.Op) error) (_ store.Contents, err error) {
	t := &tally{progress: progress}
	if t.total, err = expectedMessages(v.store); err != nil {
		return store.Contents{}, err
	}
	return v.store.Export(v.gaps, func(op record.Op) error {
		t.add(op)
		return cmp.Or(context.Cause(ctx), emit(op))
	})
}

func (v *view) open(thorough bool) (err error) {
	if err := v.close(); err != nil {
		return err
	}
	v.gaps = false
	if v.store, err = store.OpenReader(vfs.Default, v.dir.Store); err != nil {
		if v.store = new(store.Reader); errors.Is(err, os.ErrPermission) {
			return err
		}
		v.note("the store in %s cannot be opened: %.300v", v.dir.Store, err)
	}
	applied, known := v.store.Applied()
	from := applied.Index + 1
	if thorough {
		from = 0
	}
	log, err := journal.Examine(vfs.Default, v.dir.Journal(), from)
	if errors.Is(err, os.ErrNotExist) {
		v.note("the journal %s is missing", v.dir.Journal())
		v.gaps = true
		return nil
	} else if err != nil {
		return err
	}
	v.findings.Torn = log.Torn
	if !known {
		// Nothing says how far the store had come, but a journal is cut only behind it.
		applied.Index, v.gaps = log.First-1, true
	}
	v.judge(log, applied, known)

	entries := log.Entries
	first, _ := slices.BinarySearchFunc(entries, applied.Index+1, func(e journal.Entry, i uint64) int { return cmp.Compare(e.Index, i) })
	// Entries that the store has applied help only in an unbroken run, or they would undo later ones.
	for next := applied.Index; thorough && first > 0 && entries[first-1].Index == next; next-- {
		first--
	}
	if entries = entries[first:]; thorough && uint64(len(entries)) == log.Last && log.Last >= applied.Index && !log.OpenEnded {
		// The journal has never been cut, so the store is not needed at all.
		err, v.store, v.gaps, applied.Index = v.close(), new(store.Reader), false, 0
	}
	for _, e := range entries {
		if e.Kind != normalEntry || len(e.Data) == 0 {
			continue
		}
		if err := v.store.Replay(e.Data, e.Index <= applied.Index); err != nil {
			v.note("entry %d of the journal cannot be read: %v", e.Index, err)
			v.gaps = true
		}
	}
	return err
}

// normalEntry is Raft's kind of entry that holds a record. The others change the membership.
const normalEntry = 0

// judge notes what is wrong with the journal, and with how it meets the store.
func (v *view) judge(log *journal.Remains, applied store.Applied, known bool) {
	for _, d := range log.Damage {
		v.note("%s is damaged at offset %d (%s)", d.Path, d.Offset, d.Found)
	}
	if node := log.State.Node; node != 0 && node != v.dir.RaftID && len(v.dir.Damage) == 0 {
		v.note("the file IDENTITY is missing, or is not that of the journal's node")
	}
	if log.Unfetched > applied.Index {
		v.note("damage has taken entries up to %d from the journal, and this node has not fetched them again: start it in its cluster", log.Unfetched)
		v.gaps = true
	}
	if known && applied.Index > 0 && log.State.Installing == applied.Index {
		log.Entries = nil // a snapshot has just taken their place
		return
	}
	const effect = "messages sent in them are lost, and messages consumed in them come again"
	next := applied.Index + 1
	if known && applied.Index == 0 && log.First > 1 {
		v.note("the store in %s is missing or empty, and the messages that it held are lost", v.dir.Store)
		v.gaps, next = true, log.First
	}
	for _, e := range append(slices.Clip(log.Entries), journal.Entry{Index: log.Last + 1}) {
		if e.Index > next {
			v.note("entries %d to %d of the log are in neither the store nor the journal: %s", next, e.Index-1, effect)
			v.gaps = true
		}
		if known && e.Index == applied.Index && e.Term != applied.Term && e.Index <= log.Last {
			v.note("the journal and the store disagree about entry %d, so they are not from the same run", e.Index)
			v.gaps = true
		}
		next = max(next, e.Index+1)
	}
	if log.OpenEnded || log.Last < applied.Index {
		v.note("the end of the journal is gone, with any entries after %d: %s", max(log.Last, applied.Index), effect)
		v.gaps = true
	}
}
