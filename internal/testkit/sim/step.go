package sim

import (
	"errors"
	"math/rand/v2"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Step is one move of one of the node's goroutines.
type Step uint8

// The steps, in the order that a change passes through them.
const (
	// Propose takes records from the broker.
	Propose Step = iota
	// Sync makes them durable and hands them to the store.
	Sync
	// Commit tells the broker of one.
	Commit
	// Apply has the store apply one.
	Apply
	// HandOff takes unlogged operations and reads from the broker.
	HandOff
	// Unlogged has the store apply one unlogged operation.
	Unlogged
	// Read has the store read one page, after applying no more than it must.
	Read
	// Page gives the broker one page.
	Page
	// Slice has the broker go on with its long work.
	Slice
	steps
)

// pipes is the work that waits between two steps.
type pipes struct {
	proposed [][]byte
	entries  []raftlog.Entry
	unlogged []record.Op
	reads    []pendingRead
	pages    []record.Page
	// These count records, apart from the last two.
	synced, heard, applied         int
	unloggedTaken, unloggedApplied int
}

// pendingRead is a read, and how much the store must have applied before it.
type pendingRead struct {
	record.Read
	records, unlogged int
}

// syncBytes is the most that one sync takes from the broker, as in the node.
const syncBytes = 4 << 20

// Step takes a step, and reports whether there was anything for it to do.
func (n *Node) Step(s Step) bool {
	switch {
	case n.Held[s]:
		return false
	case s == Propose && n.broker.HasRecords():
		for _, r := range n.broker.TakeRecords(syncBytes) {
			data := r.Encode()
			n.proposed = append(n.proposed, data)
			n.Peak.RecordBytes = max(n.Peak.RecordBytes, len(data))
			n.Counts.LogBytes += len(data)
		}
	case s == Sync && len(n.proposed) > 0:
		n.sync()
	case s == Commit && n.heard < n.synced:
		n.heard++
		n.Call(func(c *broker.Broker) { c.Committed(1) })
	case s == Apply && len(n.entries) > 0:
		n.applyNext()
	case s == HandOff:
		return n.handOff()
	case s == Unlogged && len(n.unlogged) > 0:
		n.applyUnlogged(1)
	case s == Read && len(n.reads) > 0:
		n.read(container.PopFront(&n.reads))
	case s == Page && len(n.pages) > 0:
		page := container.PopFront(&n.pages)
		n.Call(func(c *broker.Broker) { c.Page(page) })
	case s == Slice && n.broker.Clock.HasWork():
		n.Call(func(*broker.Broker) {})
	default:
		return false
	}
	return true
}

func (n *Node) sync() {
	for _, data := range n.proposed {
		n.must(n.log.Propose(n.term, data))
	}
	want := n.synced + len(n.proposed)
	n.proposed = nil
	for more := true; more; {
		progress, err := n.log.Advance()
		n.must(err)
		n.entries = append(n.entries, progress.Committed...)
		n.synced += len(progress.Committed)
		more = progress.More
	}
	if n.synced != want {
		n.must(errors.New("the lone voter did not commit what it was given"))
	}
}

func (n *Node) applyNext() {
	n.must(n.apply(container.PopFront(&n.entries)))
	n.applied++
}

func (n *Node) applyUnlogged(count int) {
	n.must(n.store.ApplyUnlogged(n.unlogged[:count]))
	clear(n.unlogged[:count])
	n.unlogged = n.unlogged[count:]
	n.unloggedApplied += count
}

func (n *Node) handOff() bool {
	unlogged, reads := n.broker.TakeStoreWork(nil, nil)
	n.unlogged = append(n.unlogged, unlogged...)
	n.unloggedTaken += len(unlogged)
	for _, r := range reads {
		n.reads = append(n.reads, pendingRead{r, n.heard, n.unloggedTaken})
	}
	return len(unlogged)+len(reads) > 0
}

func (n *Node) read(r pendingRead) {
	for n.applied < r.records {
		n.applyNext()
	}
	n.applyUnlogged(max(r.unlogged-n.unloggedApplied, 0))
	filtered := 0
	if filter := r.Filter; filter != nil {
		r.Filter = func(h *model.Header, p model.Position) bool {
			filtered++
			return filter(h, p)
		}
	}
	page, err := n.store.Read(r.Read)
	n.must(err)
	n.pages = append(n.pages, page)
	n.Counts.Reads++
	n.Counts.EntriesFiltered += filtered
	n.Counts.EntriesRead += len(page.Entries)
}

// Round passes all that is waiting through every step once. It costs at most
// one sync, and reports whether anything moved.
func (n *Node) Round() (moved bool) {
	for s := range steps {
		for n.Step(s) {
			if moved = true; s == Propose || s == Slice {
				break
			}
		}
	}
	return moved
}

func (n *Node) stepAny() bool {
	for s := range steps {
		if n.Step(s) {
			return true
		}
	}
	return false
}

// maxRounds is far more than any test's work takes.
const maxRounds = 1_000_000

// Settle takes steps until nothing is left to do without moving the clock.
func (n *Node) Settle() {
	for range maxRounds {
		if !n.Round() {
			return
		}
	}
	n.must(errors.New("the node never comes to rest"))
}

// Stir tries so many steps, chosen at random.
func (n *Node) Stir(random *rand.Rand, tries int) {
	for range tries {
		n.Step(Step(random.IntN(int(steps))))
	}
}
