package queue

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
)

// Adviser publishes the optional advisories about messages. Each method is called only if a policy asks for its advisory.
type Adviser interface {
	// MessageArrived and MessageConsumed are called within the change that writes or removes the message.
	MessageArrived(in model.Destination, m *model.Message)
	MessageConsumed(from model.Destination, h *model.Header)
	// MessageUnwanted is for a message that has found no consumer.
	MessageUnwanted(in model.Destination, m *model.Message)
	// MessageDropped is for a message that has just been counted as not fitting in a subscriber's backlog.
	MessageDropped(backlog *Queue, m *model.Message)
	// SendBlocked is for a send that has found no room in a destination, or in the queue of one of its subscriptions.
	SendBlocked(in model.Destination, full *Queue)
}

// adviseArrival is for a message that has been written to a queue whose policy has advisories.
func (q *Queue) adviseArrival(m *model.Message) {
	if q.Kind != Named {
		return
	}
	if q.Policy.Advisories.Has(model.AdviseDelivered) {
		q.set.Adviser.MessageArrived(q.Name, m)
	}
	if q.Policy.Advisories.Has(model.AdviseNoConsumer) && q.attachments.Len() == 0 {
		q.set.Adviser.MessageUnwanted(q.Name, m)
	}
}

// AdviseDropped is for a message that does not fit in a Backlog.
func (q *Queue) AdviseDropped(m *model.Message) {
	if q.Policy.Advisories.Has(model.AdviseDiscarded) {
		q.set.Adviser.MessageDropped(q, m)
	}
}

// keptHeaders has the headers of the unsettled messages whose consumption is to be announced. An entry
// has no header, and an acknowledgement does not wait for the store. The headers count as memory for
// unsettled messages, so consumers get fewer messages while that memory is short.
type keptHeaders struct {
	byPosition map[model.Position]*model.Header
	memory     memory.Account
}

// keptHeaderBytes is a header with its entry in the map, and without its texts and properties.
const keptHeaderBytes = 448

func (k *keptHeaders) keep(p model.Position, m *model.Message) {
	if k.byPosition == nil {
		k.byPosition = map[model.Position]*model.Header{}
	}
	h := m.Header
	// These share a buffer with the content, which must not stay in memory.
	h.Properties, h.MQTTProperties, h.Skipped = slices.Clone(h.Properties), "", nil
	k.byPosition[p] = &h
	k.memory.AddForDelivery(keptHeaderBytes + h.VariableBytes())
}

// take returns nil if the header was not kept.
func (k *keptHeaders) take(p model.Position) *model.Header {
	h := k.byPosition[p]
	if h != nil {
		k.memory.AddForDelivery(-keptHeaderBytes - h.VariableBytes())
		if delete(k.byPosition, p); len(k.byPosition) == 0 {
			k.byPosition = nil // a map never gives memory back
		}
	}
	return h
}

// adviseRemoval is for an entry that is being removed. Its header may have been kept under an earlier policy.
func (q *Queue) adviseRemoval(p model.Position, reason departure.Reason) {
	h := q.set.keptHeaders.take(p)
	switch {
	case h == nil || reason != departure.Acknowledged || !q.Policy.Advisories.Has(model.AdviseConsumed):
	case q.Kind == Named:
		q.set.Adviser.MessageConsumed(q.Name, h)
	default:
		q.set.Adviser.MessageConsumed(h.Destination, h)
	}
}
