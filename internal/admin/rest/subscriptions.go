package rest

import (
	"context"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
)

// subscriptions are the readers of topics that outlast a request, in one term. The broker's lock guards them.
type subscriptions struct{ readers map[subscriptionKey]*reader }

type subscriptionKey struct {
	client
	topic model.Destination
}

// client has the user, so that nobody reaches another user's subscription by guessing its clientId.
type client struct{ user, id string }

const maxSubscriptions = 1000

func (e *Endpoint) subscriptionsOf(term *node.Term) *subscriptions {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.kept == nil {
		e.kept = map[*node.Term]*subscriptions{}
	}
	if e.kept[term] == nil {
		e.kept[term] = &subscriptions{readers: map[subscriptionKey]*reader{}}
		context.AfterFunc(term.Context(), func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			delete(e.kept, term)
		})
	}
	return e.kept[term]
}

func (s *subscriptions) find(key subscriptionKey) *reader { return s.readers[key] }

func (s *subscriptions) add(key subscriptionKey, rd *reader) {
	s.readers[key], rd.kept = rd, true
	rd.forget = func() { delete(s.readers, key) }
}

// makeRoom ends a subscription whose cookie has never come back, if the table is full.
func (s *subscriptions) makeRoom() error {
	if len(s.readers) < maxSubscriptions {
		return nil
	}
	for _, rd := range s.readers {
		if !rd.claimed && rd.visits == 0 {
			rd.close()
			return nil
		}
	}
	return model.Refuse(model.LimitReached, "HTTP clients have %d subscriptions to topics: unsubscribe some, or use oneShot=true", maxSubscriptions)
}

func (s *subscriptions) unsubscribe(c client) {
	for key, rd := range s.readers {
		if key.client == c {
			rd.close()
		}
	}
}
