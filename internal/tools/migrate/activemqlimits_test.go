//go:build interop && unix

package migrate

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// These cases are about what ActiveMQ does not allow. r leads to ActiveMQ, unless a case says otherwise.

func refusesBacklogsThatOthersWouldGet(t *testing.T, r route) {
	name := queueFor(t)
	for _, test := range []struct {
		topic, note string
		obstruct    func(d durable)
	}{
		{name + ".durable", "the durable subscription", func(d durable) { durable{clientID: name, name: "bystander", topic: d.topic}.create(t, r.to) }},
		{name + ".live", "the subscriber", func(d durable) {
			_, err := connect(t, r.to).Subscribe(topicNamed(d.topic), 10)
			must(t, err)
		}},
		{"VirtualTopic." + name, "queue://Consumer.A.", func(d durable) { takeAll(t, r.to, "Consumer.A."+d.topic) }},
		{"Forwarded", "queue://forwarded.odd", func(durable) {}},
		{name + ".holed", "has gaps", func(d durable) {
			holed := durable{clientID: name, name: "holed", topic: d.topic}
			holed.create(t, r.from)
			connect(t, r.from).publish(d.topic, 3)
			holed.punchHole(t, r.from)
		}},
	} {
		d := durable{clientID: name, name: test.topic, topic: test.topic}
		d.create(t, r.from)
		sent := connect(t, r.from).publish(d.topic, 4)
		test.obstruct(d)
		wantLeft(t, r.config(t, "topic://"+d.topic), Subscription, test.note)
		got := d.takeAll(t, r.from)
		wantSame(t, got[:min(len(got), len(sent))], sent)
	}
	wantSame(t, slices.Concat(takeAll(t, r.to, "forwarded.odd"), takeAll(t, r.to, "Consumer.A.VirtualTopic."+name),
		durable{clientID: name, name: "bystander", topic: name + ".durable"}.takeAll(t, r.to)), nil)
}

// If the run filled or created a virtual topic's queues, ActiveMQ could never take the topic's subscription.
func virtualTopicsQueuesWaitForItsSubscription(t *testing.T, r route) {
	d := durable{clientID: queueFor(t), name: "s", topic: "VirtualTopic." + queueFor(t)}
	inTheWay, absent := "Consumer.A."+d.topic, "Consumer.B."+d.topic
	d.create(t, r.from)
	takeAll(t, r.from, inTheWay)
	takeAll(t, r.from, absent)
	takeAll(t, r.to, inTheWay)
	sent := connect(t, r.from).publish(d.topic, 6)
	names := []string{"topic://" + d.topic, inTheWay, absent}
	report, err := Run(t.Context(), r.config(t, names...))
	if err == nil || slices.ContainsFunc(report.Queues, func(q Queue) bool { return q.Moved > 0 || q.Left != 6 }) {
		t.Fatalf("got %v and %+v, want the queues to stay", err, report)
	}
	c := connect(t, r.to)
	must(t, c.Call(&openwire.DestinationInfo{ConnectionID: c.ID, Destination: wiretest.Queue(inTheWay), Operation: openwire.DestinationRemove}))
	r.run(t, names...)
	wantSame(t, d.takeAll(t, r.to), sent)
	if a, b := takeAll(t, r.to, inTheWay), takeAll(t, r.to, absent); len(a) != 6 || len(b) != 6 {
		t.Errorf("the queues have %d and %d messages, want 6 each", len(a), len(b))
	}
}

// r leads from ActiveMQ.
func jobThatWouldChangeStays(t *testing.T, r route) {
	queue := queueFor(t)
	sent := connect(t, r.from).scheduleMany(queue, 2, hour)
	cfg := r.config(t, queue)
	cfg.AcceptChangedSchedules = false
	wantLeft(t, cfg, Schedule, "--scheduler-dir")
	wantJobsOnceEach(t, r.back(), queue, sent)
	r.run(t, queue)
	wantJobsOnceEach(t, r, queue, sent)
}

// ActiveMQ remembers the ids that a subscription has delivered.
func backlogReturnsToASubscriptionThatHasSeenIt(t *testing.T, r route) {
	d := durable{clientID: queueFor(t), name: "s", topic: queueFor(t) + ".t"}
	d.create(t, r.to)
	sent := connect(t, r.to).publish(d.topic, 30)
	dieAt(t, r.back().config(t, topicsOf(t)), 5)
	r.run(t, topicsOf(t))
	wantSame(t, d.takeAll(t, r.to), slices.Concat(sent[20:], sent[:20]))
}

func timetableThatActiveMQRefusesStays(t *testing.T, r route) {
	c, queue := connect(t, r.from), wiretest.Queue(queueFor(t))
	sent := c.send(
		c.scheduled(queue, primitive.Map{delayProperty: primitive.Long(hour), periodProperty: primitive.Long(hour), repeatProperty: primitive.Int(1001)}),
		c.scheduled(queue, primitive.Map{cronProperty: primitive.String("0 3 1 " + time.Now().AddDate(0, 6, 0).Format("Jan") + " *")}))
	wantLeft(t, r.config(t, queue.Name), Schedule, "at most 1000 times")
	wantJobsOnceEach(t, r.back(), queue.Name, sent)
}

// r leads from ActiveMQ.
func journalTellsWhatABrowseDoesNot(t *testing.T, r route, dir string) {
	c, queue := connect(t, r.from), wiretest.Queue(queueFor(t))
	begun := c.scheduled(queue, primitive.Map{delayProperty: primitive.Long(1), periodProperty: primitive.Long(hour), repeatProperty: primitive.Int(5)})
	hidden := c.scheduled(queue, primitive.Map{delayProperty: primitive.Long(hour)})
	hidden.Timestamp -= 2 * hour
	hidden.Expiration, hidden.JMSType, hidden.Persistent = hidden.Timestamp+hour, "order", false
	c.send(begun, hidden)
	_, err := c.Subscribe(queue, 1)
	must(t, err)
	c.receive()
	c.logOut()
	// ActiveMQ counts the repeat down only after the delivery.
	for len(browseSchedule(t, r.from, queue.Name, begun.Timestamp+hour/2, endOfTime)) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	cfg := r.config(t, queue.Name)
	wantLeft(t, cfg, Schedule, "how many repeats are left")
	wantLeft(t, cfg, Schedule, "time to live has passed")

	cfg.SchedulerDir, cfg.AcceptChangedSchedules = dir, false
	_, err = Run(t.Context(), cfg)
	must(t, err)
	if got := browseSchedule(t, r.to, queue.Name, 0, endOfTime)[string(begun.Content)]; len(got) != 1 || timetableOf(got[0]).repeat != 4 {
		t.Fatalf("got %+v, want one job with 4 repeats after its next delivery", got)
	}
	// KeelMQ's browse drops an expired copy too. The way back shifts the job's timestamp, and so makes it visible.
	r.back().run(t, queue.Name)
	_, err = Run(t.Context(), cfg)
	must(t, err)
	got := wantJobsOnceEach(t, r, queue.Name, []*openwire.Message{begun, hidden})[string(hidden.Content)][0]
	if got.JMSType != "order" || got.Expiration-got.Timestamp != hour {
		t.Errorf("got %+v, want the type and the time to live of %+v", got, hidden)
	}
}

// r leads from ActiveMQ, whose index of these jobs takes more than one page. See jobTaker.guard.
func jobsThatShareATimeAllMove(t *testing.T, r route) {
	c, queue := connect(t, r.from), queueFor(t)
	var sent []*openwire.Message
	for i := range int64(20) {
		sent = append(sent, c.scheduleMany(queue, 3, hour+i*60_000)...)
	}
	r.run(t, queue)
	wantJobsOnceEach(t, r, queue, sent)
}

// r leads from ActiveMQ.
func deadLetterWithoutACauseCanBeReplayed(t *testing.T, r route) {
	c, queue := connect(t, r.from), queueFor(t)
	c.fill(queue, 1)
	c.poison(queue, 1)
	r.run(t, "ActiveMQ.DLQ")
	got := takeAll(t, r.to, "ActiveMQ.DLQ")
	if len(got) != 1 {
		t.Fatalf("got %d dead letters, want 1", len(got))
	}
	dead, ok := model.DeadLetterOf(&model.Header{Properties: got[0].Properties, OriginalDestination: modelDestination(got[0].OriginalDestination)})
	if !ok || dead.Origin.Name != queue {
		t.Errorf("a replay would not take %+v to its queue", got[0])
	}
}

// jobsThatShareAnID schedules a message on ActiveMQ, where r leads from. The check schedules a second one from the same
// producer, as a failover client would after a restart. ActiveMQ then gives both the same job id.
func jobsThatShareAnID(t *testing.T, r route, dir string) (check func(*testing.T)) {
	c := connect(t, r.from)
	first := c.scheduleMany("twin.first", 1, 10*hour)
	return func(t *testing.T) {
		c := connect(t, r.from)
		// Bring ActiveMQ's counter of jobs to where it was.
		id := propertyOf(browseSchedule(t, r.from, "twin.first", 0, endOfTime)[string(first[0].Content)][0], jobProperty).Text()
		number, err := strconv.Atoi(id[strings.LastIndexByte(id, ':')+1:])
		must(t, err)
		c.scheduleMany("twin.filler", number-1, 10*hour)
		second := c.scheduled(wiretest.Queue("twin.second"), primitive.Map{delayProperty: primitive.Long(20 * hour)})
		second.MessageID.ProducerID, second.MessageID.ProducerSequenceID = first[0].MessageID.ProducerID, 1000
		must(t, c.Call(second))
		cfg := r.config(t, "twin.second")
		for _, cfg.SchedulerDir = range []string{"", dir} {
			wantLeft(t, cfg, Schedule, "another job has its id")
			wantJobsOnceEach(t, r.back(), "twin.first", first)
			wantJobsOnceEach(t, r.back(), "twin.second", []*openwire.Message{second})
		}
		remove, due := c.producer.Message(schedulerManagement, nil), first[0].Timestamp+10*hour
		remove.Properties = c.properties(primitive.Map{
			actionProperty: primitive.String("REMOVEALL"), "ACTION_START_TIME": primitive.Long(due), "ACTION_END_TIME": primitive.Long(due + hour),
		})
		must(t, c.Call(remove))
		_, err = Run(t.Context(), cfg)
		must(t, err)
		wantJobsOnceEach(t, r, "twin.second", []*openwire.Message{second})
		wantJobsOnceEach(t, r, "twin.first", nil)
	}
}
