package route

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
)

// Inbox is the queue of an MQTT session. It gets one copy of a message, however many of its filters match.
type Inbox struct {
	Queue *queue.Queue
	// Subscriber is nil if the session is stored.
	Subscriber Subscriber
	// Publisher is the producer's value in the ids of the messages that the session's client publishes.
	Publisher int64
	// Offline keeps out the messages that would be delivered at QoS 0.
	Offline bool
	// gathered is the last gathering that has the inbox.
	gathered uint64
}

// Filter binds a name or a pattern to an inbox. Unlike other bindings it creates no topic. It must not be copied once it is bound.
type Filter struct {
	model.DeviceFilter
	inbox   *Inbox
	binding Binding
	// boundAt is the log's last position when the filter took effect.
	boundAt model.Position
}

// filters is the bindings of all filters. Devices mostly have a name each, which a map holds in less memory than a tree.
type filters struct {
	exact    map[string]*bindings
	patterns patterns
	// gatherings counts the calls of audience.gather.
	gatherings uint64
}

// Bind puts a filter into effect.
func (t *Table) Bind(f *Filter, in *Inbox) {
	f.inbox, f.boundAt = in, t.Log.LastPosition()
	f.binding = Binding{table: t, Queue: in.Queue, subscriber: in.Subscriber, filter: f}
	if model.HasWildcard(f.Topic) {
		t.filters.patterns.ensure(f.Topic).add(&f.binding)
		return
	}
	s := t.filters.exact[f.Topic.Name]
	if s == nil {
		s = &bindings{name: f.Topic}
		t.filters.exact[f.Topic.Name] = s
	}
	s.add(&f.binding)
}

// Unbind leaves the inbox's messages where they are.
func (t *Table) Unbind(f *Filter) {
	s := f.binding.memberOf[0]
	switch s.remove(&f.binding); {
	case s.len() > 0:
	case model.HasWildcard(s.name):
		t.filters.patterns.remove(s)
	default:
		delete(t.filters.exact, s.name.Name)
	}
}

// Admits reports whether a message that the filter's pattern matches is for an inbox.
func (f *Filter) Admits(m *model.Message, in *Inbox) bool {
	return !model.MQTTHides(f.Topic, m.Destination) && (!f.NoLocal || m.ID.Producer.Value != in.Publisher)
}

// joins reports whether the filter adds its inbox to a gathering. m is nil for a gathering of all bindings.
func (f *Filter) joins(gathering uint64, m *model.Message) bool {
	in := f.inbox
	switch {
	case in.gathered == gathering:
		return false
	case m == nil:
	case !f.Admits(m, in), in.Offline && (f.QoS == model.AtMostOnce || model.QoSOf(&m.Header) == model.AtMostOnce):
		return false
	}
	in.gathered = gathering
	return true
}

// appendMatching adds the filters of a topic. No filter gets advisories, so a subscription to "#" has none built.
func (fs *filters) appendMatching(to []*bindings, topic model.Destination) []*bindings {
	if len(fs.exact)+len(fs.patterns.byName) == 0 || topic.Kind != model.Topic || model.IsAdvisory(topic) {
		return to
	}
	if s := fs.exact[topic.Name]; s != nil {
		to = append(to, s)
	}
	if len(fs.patterns.byName) == 0 {
		return to
	}
	return slices.AppendSeq(to, fs.patterns.tree.Matching(topic))
}
