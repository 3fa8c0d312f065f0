package queue

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// search is one pass over a level for all the readers with keyed selectors that are behind. With a pass each, a thousand
// consumers that wait for their own JMSCorrelationID would read the queue a thousand times.
//
// The search reads a page at a time. Every cursor that stands within a page moves to its end, whether or not it asked for the page.
type search struct {
	behind  container.Set[*cursor]
	reading bool
	pages   uint64
}

// participant is a cursor that takes part in one page. The store's goroutine uses only from, selector and matches.
type participant struct {
	cursor   *cursor
	from     model.Position
	selector *selector.Selector
	matches  []model.Position
}

// maxUnaskedPending is how many positions a cursor may gather from pages that it has not asked for. After that, it takes part only when it asks.
const maxUnaskedPending = 256

// maxPageMatches ends a page early if many participants want the same entries, since each participant lists and caches them for itself.
const maxPageMatches = 8 * MaxPagePositions

// joinSearch asks for the cursor's next page. The read starts at the end of the dispatch, when the other readers have asked too.
func (cur *cursor) joinSearch(maxBytes int) {
	l := cur.level
	if l.search == nil {
		l.search = new(search)
	}
	l.search.behind.Add(cur)
	cur.reading, cur.searchBytes, cur.searched = true, maxBytes, l.search.pages
	l.searchWanted = true
}

// leave does nothing if there is no search.
func (s *search) leave(cur *cursor) {
	if s != nil {
		s.behind.Remove(cur)
	}
}

// nextStart picks the cursor at which the next page starts. Every other page goes to the rearmost cursor,
// so that it catches up with the others and shares their pages. The rest go to the cursor that has waited longest.
func (s *search) nextStart() (start *cursor) {
	for _, cur := range s.behind.Items() {
		switch {
		case cur.searchBytes == 0:
		case start == nil, s.pages%2 == 0 && cur.position() < start.position(), s.pages%2 == 1 && cur.searched < start.searched:
			start = cur
		}
	}
	return start
}

// continueSearch reads the search's next page, if a cursor wants one.
func (l *Level) continueSearch() {
	s, set := l.search, l.queue.set
	if !l.searchWanted || s.reading {
		return
	}
	start := s.nextStart()
	if start == nil {
		if l.searchWanted = false; s.behind.Len() == 0 {
			l.search = nil
		}
		return
	}
	from, maxBytes := start.position(), start.searchBytes
	var participants []*participant
	var index selector.Index[*participant]
	for _, cur := range s.behind.Items() {
		if cur.position() >= from && (cur.searchBytes > 0 || len(cur.pending) < maxUnaskedPending) {
			r := &participant{cursor: cur, from: cur.position(), selector: cur.reader.storeSelector()}
			cur.missed, participants = false, append(participants, r)
			index.Add(cur.reader.selector, r)
		}
	}
	// end is set once the page has maxPageMatches. The filter turns down the entries from there on, and the next page reads them again.
	meter, matches, end := &set.Meters.Read, 0, model.Position(0)
	var matching []*participant
	read := record.Read{
		Level: l.id, From: record.Place{Position: from}, To: record.Place{Position: l.End()}, MaxBytes: maxBytes, MaxEntryBytes: memory.PageBytes,
		Filter: func(h *model.Header, p model.Position) bool {
			if matches >= maxPageMatches {
				end = cmp.Or(end, p)
				return false
			}
			matching = matching[:0]
			for _, r := range model.Candidates(meter, &index, h) {
				if p >= r.from && meter.Selects(r.selector, h, 0) {
					matching = append(matching, r)
				}
			}
			if meter.Undecided() {
				return false
			}
			for _, r := range matching {
				r.matches = append(r.matches, p)
			}
			matches += len(matching)
			return len(matching) > 0
		},
	}
	s.reading = true
	s.pages++
	set.Memory.Cache.Add(maxBytes)
	set.Log.Read(read, func(page record.Page) {
		s.reading = false
		set.Memory.Cache.Add(-maxBytes)
		if end != 0 {
			page.Next.Position, page.Done = end, false
		} else if page.NextBytes > 0 {
			// The readers that want this large entry read it by themselves, when it is their turn.
			page.Next.Position++
		}
		for _, r := range participants {
			r.takePage(page, s.pages)
		}
		for _, cur := range s.behind.Items() {
			if cur.searchBytes > 0 && len(cur.pending) > 0 {
				cur.stopSearching() // entries have come back, and go first
			}
		}
		l.queue.wake()
	})
}

func (r *participant) takePage(page record.Page, pages uint64) {
	cur := r.cursor
	if cur.reader.removed || cur.following || r.from > page.Next.Position {
		return
	}
	cur.searched = pages
	cur.reader.progress++
	asked, entries := cur.searchBytes > 0, entriesAt(page.Entries, r.matches)
	cur.passRange(page)
	if !asked && cur.cacheIsFull() {
		entries = nil
	}
	cur.takeEntries(entries)
	if rest := r.matches[len(entries):]; len(rest) > 0 {
		cur.addPending(rest)
	}
	if len(r.matches) > 0 || cur.following || cur.position() >= cur.level.End() {
		cur.stopSearching()
	}
}

func (cur *cursor) stopSearching() {
	if cur.searchBytes > 0 {
		cur.reading, cur.searchBytes = false, 0
	}
	cur.reader.wake()
}

// entriesAt returns the entries of a page at some of its positions, which are in order. The last position may lie past the page.
func entriesAt(page []record.Entry, positions []model.Position) []record.Entry {
	entries := make([]record.Entry, 0, len(positions))
	for _, p := range positions {
		if i, ok := slices.BinarySearchFunc(page, p, func(e record.Entry, p model.Position) int { return cmp.Compare(e.Position, p) }); ok {
			entries = append(entries, page[i])
		}
	}
	return entries
}
