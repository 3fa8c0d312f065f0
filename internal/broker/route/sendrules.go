package route

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
)

// ApplySendRules changes a client's new message as the policy of the destination that it names demands.
// The members of a composite, and the destinations that the message is forwarded to, apply theirs in the plan.
func (t *Table) ApplySendRules(m *model.Message) {
	if d := t.reach(m.Destination); d != nil {
		if ruled := d.Policy.Send.Apply(m); ruled != m {
			*m = *ruled
		}
	}
}

// ForcesPersistence reports whether a non-persistent message may get a persistent copy.
func (p *Plan) ForcesPersistence() bool {
	if p.Message.Persistent {
		return false
	}
	return slices.ContainsFunc(p.targets(), func(d target) bool {
		return d.ruled != nil && d.ruled.Persistent || d.audience().hasSendRules()
	})
}

// hasSendRules is for the queue of a stored binding. A durable subscription has its topic's policy, which has been applied already.
func hasSendRules(q *queue.Queue) bool {
	return q.Kind == queue.Named && q.Policy.Send != model.SendRules{}
}

func (a audience) hasSendRules() bool {
	return a.topic.named.sendRules > 0 || slices.ContainsFunc(a.patterns, func(s *bindings) bool { return s.sendRules > 0 })
}

// putByTheirRules is queue.Put for a topic's queues. Each queue of a virtual topic applies its own rules, and equal copies are written together.
func putByTheirRules(ch *commit.Change, queues []*queue.Queue, m *model.Message, body *commit.Body) {
	var order []model.SendRules
	groups := map[model.SendRules][]*queue.Queue{}
	for _, q := range queues {
		var rules model.SendRules
		if hasSendRules(q) {
			rules = q.Policy.Send
		}
		if groups[rules] == nil {
			order = append(order, rules)
		}
		groups[rules] = append(groups[rules], q)
	}
	body.Shared = body.Shared || len(order) > 1
	for _, rules := range order {
		queue.Put(ch, groups[rules], rules.Apply(m), body)
	}
}
