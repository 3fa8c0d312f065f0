package broker

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// DeadLetter is where a message failed, and why.
type DeadLetter struct {
	Origin record.Destination
	// Subscription is "client id:name" if the message was a durable subscription's.
	Subscription string
	Cause        string
}

// deadLetterOf reports whether a message is a dead letter.
func deadLetterOf(h *record.Header) (DeadLetter, bool) {
	cause := property(h, causeProperty)
	if cause.Kind() != primitive.KindString || h.OriginalDestination.IsZero() {
		return DeadLetter{}, false
	}
	return DeadLetter{h.OriginalDestination, textOf(property(h, subscriptionProperty)), cause.Text()}, true
}

const maxSummaryRunes = 200

// summariseCause returns what failures of one kind have in common: the first line,
// without Java's recital of its redelivery policy, and with "#" for each word that has a digit.
func summariseCause(cause string) string {
	cause, _, _ = strings.Cut(strings.TrimSpace(cause[:min(len(cause), maxCauseBytes)]), "\n")
	cause = strings.TrimPrefix(cause, "java.lang.Throwable: ")
	if before, policy, ok := strings.Cut(cause, ":RedeliveryPolicy {"); ok {
		if _, cause, ok = strings.Cut(policy, "}, cause:"); !ok || cause == "null" {
			cause = before
		}
	}
	var summary []rune
	word, numbered := 0, false
	for _, r := range cause + " " {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' {
			summary, numbered = append(summary, r), numbered || unicode.IsDigit(r)
			continue
		}
		if numbered {
			summary = append(summary[:word], '#')
		}
		summary = append(summary, r)
		if word, numbered = len(summary), false; word >= maxSummaryRunes {
			break
		}
	}
	return cmp.Or(strings.TrimSpace(string(summary[:min(len(summary), maxSummaryRunes)])), "(no cause given)")
}

// DeadLetterGroup is the dead letters of a queue that have one origin and one kind of cause.
type DeadLetterGroup struct {
	Origin record.Destination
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

// grouping belongs to the store while a read is out, and to the turn otherwise.
type grouping struct {
	DeadLetters
	index map[groupingKey]int
}

type groupingKey struct {
	origin record.Destination
	cause  string
}

// count is a read's filter that keeps nothing.
func (g *grouping) count(h *record.Header, _ record.Position) bool {
	dead, ok := deadLetterOf(h)
	key := groupingKey{dead.Origin, summariseCause(dead.Cause)}
	i, known := g.index[key]
	if !ok || !known && len(g.Groups) == maxDeadLetterGroups {
		g.Ungrouped++
		return false
	}
	if !known {
		key.origin.Name = strings.Clone(key.origin.Name)
		i, g.index[key] = len(g.Groups), len(g.Groups)
		example := strings.Clone(dead.Cause[:min(len(dead.Cause), maxCauseBytes)])
		g.Groups = append(g.Groups, DeadLetterGroup{Origin: key.origin, Cause: key.cause, Example: example})
	}
	group := &g.Groups[i]
	group.Count++
	group.First, group.Last = record.Earlier(group.First, h.Arrival), max(group.Last, h.Arrival)
	return false
}

// DeadLetters groups the dead letters in a queue.
func (o *Operator) DeadLetters(queue string, done func(DeadLetters, error)) {
	d, err := o.findMessages(queue)
	if err != nil {
		done(DeadLetters{}, err)
		return
	}
	c, lanes := o.core, slices.Clone(d.queue.lanes)
	g, deadline := &grouping{index: map[groupingKey]int{}}, c.uptime+groupingTime
	var read func(from record.Place)
	read = func(from record.Place) {
		if g.Complete = len(lanes) == 0; g.Complete || c.uptime >= deadline || o.ctx.Err() != nil {
			slices.SortStableFunc(g.Groups, func(a, b DeadLetterGroup) int { return cmp.Compare(b.Count, a.Count) })
			done(g.DeadLetters, nil)
			return
		}
		r := record.Read{Lane: lanes[0].id, From: from, To: record.Place{Position: lanes[0].tail + 1}, MaxBytes: 1, Filter: g.count}
		c.read(r, func(page record.Page) {
			if page.Done {
				lanes, page.Next = lanes[1:], record.Place{}
			}
			read(page.Next)
		})
	}
	c.whenCommitted(func() { read(record.Place{}) })
}
