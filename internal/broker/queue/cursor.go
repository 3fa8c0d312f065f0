package queue

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// cursor is a reader's place in a level. The available entries that it has yet to hand out
// are, in this order: those in cache, those in pending or unseen, and those from position() on.
type cursor struct {
	reader *Reader
	level  *Level
	// cache holds only available entries that the reader selects. They can be evicted at any time.
	cache      []commit.Item
	cacheBytes int
	pending    []model.Position
	// unseen is a range with returned entries that the cursor has yet to look at. They move to pending a page at a time,
	// so a cursor costs the same however many entries have come back. While unseen is not empty, pending starts before it.
	unseen struct{ from, to model.Position }
	// following is set while the cursor has caught up with its level, and is offered each new entry. next is then unused.
	following bool
	next      model.Position
	// missed is set if an entry that the reader may select has come since the cursor last asked for the rest of the level.
	missed bool
	// skipped is how many cached entries this pass found to belong to groups whose consumers are busy.
	skipped int
	// reading is set while the cursor waits for a page of its own, or for the level's search.
	reading bool
	// searchBytes is the size of the page that the cursor wants from the search, or zero.
	// searched is the number of the last page that the cursor took part in, or at which it joined. The lowest has waited longest.
	searchBytes int
	searched    uint64
	// largeBytes is the size of the next entry, if the last page stopped short of it.
	largeBytes int
}

// MaxPagePositions is how many single entries one read asks for.
const MaxPagePositions = 2048

func (r *Reader) newCursor(l *Level) *cursor {
	cur := &cursor{reader: r, level: l, next: l.firstUnread}
	if r.job == nil || r.job.only == nil {
		cur.unseen.to = l.firstUnread
		cur.topUp()
	}
	cur.catchUp()
	return cur
}

// position is the first position of the part of the level that the cursor has not read.
func (cur *cursor) position() model.Position {
	if cur.following {
		return cur.level.End()
	}
	return max(cur.next, cur.level.firstUnread)
}

// exhausted reports whether the cache holds all that the cursor has left.
func (cur *cursor) exhausted() bool {
	return len(cur.pending) == 0 && cur.position() >= cur.reader.end(cur.level)
}

// catchUp has the cursor follow its level if it has read to the end.
func (cur *cursor) catchUp() {
	if !cur.following && !cur.reading && cur.position() >= cur.reader.end(cur.level) {
		cur.follow()
	}
}

func (cur *cursor) follow() {
	cur.following = true
	cur.level.search.leave(cur)
}

func (cur *cursor) add(it commit.Item) {
	cur.cache = append(cur.cache, it)
	cur.charge(it.Message.Bytes())
}

func (cur *cursor) charge(bytes int) {
	budget := cur.level.queue.set.Memory
	cur.cacheBytes += bytes
	budget.Cache.Add(bytes)
	budget.Large.Charge(bytes)
}

// cacheIsFull reports whether the cursor has its part of the cache, or the cache has no room for anyone.
func (cur *cursor) cacheIsFull() bool {
	s := cur.level.queue.set
	return cur.cacheBytes >= s.Memory.Cache.Limit/4 || s.cacheIsTight()
}

func (cur *cursor) uncache(i int) {
	cur.charge(-cur.cache[i].Message.Bytes())
	// A reader takes entries from near the front of its own cache. In the cache of
	// another reader that has caught up, the same entry is near the back.
	if i > len(cur.cache)/2 {
		cur.cache = slices.Delete(cur.cache, i, i+1)
	} else {
		copy(cur.cache[1:], cur.cache[:i])
		container.PopFront(&cur.cache)
	}
	if i < cur.skipped {
		cur.skipped--
	}
}

func (cur *cursor) find(p model.Position) (int, bool) {
	return slices.BinarySearchFunc(cur.cache, p, func(it commit.Item, p model.Position) int { return cmp.Compare(it.Position, p) })
}

// evict lets go of the cached messages from index i on, and keeps their positions.
func (cur *cursor) evict(i int) {
	if i == len(cur.cache) {
		return
	}
	positions := make([]model.Position, 0, len(cur.cache)-i)
	for _, it := range cur.cache[i:] {
		positions = append(positions, it.Position)
		cur.charge(-it.Message.Bytes())
	}
	cur.cache = slices.Clone(cur.cache[:i])
	cur.skipped = min(cur.skipped, i)
	cur.addPending(positions)
}

// addPending takes sorted positions. It ignores those that the cursor has yet to reach, and will read anyway.
func (cur *cursor) addPending(positions []model.Position) {
	behind, _ := slices.BinarySearch(positions, cur.position())
	cur.pending = slices.Concat(positions[:behind], cur.pending)
	slices.Sort(cur.pending)
	cur.pending = slices.Compact(cur.pending)
}

// topUp moves a page of unseen entries to pending, if pending no longer starts before them.
func (cur *cursor) topUp() {
	unseen := &cur.unseen
	if unseen.from >= unseen.to || len(cur.pending) > 0 && cur.pending[0] < unseen.from {
		return
	}
	positions := cur.level.returned.between(unseen.from, unseen.to, MaxPagePositions)
	if unseen.from = unseen.to; len(positions) == MaxPagePositions {
		unseen.from = positions[len(positions)-1] + 1
	}
	cur.addPending(positions)
}

// nextPending returns the positions that the cursor's next page is to cover.
func (cur *cursor) nextPending() []model.Position {
	n := min(len(cur.pending), MaxPagePositions)
	if cur.unseen.from < cur.unseen.to {
		n, _ = slices.BinarySearch(cur.pending[:n], cur.unseen.from)
	}
	return slices.Clone(cur.pending[:n])
}

// dropPending removes the positions that were asked for, up to but excluding end.
func (cur *cursor) dropPending(asked []model.Position, end model.Position) {
	covered, _ := slices.BinarySearch(cur.pending, end)
	kept := slices.DeleteFunc(cur.pending[:covered], func(p model.Position) bool {
		_, wasAsked := slices.BinarySearch(asked, p)
		return wasAsked
	})
	copy(cur.pending[covered-len(kept):], kept)
	if cur.pending = cur.pending[covered-len(kept):]; len(cur.pending) == 0 {
		cur.pending = nil
	}
	cur.topUp()
}

// revisit has the cursor hand out returned entries before any later one. It takes sorted positions.
func (cur *cursor) revisit(positions []model.Position) {
	i, _ := cur.find(positions[0])
	cur.evict(i)
	if len(cur.pending)+len(positions) <= MaxPagePositions {
		cur.addPending(positions)
		return
	}
	unseen := &cur.unseen
	from, to := positions[0], min(positions[len(positions)-1]+1, cur.position())
	if unseen.from < unseen.to {
		from, to = min(from, unseen.from), max(to, unseen.to)
	}
	unseen.from, unseen.to = from, to
	cur.topUp()
}
