package migrate

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// leftover is a Leftover, with what is needed to decide the run's exit status.
type leftover struct {
	Leftover
	// inChosenQueue is set if the leftover has, or may have, messages of a queue that was to be moved.
	inChosenQueue bool
}

// misses reports whether a leftover has messages that the run should have moved. A run for all queues is expected to
// leave no message of any kind.
func (m *migration) misses(l leftover) bool {
	return l.Messages != 0 && (l.inChosenQueue || m.chooses(">"))
}

// leftBehind lists what the source holds outside its queues.
func (s *session) leftBehind() (all []leftover, err error) {
	for _, part := range []struct {
		kind     Kind
		list     func() ([]leftover, error)
		ofQueues bool
	}{
		{Subscription, s.subscriptions, false}, {Retained, s.retained, false}, {Unlisted, s.unlistedQueues, false},
		{Schedule, s.schedules, true}, {Branch, s.branches, true}, {Redelivery, s.redeliveries, true},
	} {
		found, err := part.list()
		if isRefusal(err) {
			found = []leftover{{Leftover{Name: "?", Messages: unknown, Note: "cannot be listed: " + err.Error()}, part.ofQueues}}
		} else if err != nil {
			return nil, err
		}
		slices.SortFunc(found, func(a, b leftover) int { return cmp.Compare(a.Name, b.Name) })
		for _, l := range found {
			l.Kind = part.kind
			all = append(all, l)
		}
	}
	return all, nil
}

func (s *session) subscriptions() (found []leftover, err error) {
	add := func(clientID, name, topic string, messages int64) {
		note := "on topic " + topic + "; let its subscriber drain it"
		if messages == unknown {
			note += ", then unsubscribe"
		}
		found = append(found, leftover{Leftover: Leftover{Name: clientID + ":" + name, Messages: messages, Note: note}})
	}
	if s.source.keelMQ {
		all, err := s.source.figures(topicNamed(model.DurableStatistics))
		for _, f := range all {
			add(f["clientId"].Text(), f["subscriptionName"].Text(), f["topic"].Text(), f["size"].Int64())
		}
		return found, err
	}
	if s.source.conn.Version < 12 {
		return nil, refusal{s.source, &openwire.Throwable{Message: "that takes ActiveMQ 5.14 or later"}}
	}
	// Over OpenWire, ActiveMQ lists its offline subscribers only to a network bridge. ActiveMQ treats a connection
	// differently once it claims to be a bridge, so use a separate connection.
	c, err := dial(s.source.ctx, s.source.broker, s.Timeout)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := c.logIn("survey", ""); err != nil {
		return nil, err
	}
	_, err = c.call(&openwire.BrokerInfo{
		BrokerID: openwire.BrokerID(c.conn.ID), BrokerName: "keelmq-migrate", NetworkConnection: true,
		NetworkProperties: "syncDurableSubs=true\ndynamicallyIncludedDestinations=[topic://>]\n",
	})
	if err == nil && c.subscriptions == nil {
		err = refusal{c, &openwire.Throwable{Message: "it did not answer the question"}}
	}
	if err != nil {
		return nil, err
	}
	for _, info := range c.subscriptions.SubscriptionInfos {
		add(info.ClientID, info.SubscriptionName, info.Destination.Name, unknown)
	}
	return found, nil
}

// retained lists the topics that keep their last message. ActiveMQ does not report those.
func (s *session) retained() (found []leftover, err error) {
	if !s.source.keelMQ {
		return nil, nil
	}
	topics, err := s.source.figures(topicNamed("ActiveMQ.Statistics.Destination.>"))
	for _, f := range topics {
		if n := f["retainedCount"].Int64(); n > 0 {
			found = append(found, leftover{Leftover: Leftover{Name: f["destinationName"].Text(), Messages: n, Note: "publish it again on the target"}})
		}
	}
	return found, err
}

// unlistedQueues warns of the queues that ActiveMQ creates for wildcard consumers of virtual topics. It sends
// no advisory for such a queue, and no other wildcard reaches it, so only the statistics plugin reveals one.
func (s *session) unlistedQueues() (found []leftover, err error) {
	if s.source.keelMQ || s.statistics {
		return nil, nil
	}
	virtual := false
	err = s.source.advised("Topic", func(o openwire.Object) {
		info, ok := o.(*openwire.DestinationInfo)
		virtual = virtual || ok && strings.HasPrefix(info.Destination.Name, "VirtualTopic.")
	})
	if !virtual {
		return nil, err
	}
	const note = "ActiveMQ may not list the queue of a virtual topic's wildcard consumer: add its statisticsBrokerPlugin, and migrate again"
	chosen := slices.ContainsFunc(s.Queues, func(name string) bool { return model.IsPattern(name) && strings.HasPrefix(name, "Consumer.") })
	return []leftover{{Leftover{Name: "?", Messages: unknown, Note: note}, chosen}}, err
}

// askScheduler returns once the source has carried out the action. queue is a pattern, for an action that takes one.
func (s *session) askScheduler(action, queue string, each func(*openwire.Message)) error {
	request := primitive.Map{"AMQ_SCHEDULER_ACTION": primitive.String(action), "queue": primitive.String(queue)}
	return s.source.ask(topicNamed("ActiveMQ.Scheduler.Management"), request, each)
}

// schedules lists the scheduled messages. They cannot be moved, because a browse gives neither the time at which a
// job is due nor its message's id.
func (s *session) schedules() (found []leftover, err error) {
	jobs := map[openwire.Destination]int64{}
	err = s.askScheduler("BROWSE", "", func(m *openwire.Message) { jobs[m.OriginalDestination]++ })
	for to, n := range jobs {
		note := "delivered at the source when due; --follow forwards them then"
		if to.IsTopic() {
			note = "published at the source when due"
		}
		chosen := !to.IsTopic() && slices.ContainsFunc(strings.Split(to.Name, ","), s.chooses)
		found = append(found, leftover{Leftover{Name: to.String(), Messages: n, Note: note}, chosen})
	}
	return found, err
}

// releaseRedeliveries asks KeelMQ to return the messages that await redelivery to the chosen queues, so that they
// move with the rest. If KeelMQ refuses, they are listed as left behind.
func (s *session) releaseRedeliveries() error {
	if !s.source.keelMQ || s.DryRun {
		return nil
	}
	for _, pattern := range s.Queues {
		if err := s.askScheduler(model.ReleaseRedeliveries, pattern, func(*openwire.Message) {}); err != nil && !isRefusal(err) {
			return err
		}
	}
	return nil
}

// redeliveries lists the messages that await redelivery on KeelMQ. ActiveMQ's are among its schedules.
// In a dry run, those that a real run would move are added to their queues' depths.
func (s *session) redeliveries() (found []leftover, err error) {
	if !s.source.keelMQ {
		return nil, nil
	}
	waiting := map[string]int64{}
	err = s.askScheduler(model.ListRedeliveries, "", func(m *openwire.Message) { waiting[figuresOf(m)["destinationName"].Text()]++ })
	if refused, ok := errors.AsType[refusal](err); ok && strings.Contains(refused.Message, model.ListRedeliveries) {
		err = refusal{s.source, &openwire.Throwable{Message: "that takes a later release of KeelMQ, so upgrade the source"}}
	}
	if err != nil {
		return nil, err
	}
	for name, n := range waiting {
		queue, isQueue := strings.CutPrefix(name, "queue://")
		chosen := isQueue && s.chooses(queue)
		if chosen && s.DryRun {
			s.state(queue).Left += n
			continue
		}
		note := "rejected by a consumer, and delivered again at the source when due"
		found = append(found, leftover{Leftover{Name: name, Messages: n, Note: note}, chosen})
	}
	return found, nil
}

func (s *session) branches() (found []leftover, err error) {
	ids, err := s.source.prepared()
	for _, id := range ids {
		// A broker does not report which queues a branch's messages belong to, so assume the chosen ones.
		l := leftover{Leftover{Name: id.String(), Messages: unknown, Note: "let its transaction manager decide it, then migrate again"}, true}
		if _, ours := s.owns(id, taking); ours {
			l.Note = "an interrupted batch, which the next run completes"
		} else if _, migration := parseBranch(id); migration {
			l.Note = "a batch of another keelmq migrate; if that was interrupted, run it again with the URLs that it had"
			l.inChosenQueue = false
		}
		found = append(found, l)
	}
	return found, err
}
