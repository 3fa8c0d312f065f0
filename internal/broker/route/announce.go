package route

import (
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/model"
)

// Announce publishes a message of the broker's own on an advisory topic. It calls build only if a binding
// wants the topic. It does not create the topic, which exists only while a subscriber names it.
func (t *Table) Announce(topic model.Destination, build func() *model.Message) {
	d := t.byName[topic]
	if d == nil {
		if !t.patterns.match(topic) {
			return
		}
		d = &Destination{table: t, named: noBindings, Name: topic, order: commit.Order{PerSender: true}}
	}
	if a := d.audience(); a.count(stored)+a.count(live) == 0 {
		return
	}
	m := build()
	t.Log.Atomic(func(ch *commit.Change) { d.putInTopic(ch, m, d.storedQueuesFor(m), &commit.Body{}, true) })
}

// Announce is like Table.Announce, but gives the message only to this binding, which must be live.
func (b *Binding) Announce(topic model.Destination, build func() *model.Message) {
	if !b.Wants(topic) {
		return
	}
	if m := build(); b.accepts(m) {
		b.deliverToSubscriber(m, &commit.Body{})
	}
}

// acceptsAdvisory guards an advisory that shows another message. A subscriber needs the right to see that
// message. A stored or shared binding gets no such advisory, because nobody checks the rights of whoever reads its queue later.
func (b *Binding) acceptsAdvisory(a *model.Advisory) bool {
	if !a.ShowsMessage() || !b.table.cfg.HasUsers {
		return true
	}
	return b.subscriber != nil && b.Queue.Sharing == model.Unshared && b.subscriber.MaySee(a.Destination)
}
