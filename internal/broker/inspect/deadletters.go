package inspect

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// DeadLetterGroup is the dead letters of a queue that have one origin and one kind of cause.
type DeadLetterGroup struct {
	Origin model.Destination
	// Cause is a summary, and Example the cause of the first message in full.
	Cause, Example string
	Count          int64
	// First and Last are the earliest and the latest arrival, in Unix milliseconds.
	First, Last int64
}

// DeadLetters is the groups of a queue, largest first.
type DeadLetters struct {
	Groups []DeadLetterGroup
	// Ungrouped counts the messages that are not dead letters, or came after the last group that fits.
	Ungrouped int64
	// Complete is false if the queue was too deep to read in the time allowed.
	Complete bool
}

const (
	maxDeadLetterGroups = 1000
	groupingTime        = 10 * time.Second
)

// grouping belongs to the store's goroutine while a read is under way. Otherwise the broker's lock guards it.
type grouping struct {
	DeadLetters
	index map[groupingKey]int
}

type groupingKey struct {
	origin model.Destination
	cause  string
}

// count is the filter of a read. It counts each message, and returns none.
func (g *grouping) count(h *model.Header, _ model.Position) bool {
	dead, ok := model.DeadLetterOf(h)
	key := groupingKey{dead.Origin, model.SummariseCause(dead.Cause)}
	i, known := g.index[key]
	if !ok || !known && len(g.Groups) == maxDeadLetterGroups {
		g.Ungrouped++
		return false
	}
	if !known {
		key.origin.Name = strings.Clone(key.origin.Name)
		i, g.index[key] = len(g.Groups), len(g.Groups)
		example := strings.Clone(dead.Cause[:min(len(dead.Cause), model.MaxCauseBytes)])
		g.Groups = append(g.Groups, DeadLetterGroup{Origin: key.origin, Cause: key.cause, Example: example})
	}
	group := &g.Groups[i]
	group.Count++
	group.First, group.Last = model.Earlier(group.First, h.Arrival), max(group.Last, h.Arrival)
	return false
}

// DeadLetters groups the dead letters in a queue, with those that await a redelivery to it.
func (in *Inspector) DeadLetters(name string, done func(DeadLetters, error)) {
	q, err := in.findMessages(name)
	if err != nil {
		done(DeadLetters{}, err)
		return
	}
	g := &grouping{index: map[groupingKey]int{}}
	var reads []record.Read
	for _, l := range q.Levels() {
		reads = append(reads, record.Read{Level: l.ID(), To: record.Place{Position: l.End()}, Filter: g.count})
	}
	in.readThrough(append(reads, in.redeliveriesOf(q, g.count)...), groupingTime, func(complete bool) {
		g.Complete = complete
		slices.SortStableFunc(g.Groups, func(a, b DeadLetterGroup) int { return cmp.Compare(b.Count, a.Count) })
		done(g.DeadLetters, nil)
	})
}
