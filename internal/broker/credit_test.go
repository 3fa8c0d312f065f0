package broker_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

var (
	sharings = map[string]model.Sharing{"durable": model.SharedDurable, "volatile": model.SharedVolatile, "group": model.SharedGroup}
	outcomes = map[string]session.Outcome{"accept": session.Accepted, "release": session.Released, "retry": session.Retried, "reject": session.Rejected}
)

// requestShared has the scripts' commands for credit, outcomes and shared subscriptions.
func (s *script) requestShared(c command) {
	verb, args := c.words[0], c.words[1:]
	switch verb {
	case "credit", "credit-drain":
		r := s.consumer(args[0])
		if r.SetCredit(c.number("to", 0)); verb == "credit-drain" {
			r.Drain(func(unused int) { s.hear("", fmt.Sprintf("%s drained, %d unused", r.name, unused)) })
		}
	case "settle":
		r := s.consumer(args[0])
		outcome, known := outcomes[args[1]]
		var refs []model.MessageRef
		for _, name := range args[2:] {
			ref, delivered := r.refs[name]
			refs, known = append(refs, ref), known && delivered
		}
		if !known {
			s.t.Fatalf("%s: unknown outcome or message", c.line)
		}
		s.refused(verb, r.Settle(refs, session.Settlement{Outcome: outcome, Cause: c.text("cause"), Tx: txID(c.text("tx")), Unsettled: c.is("unsettled")}))
	case "find":
		if spec, err := s.client(c).conn.FindSubscription(args[0], c.is("global")); !s.refused(verb, err) {
			s.hear("", fmt.Sprintf("found %s: %s, %s, selector %q", spec.Subscription, spec.Sharing, spec.Destination, model.SelectorText(spec.Selector)))
		}
	case "add-member":
		s.broker.Routes.Group(args[0]).AddMember()
	case "remove-member":
		s.broker.Routes.Group(args[0]).RemoveMember()
	case "unsubscribe-as-operator":
		operator.New(s.t.Context(), s.broker, model.LocalUser("operator")).Unsubscribe(args[0], args[1], func(err error) { s.refused(verb, err) })
	case "subscriptions":
		operator.New(s.t.Context(), s.broker, model.LocalUser("operator")).Subscriptions(func(list []inspect.SubscriptionStatus, _ error) {
			slices.SortFunc(list, func(a, b inspect.SubscriptionStatus) int {
				return cmp.Or(cmp.Compare(a.ClientID, b.ClientID), cmp.Compare(a.Subscription, b.Subscription), cmp.Compare(a.Sharing, b.Sharing))
			})
			for _, sub := range list {
				s.hear("", fmt.Sprintf("%s:%s %s %s: %d messages, %d consumers", sub.ClientID, sub.Subscription, sub.Sharing, sub.Name, sub.Depth, sub.Consumers))
			}
		})
	}
}

// link is a credited receiver on a connection of its own.
type link struct {
	*session.Receiver
	session  *session.Session
	received []model.Delivery
}

func (b *rig) openLink(id string, spec model.ConsumerSpec, credit int) *link {
	l := &link{}
	b.Call(func(c *broker.Broker) {
		var err error
		l.session, err = session.Open(c, model.ConnInfo{ID: id, ClientID: id}, output(func(d model.Delivery) bool {
			l.received = append(l.received, d)
			return true
		}))
		b.must(err)
		spec.Credited = true
		l.Receiver, err = l.session.OpenReceiver(spec)
		b.must(err)
		l.SetCredit(credit)
	})
	b.Settle()
	return l
}

func (l *link) takeRefs() (refs []model.MessageRef) {
	for i := range l.received {
		refs = append(refs, l.received[i].Ref())
	}
	l.received = nil
	return refs
}

func TestDrainOfAStoredBacklogMissesNothing(t *testing.T) {
	const messages = 6000
	for name, c := range map[string]struct {
		spec model.ConsumerSpec
		want int
	}{
		"presettled": {model.ConsumerSpec{Presettled: true}, messages},
		"browser":    {model.ConsumerSpec{Browser: true}, messages},
		"selector":   {model.ConsumerSpec{}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t)
			b.cfg.Broker.Limits.Unsettled = 10
			b.start(0)
			b.connect("app").sendMany(messages, "orders", nil, func(i int, m *model.Message) {
				m.Content, m.Type = content(int64(i), 1<<10), fmt.Sprint("n", i)
			})
			b.Settle()
			b.start(0)
			if c.spec.Destination = destination("orders"); name == "selector" {
				c.spec.Selector = b.selector(fmt.Sprintf("JMSType = 'n%d'", messages-1))
			}
			l, before := b.openLink("reader", c.spec, 0), -1
			b.Call(func(*broker.Broker) {
				l.SetCredit(2 * messages)
				l.Drain(func(unused int) { before = 2*messages - unused })
			})
			if b.Settle(); before != c.want || len(l.received) != c.want || l.Credit() != 0 {
				t.Errorf("%d messages came before the drain ended and %d in all, want %d; %d credits are left", before, len(l.received), c.want, l.Credit())
			}
		})
	}
}

func TestHugeSettlementsInAnyOrderLeaveNothingBehind(t *testing.T) {
	const messages = 5000
	b := newBroker(t)
	b.start(0)
	b.connect("app").sendMany(messages, "orders", nil, nil)
	l, random := b.openLink("reader", model.ConsumerSpec{Destination: destination("orders")}, 1<<30), rand.New(rand.NewPCG(1, 2))
	settle := func(how session.Settlement, wantCount int32) {
		t.Helper()
		inOrder := slices.IsSortedFunc(l.received, func(a, b model.Delivery) int { return cmp.Compare(a.Position, b.Position) })
		if len(l.received) != messages || !inOrder || slices.ContainsFunc(l.received, func(d model.Delivery) bool { return d.Redeliveries != wantCount }) {
			t.Fatalf("%d messages came, in order: %t; want %d, each with the count %d", len(l.received), inOrder, messages, wantCount)
		}
		refs := l.takeRefs()
		random.Shuffle(len(refs), func(i, j int) { refs[i], refs[j] = refs[j], refs[i] })
		b.Call(func(*broker.Broker) {
			l.SetCredit(0)
			if b.must(l.Settle(refs, how)); !l.session.Paused() {
				t.Error("the whole settlement took one locked call")
			}
		})
		b.Settle()
		b.Call(func(*broker.Broker) { l.SetCredit(1 << 30) })
		b.Settle()
	}
	settle(session.Settlement{Outcome: session.Released}, 0)
	settle(session.Settlement{Outcome: session.Retried}, 0)
	tx := model.TxID{Local: 1}
	b.Call(func(*broker.Broker) { b.must(l.session.Begin(tx)) })
	settle(session.Settlement{Tx: &tx}, 1)
	b.Call(func(*broker.Broker) { l.session.Rollback(tx, b.must) })
	b.Settle()
	settle(session.Settlement{}, 2)
	b.requireEmpty()
}

func TestCreditCannotTakeMoreUnsettledMessagesThanTheBudgetAllows(t *testing.T) {
	b := newBroker(t)
	b.cfg.Broker.Limits.Unsettled = memory.ScarceUnsettled
	b.start(0)
	b.connect("app").sendMany(1000, "orders", nil, nil)
	l, tx := b.openLink("reader", model.ConsumerSpec{Destination: destination("orders")}, 1<<30), model.TxID{Local: 1}
	held := len(l.received)
	// A message that a transaction has settled still takes memory.
	b.Call(func(*broker.Broker) {
		b.must(l.session.Begin(tx))
		b.must(l.Settle(l.takeRefs(), session.Settlement{Tx: &tx}))
	})
	if b.Wait(2 * time.Second); held != memory.ScarceUnsettled || len(l.received) > 0 {
		t.Fatalf("the receiver got %d messages, and %d more after it had settled them in a transaction", held, len(l.received))
	}
	b.Call(func(*broker.Broker) { l.session.Commit(tx, false, b.must) })
	if b.Settle(); len(l.received) != memory.ScarceUnsettled {
		t.Errorf("the receiver got %d messages after the commit", len(l.received))
	}
}
