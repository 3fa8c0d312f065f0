package migrate

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A merge finds the order in which to publish several backlogs on ActiveMQ.
//
// ActiveMQ keeps one log for each topic. A subscription is a place in that log and a selector, so it holds every
// later message that it matches. There is no way to store a message for one subscription alone: targetConsumerId
// hides the message from its subscriber too, and an acknowledgement in the middle of a backlog is forgotten when
// ActiveMQ reads its next page. So each message is published once, for all the subscriptions that hold it, and each
// subscription is created just before its first message. A message that a subscription matches but does not hold must
// be published before that subscription is created.
type merge struct {
	backlogs []backlog
	messages []sharedMessage
	// latest finds the last message that has each identity.
	latest map[identity]int32
}

// backlog is one subscription's part in a merge.
type backlog struct {
	// messages has indexes into merge.messages, in the subscription's order.
	messages []int32
	// exists is set if the target has the subscription already.
	exists bool
}

// sharedMessage is one publication.
type sharedMessage struct {
	identity identity
	// matchedBy has the backlogs whose topic and selector accept the message, and heldBy those that have it.
	matchedBy, heldBy []int32
	// earlier is the previous message with the same identity, or -1. A sender may use an id twice.
	earlier  int32
	repeated bool
}

// identity stands for a message's id and topic.
type identity [16]byte

func identityOf(d *openwire.MessageDispatch) identity {
	sum := sha256.Sum256([]byte(d.Message.MessageID.String() + "\x00" + d.Destination.Name))
	return identity(sum[:])
}

// add appends a message to a backlog. Backlogs are added one after another. matchedBy is called if the message is new.
func (g *merge) add(backlog int32, id identity, matchedBy func() ([]int32, error)) (err error) {
	last, seen := g.latest[id]
	if !seen {
		last = -1
	}
	// Find the earliest message of this identity that the backlog does not hold yet.
	at := int32(-1)
	for i := last; i >= 0 && !slices.Contains(g.messages[i].heldBy, backlog); i = g.messages[i].earlier {
		at = i
	}
	if at < 0 {
		m := sharedMessage{identity: id, earlier: last}
		if m.matchedBy, err = matchedBy(); err != nil {
			return err
		}
		if seen {
			g.messages[last].repeated = true
		}
		at = int32(len(g.messages))
		g.messages, g.latest[id] = append(g.messages, m), at
	}
	g.messages[at].heldBy = append(g.messages[at].heldBy, backlog)
	g.backlogs[backlog].messages = append(g.backlogs[backlog].messages, at)
	return nil
}

// A conflict says why no order gives a subscription exactly its backlog.
type conflict struct {
	backlog int32
	reason  string
}

const (
	wouldMiss   = "holds a message that its selector would not accept on ActiveMQ"
	existsEarly = "exists at the target, where it would also get other subscriptions' messages: drain and remove it there"
	hasGaps     = "has gaps or an order that ActiveMQ cannot store beside the other backlogs of its topic: let its subscriber drain it"
)

func (c conflict) Error() string { return fmt.Sprintf("subscription %d %s", c.backlog, c.reason) }

// order returns the messages in the order to publish them, or a conflict.
func (g *merge) order() ([]int32, error) {
	// unwanted counts, for each backlog, the unpublished messages that it matches but does not hold.
	unwanted, next := make([]int, len(g.backlogs)), make([]int, len(g.backlogs))
	for _, m := range g.messages {
		for _, b := range m.heldBy {
			if _, matches := slices.BinarySearch(m.matchedBy, b); !matches {
				return nil, conflict{b, wouldMiss}
			}
			unwanted[b]--
		}
		for _, b := range m.matchedBy {
			unwanted[b]++
		}
	}
	for b, backlog := range g.backlogs {
		if backlog.exists && unwanted[b] > 0 {
			return nil, conflict{int32(b), existsEarly}
		}
	}
	// head returns -1 if the backlog is done, or cannot begin yet.
	head := func(b int32) int32 {
		if messages := g.backlogs[b].messages; next[b] < len(messages) && unwanted[b] == 0 {
			return messages[next[b]]
		}
		return -1
	}
	order := make([]int32, 0, len(g.messages))
	for before := -1; before < len(order); {
		before = len(order)
		for b := range int32(len(g.backlogs)) {
			for at := head(b); at >= 0 && !slices.ContainsFunc(g.messages[at].heldBy, func(o int32) bool { return head(o) != at }); at = head(b) {
				for _, o := range g.messages[at].heldBy {
					next[o]++
					unwanted[o]++
				}
				for _, o := range g.messages[at].matchedBy {
					unwanted[o]--
				}
				order = append(order, at)
			}
		}
	}
	if len(order) == len(g.messages) {
		return order, nil
	}
	// Blame a backlog that lacks a message, if there is one. Otherwise the backlogs differ in order.
	blamed := -1
	for b, backlog := range g.backlogs {
		if next[b] < len(backlog.messages) && (blamed < 0 || unwanted[b] > unwanted[blamed]) {
			blamed = b
		}
	}
	return nil, conflict{int32(blamed), hasGaps}
}

// groupByTopic splits subscriptions into groups that have no topic in common.
func groupByTopic(all []*subscription) (groups [][]*subscription) {
	for rest := slices.Clone(all); len(rest) > 0; {
		group := []*subscription{rest[0]}
		rest = rest[1:]
		for i := 0; i < len(group); i++ {
			topics := group[i].topics()
			rest = slices.DeleteFunc(rest, func(sub *subscription) bool {
				if !sub.overlaps(topics) {
					return false
				}
				group = append(group, sub)
				return true
			})
		}
		groups = append(groups, group)
	}
	return groups
}
