// Package consumer is the receiving side of a connection. A Consumer attaches to queues and topics,
// takes messages within its window, and remembers them until they are settled.
package consumer

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/base"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// Set is all of a broker's consumers.
type Set struct {
	base.Parts
	queues   *queue.Set
	routes   *route.Table
	observer Observer
	limit    int

	// count includes the consumers that have outlets. Those are bounded by the connections and the memory, and not by limit.
	count, outlets int
	// patterns is the consumers with wildcards, which are attached to queues as those appear.
	patterns model.NameTree[*Consumer]
	// polls is the consumers whose pull ends as soon as it is clear that no message is queued.
	polls container.Set[*Consumer]
	// drains is the consumers whose drain may end with any locked call.
	drains              container.Set[*Consumer]
	output              outputLine
	slow                slowWatch
	retuning            retuning
	dispatched, evicted uint64

	// sweeping has the consumers with work on many deliveries under way, each with the work that waits for its turn.
	sweeping map[*Consumer][]func(finish func())
	// slicesDue counts the calls of inSlices that have not finished.
	slicesDue int
}

// Observer hears of consumers.
type Observer interface {
	ConsumerAdded(*Consumer)
	ConsumerRemoved(*Consumer)
	// ConsumerSlow is called if the policy of from asks for that advisory.
	ConsumerSlow(c *Consumer, from model.Destination)
	// Subscribed is called when a subscriber that is not durable has been bound to its topics, before it gets any message.
	Subscribed(*Consumer, *route.Binding)
}

// NewSet returns an empty set that takes up to limit consumers.
func NewSet(parts base.Parts, queues *queue.Set, routes *route.Table, observer Observer, limit int) *Set {
	s := &Set{Parts: parts, queues: queues, routes: routes, observer: observer, limit: limit, sweeping: map[*Consumer][]func(func()){}}
	s.output = outputLine{set: s, blocked: map[model.Destination]int{}}
	s.output.poll.Fire = s.output.serveNext
	return s
}

// Len counts the consumers that the limit applies to.
func (s *Set) Len() int { return s.count - s.outlets }

// Dispatched counts the deliveries of this term.
func (s *Set) Dispatched() uint64 { return s.dispatched }

// QueueAdded attaches the consumers whose patterns match a new queue.
func (s *Set) QueueAdded(d *route.Destination) {
	var matching container.Set[*Consumer]
	for c := range s.patterns.Matching(d.Name) {
		matching.Add(c)
	}
	for _, c := range matching.Items() {
		if c.takesFrom(d.Name) {
			c.attach(d.Queue, c.Spec.Selector)
		}
	}
}

// AnswerPolls ends the pulls that were only waiting to learn that there is no message. It is called after dispatch.
func (s *Set) AnswerPolls() {
	for i := s.polls.Len() - 1; i >= 0; i-- {
		c := s.polls.Items()[i]
		if c.browser == nil && !c.attaching && !c.Client.AwaitsMemory() && c.turns.open == 0 && !slices.ContainsFunc(c.attachments.Items(), (*queue.Attachment).ExpectsMore) {
			c.endPull()
		}
	}
}
