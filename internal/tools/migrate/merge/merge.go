// Package merge finds the order in which to publish several backlogs on ActiveMQ.
//
// ActiveMQ keeps one log for each topic. A subscription is a place in that log and a selector, so it holds every
// later message that it matches. There is no way to store a message for one subscription alone: targetConsumerId
// hides the message from its subscriber too, and an acknowledgement in the middle of a backlog is forgotten when
// ActiveMQ reads its next page. So each message is published once, for all the subscriptions that hold it, and each
// subscription is created just before its first message. A message that a subscription matches but does not hold must
// be published before that subscription is created.
package merge

import (
	"fmt"
	"slices"
)

// Plan is the backlogs of the subscriptions that share a topic.
type Plan struct {
	Backlogs []Backlog
	Messages []Message
	// latest finds the last message that has each identity.
	latest map[Identity]int32
}

func New(backlogs int) *Plan {
	return &Plan{Backlogs: make([]Backlog, backlogs), latest: map[Identity]int32{}}
}

// Backlog is one subscription's part in a merge.
type Backlog struct {
	// Messages has indexes into Plan.Messages, in the subscription's order.
	Messages []int32
	// Exists is set if the target has the subscription already.
	Exists bool
}

// Message is one publication.
type Message struct {
	Identity Identity
	// matchedBy has the backlogs whose topic and selector accept the message, and HeldBy those that have it.
	matchedBy, HeldBy []int32
	// earlier is the previous message with the same identity, or -1. A sender may use an id twice.
	earlier  int32
	Repeated bool
}

// Identity stands for a message's id and topic.
type Identity [16]byte

// Add appends a message to a backlog. Backlogs are added one after another. matchedBy is called if the message is new.
func (g *Plan) Add(backlog int32, id Identity, matchedBy func() ([]int32, error)) (err error) {
	last, seen := g.latest[id]
	if !seen {
		last = -1
	}
	// Find the earliest message of this identity that the backlog does not hold yet.
	at := int32(-1)
	for i := last; i >= 0 && !slices.Contains(g.Messages[i].HeldBy, backlog); i = g.Messages[i].earlier {
		at = i
	}
	if at < 0 {
		m := Message{Identity: id, earlier: last}
		if m.matchedBy, err = matchedBy(); err != nil {
			return err
		}
		if seen {
			g.Messages[last].Repeated = true
		}
		at = int32(len(g.Messages))
		g.Messages, g.latest[id] = append(g.Messages, m), at
	}
	g.Messages[at].HeldBy = append(g.Messages[at].HeldBy, backlog)
	g.Backlogs[backlog].Messages = append(g.Backlogs[backlog].Messages, at)
	return nil
}

// A Conflict says why no order gives a subscription exactly its backlog.
type Conflict struct {
	Backlog int32
	Reason  string
}

const (
	WouldMiss   = "holds a message that its selector would not accept on ActiveMQ"
	ExistsEarly = "exists at the target, where it would also get other subscriptions' messages: drain and remove it there"
	HasGaps     = "has gaps or an order that ActiveMQ cannot store beside the other backlogs of its topic: let its subscriber drain it"
)

func (c Conflict) Error() string { return fmt.Sprintf("subscription %d %s", c.Backlog, c.Reason) }

// Order returns the messages in the order to publish them, or a conflict.
func (g *Plan) Order() ([]int32, error) {
	// unwanted counts, for each backlog, the unpublished messages that it matches but does not hold.
	unwanted, next := make([]int, len(g.Backlogs)), make([]int, len(g.Backlogs))
	for _, m := range g.Messages {
		for _, b := range m.HeldBy {
			if _, matches := slices.BinarySearch(m.matchedBy, b); !matches {
				return nil, Conflict{b, WouldMiss}
			}
			unwanted[b]--
		}
		for _, b := range m.matchedBy {
			unwanted[b]++
		}
	}
	for b, backlog := range g.Backlogs {
		if backlog.Exists && unwanted[b] > 0 {
			return nil, Conflict{int32(b), ExistsEarly}
		}
	}
	// head returns -1 if the backlog is done, or cannot begin yet.
	head := func(b int32) int32 {
		if messages := g.Backlogs[b].Messages; next[b] < len(messages) && unwanted[b] == 0 {
			return messages[next[b]]
		}
		return -1
	}
	order := make([]int32, 0, len(g.Messages))
	for before := -1; before < len(order); {
		before = len(order)
		for b := range int32(len(g.Backlogs)) {
			for at := head(b); at >= 0 && !slices.ContainsFunc(g.Messages[at].HeldBy, func(o int32) bool { return head(o) != at }); at = head(b) {
				for _, o := range g.Messages[at].HeldBy {
					next[o]++
					unwanted[o]++
				}
				for _, o := range g.Messages[at].matchedBy {
					unwanted[o]--
				}
				order = append(order, at)
			}
		}
	}
	if len(order) == len(g.Messages) {
		return order, nil
	}
	// Blame a backlog that lacks a message, if there is one. Otherwise the backlogs differ in order.
	blamed := -1
	for b, backlog := range g.Backlogs {
		if next[b] < len(backlog.Messages) && (blamed < 0 || unwanted[b] > unwanted[blamed]) {
			blamed = b
		}
	}
	return nil, Conflict{int32(blamed), HasGaps}
}
