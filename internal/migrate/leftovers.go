package migrate

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/core"
	"github.com/keelmq/keelmq/internal/openwire"
	"github.com/keelmq/keelmq/internal/primitive"
)

// leftBehind lists what the source holds outside its queues.
func (s *session) leftBehind() (all []Leftover, err error) {
	for _, part := range []struct {
		kind Kind
		list func() ([]Leftover, error)
	}{{Subscription, s.subscriptions}, {Schedule, s.schedules}, {Branch, s.branches}} {
		found, err := part.list()
		if isRefusal(err) {
			found = []Leftover{{Name: "?", Messages: unknown, Note: "cannot be listed: " + err.Error()}}
		} else if err != nil {
			return nil, err
		}
		slices.SortFunc(found, func(a, b Leftover) int { return cmp.Compare(a.Name, b.Name) })
		for _, l := range found {
			l.Kind = part.kind
			all = append(all, l)
		}
	}
	return all, nil
}

func (s *session) subscriptions() (found []Leftover, err error) {
	add := func(clientID, name, topic string, messages int64) {
		found = append(found, Leftover{Name: clientID + ":" + name, Messages: messages, Note: "on topic " + topic + "; let its subscriber drain it"})
	}
	if s.source.keelMQ {
		all, err := s.source.figures(topicNamed(core.DurableStatistics))
		for _, f := range all {
			add(f["clientId"].Text(), f["subscriptionName"].Text(), f["topic"].Text(), f["size"].Int64())
		}
		return found, err
	}
	if s.source.stream.Terms.Version < 12 {
		return nil, refusal{s.source.name, &openwire.Throwable{Message: "that takes ActiveMQ 5.14 or later"}}
	}
	// Over OpenWire, ActiveMQ names its offline subscribers only to a network
	// bridge. Saying that changes how a connection is treated, so it takes its own.
	c, err := dial(s.source.ctx, s.source.broker, s.Timeout)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := c.logIn("survey", ""); err != nil {
		return nil, err
	}
	_, err = c.call(&openwire.BrokerInfo{
		BrokerID: openwire.BrokerID(c.id), BrokerName: "keelmq-migrate", NetworkConnection: true,
		NetworkProperties: "syncDurableSubs=true\ndynamicallyIncludedDestinations=[topic://>]\n",
	})
	if err == nil && c.subscriptions == nil {
		err = refusal{c.name, &openwire.Throwable{Message: "it did not answer the question"}}
	}
	if err != nil {
		return nil, err
	}
	for _, info := range c.subscriptions.SubscriptionInfos {
		add(info.ClientID, info.SubscriptionName, info.Destination.Name, unknown)
	}
	return found, nil
}

// scheduleLinger is the pause that ends a browse of the schedule, which KeelMQ reads in the background.
const scheduleLinger = 300 * time.Millisecond

// schedules cannot be moved: a browse tells neither when a job is due nor its message's id.
func (s *session) schedules() (found []Leftover, err error) {
	var linger time.Duration
	if s.source.keelMQ {
		linger = scheduleLinger
	}
	jobs := map[openwire.Destination]int64{}
	err = s.source.ask(topicNamed("ActiveMQ.Scheduler.Management"), primitive.Map{"AMQ_SCHEDULER_ACTION": primitive.String("BROWSE")}, linger,
		func(m *openwire.Message) { jobs[m.OriginalDestination]++ })
	for to, n := range jobs {
		note := "delivered at the source when due; --follow forwards them then"
		if to.IsTopic() {
			note = "published at the source when due"
		}
		found = append(found, Leftover{Name: to.String(), Messages: n, Note: note})
	}
	return found, err
}

func (s *session) branches() (found []Leftover, err error) {
	ids, err := s.source.prepared()
	for _, id := range ids {
		l := Leftover{Name: id.String(), Messages: unknown, Note: "let its transaction manager decide it, then migrate again"}
		if _, ours := s.owns(id, taking); ours {
			l.Note = "an interrupted batch, which the next run completes"
		} else if _, migration := parseBranch(id); migration {
			l.Note = "a batch of another keelmq migrate; if that was interrupted, run it again with the URLs that it had"
		}
		found = append(found, l)
	}
	return found, err
}
