package broker_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// configureLive handles the commands that undo a setting, or that only matter to a running broker. They take effect with "apply".
func (s *script) configureLive(c command) bool {
	switch c.words[0] {
	case "allow-all":
		s.denied, s.cfg.Broker.Access = nil, &s.denied
	case "remove-user":
		s.denied, s.cfg.Broker.Access = append(s.denied, []string{c.words[1], "log in", ">"}), &s.denied
	case "virtual-topic":
		s.cfg.Broker.VirtualTopics = []model.VirtualTopic{{Topics: c.words[1], QueuePrefix: c.words[2], SelectorAware: c.is("selector-aware")}}
	default:
		return false
	}
	return true
}

func (d *denials) Admits(who *model.Principal) error {
	if slices.ContainsFunc(*d, func(rule []string) bool { return rule[0] == who.Name && rule[1] == "log in" }) {
		return model.Refuse(model.Denied, "user %q has been removed", who.Name)
	}
	return nil
}

// setLogin reads the options expires= and recheck=, which count from now.
func (s *script) setLogin(c command, info *model.ConnInfo) {
	if who := s.principal(c, info.User); !who.Expires.IsZero() || !who.RecheckAt.IsZero() {
		info.SetPrincipal(who)
	}
}

func (s *script) principal(c command, name string) model.Principal {
	who := model.Principal{Name: name, Source: model.LDAPSource, Groups: strings.Fields(c.text("groups"))}
	if c.text("recheck") == "" {
		who.Source = model.OIDCSource
	}
	for key, at := range map[string]*time.Time{"expires": &who.Expires, "recheck": &who.RecheckAt} {
		if text := c.text(key); text != "" {
			*at = s.Now().Add(c.duration(text, 0))
		}
	}
	return who
}

type recheck struct {
	name string
	done func(model.Principal, error)
}

func (s scriptOutput) Recheck(who model.Principal, done func(model.Principal, error)) {
	s.hear("", "the source is asked about "+who.Name)
	s.rechecks = append(s.rechecks, recheck{who.Name, done})
}

// answerRechecks gives every open question the same answer: error=, or a new login.
func (s *script) answerRechecks(c command) {
	asked := s.rechecks
	s.rechecks = nil
	for _, r := range asked {
		if text := c.text("error"); text != "" {
			r.done(model.Principal{}, errors.New(text))
		} else {
			r.done(s.principal(c, r.name), nil)
		}
	}
}

// change applies settings, and reports through the result when the broker has finished with them.
func (b *rig) change(edit func(*broker.Settings)) (finished *bool) {
	s, finished := b.cfg.Broker.Settings(), new(bool)
	edit(&s)
	b.cfg.Broker = b.cfg.Broker.With(s)
	b.Call(func(c *broker.Broker) {
		c.Reconfigure(s)
		c.WhenReconfigured(func() { *finished = true })
	})
	return finished
}

func everywhere(edit func(*model.Policy)) func(*broker.Settings) {
	return func(s *broker.Settings) {
		s.Policy = func(model.Destination) model.Policy {
			p := model.DefaultPolicy()
			edit(&p)
			return p
		}
	}
}

func TestManyDestinationsTakeTheLatestSettingsInSlices(t *testing.T) {
	b := newScaleBroker(t)
	count := func(quota int64) (n int) {
		b.Call(func(c *broker.Broker) {
			for _, d := range c.Routes.All() {
				if d.Policy.MaxMessages == quota {
					n++
				}
			}
		})
		return n
	}
	b.Held[sim.Slice] = true
	declared := b.change(func(s *broker.Settings) {
		for i := range many {
			s.Declared = append(s.Declared, destination(fmt.Sprint("q.", i)))
		}
	})
	if n := count(0); n > many/2 || *declared {
		t.Errorf("one locked call created %d queues", n)
	}
	clear(b.Held)
	b.Settle()
	a := b.connect("app")
	consumer := a.subscribe(model.ConsumerSpec{Destination: destination("q.>"), Prefetch: 100}, func(model.Delivery) {})
	b.Settle()

	b.Held[sim.Slice] = true
	first := b.change(everywhere(func(p *model.Policy) { p.MaxMessages = 1 }))
	if n := count(1); n > many/2 {
		t.Errorf("one locked call changed %d queues", n)
	}
	second := b.change(everywhere(func(p *model.Policy) { p.MaxMessages, p.MaxUnsettled = 20, 3 }))
	if *first || *second {
		t.Error("the broker has reported the end of a walk that is under way")
	}
	clear(b.Held)
	if b.Settle(); !*declared || !*first || !*second || count(20) != many {
		t.Fatalf("finished: %t %t %t, and %d queues have the latest quota", *declared, *first, *second, count(20))
	}
	a.sendMany(10, fmt.Sprint("q.", many-1), nil, nil)
	if b.Settle(); b.totals().Unsettled != 3 {
		t.Errorf("%s holds %d messages", consumer.Spec().Destination, b.totals().Unsettled)
	}
}

func TestACrowdThatLosesItsRightPassesNoMessageAmongItself(t *testing.T) {
	const crowd = 1000
	b := newScaleBroker(t)
	b.connect("sender").sendMany(1, "work", nil, nil)
	deliveries := 0
	for i := range crowd {
		b.connect(fmt.Sprint("worker-", i)).subscribe(model.ConsumerSpec{Destination: destination("work"), Prefetch: 1}, func(model.Delivery) { deliveries++ })
	}
	b.Settle()
	b.Held[sim.Slice] = true
	b.change(func(s *broker.Settings) { s.Access = &denials{{"", "read", "work"}} })
	if n := b.totals().Consumers; n < crowd/2 {
		t.Errorf("one locked call left %d consumers", n)
	}
	clear(b.Held)
	if b.Settle(); b.totals().Consumers != 0 || b.totals().Revoked.Consumers != crowd || deliveries != 1 {
		t.Fatalf("after %d deliveries: %+v", deliveries, b.totals())
	}
	b.change(func(s *broker.Settings) { s.Access = nil })
	redeliveries := int32(0)
	if n := b.connect("next").consumeAll(model.ConsumerSpec{Destination: destination("work")}, func(d model.Delivery) { redeliveries = d.Redeliveries }); n != 1 || redeliveries != 1 {
		t.Errorf("the next consumer got %d messages, with %d redeliveries", n, redeliveries)
	}
	b.requireEmpty()
}
