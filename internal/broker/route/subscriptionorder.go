package route

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/model"
)

// subscriptionOrder keeps the durable subscriptions by age, so that listing them needs no sort under the lock.
type subscriptionOrder struct {
	// list has a gap for each removed subscription, until half of it is gaps.
	list []orderedSubscription
	gaps int
}

type orderedSubscription struct {
	id           model.QueueID
	subscription *Subscription
}

func (o *subscriptionOrder) find(id model.QueueID) (int, bool) {
	return slices.BinarySearchFunc(o.list, id, func(e orderedSubscription, id model.QueueID) int { return cmp.Compare(e.id, id) })
}

func (o *subscriptionOrder) add(s *Subscription) {
	i, _ := o.find(s.row.ID)
	o.list = slices.Insert(o.list, i, orderedSubscription{s.row.ID, s})
}

func (o *subscriptionOrder) remove(s *Subscription) {
	i, found := o.find(s.row.ID)
	if !found || o.list[i].subscription != s {
		return
	}
	if o.list[i].subscription, o.gaps = nil, o.gaps+1; 2*o.gaps > len(o.list) {
		o.list, o.gaps = slices.Clone(slices.DeleteFunc(o.list, func(e orderedSubscription) bool { return e.subscription == nil })), 0
	}
}

// Subscriptions returns a copy of the list of durable subscriptions, oldest first.
func (t *Table) Subscriptions() []*Subscription {
	all := make([]*Subscription, 0, len(t.subscriptions))
	for _, e := range t.subscriptionOrder.list {
		if e.subscription != nil {
			all = append(all, e.subscription)
		}
	}
	return all
}
