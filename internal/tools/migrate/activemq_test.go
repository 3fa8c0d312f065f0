//go:build interop && unix

package migrate

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func TestWithActiveMQ(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// As it is distributed, ActiveMQ has no statistics plugin. Its id starts with its machine's name, which may be like ours.
	// Its search for expired messages would fill a small queue's memory, and stop every producer.
	activemq, err := testbroker.ActiveMQ(dir, "<statisticsBrokerPlugin/>", "", "idgenerator.hostname=localhost", "idgenerator.hostname=keelmq-1",
		"<policyEntries>", `<policyEntries><policyEntry queue="tight" memoryLimit="1mb" expireMessagesPeriod="0"/>`,
		"<virtualDestinations>", `<virtualDestinations><compositeTopic name="Forwarded" forwardOnly="false"><forwardTo>
			<filteredDestination queue="forwarded.odd" selector="odd = true"/></forwardTo></compositeTopic>`,
		// ActiveMQ would replace the sender's name in a moved message.
		`populateJMSXUserID="$stamp_user"`, "",
		// Java's optimising compiler would take more time than it saves in so short a life.
		"-Xms64M", "-Xms64M -XX:TieredStopAtLevel=1")
	must(t, err)
	t.Cleanup(activemq.Kill)
	started := make(chan error, 1)
	go func() { started <- activemq.Start() }()
	keel, err := testbroker.KeelMQ(dir)
	must(t, errors.Join(err, <-started))
	t.Cleanup(keel.Kill)
	must(t, keel.Start())
	in := route{activemq.Addr, keel.Addr}
	// This case goes first, while the scheduler's index is empty.
	t.Run("JobsThatShareATimeAllMove", func(t *testing.T) { jobsThatShareATimeAllMove(t, in) })
	// The check must come straight after ActiveMQ's restart.
	checkSharedID := jobsThatShareAnID(t, in, filepath.Join(dir, "activemq-data", "reference", "scheduler"))
	for direction, r := range map[string]route{"in": in, "back": in.back()} {
		for name, promise := range promises {
			t.Run(direction+"/"+name, func(t *testing.T) { promise(t, r) })
		}
		t.Run(direction+"/SurvivesKill9", func(t *testing.T) { survivesKill9(t, r, filepath.Join(dir, "keelmq")) })
	}
	t.Run("AMQPMessagesLoseNoValue", func(t *testing.T) { amqpMessagesLoseNoValueOnActiveMQ(t, activemq.Addr) })
	t.Run("DeadLettersThatShareAnIDAllArrive", func(t *testing.T) { deadLettersThatShareAnID(t, in.back()) })
	t.Run("TimetableThatKeelMQIgnoredIsNotScheduled", func(t *testing.T) { timetableIsNotScheduled(t, in.back()) })
	t.Run("QueueThatActiveMQDoesNotListFailsTheRun", func(t *testing.T) { unlistedQueueFailsTheRun(t, in) })
	t.Run("BacklogFitsThroughAQueuesQuota", func(t *testing.T) {
		backlogFitsThroughAQuota(t, route{activemq.Addr, startKeelMQ(t, smallQuota)})
	})
	t.Run("BacklogFitsThroughAQueuesMemoryLimit", func(t *testing.T) { backlogFitsThroughAMemoryLimit(t, in) })
	t.Run("RefusesBacklogsThatOthersWouldGet", func(t *testing.T) { refusesBacklogsThatOthersWouldGet(t, in.back()) })
	t.Run("VirtualTopicsQueuesWaitForItsSubscription", func(t *testing.T) { virtualTopicsQueuesWaitForItsSubscription(t, in.back()) })
	t.Run("JobThatWouldChangeStays", func(t *testing.T) { jobThatWouldChangeStays(t, in) })
	t.Run("BacklogReturnsToASubscriptionThatHasSeenIt", func(t *testing.T) { backlogReturnsToASubscriptionThatHasSeenIt(t, in.back()) })
	t.Run("TimetableThatActiveMQRefusesStays", func(t *testing.T) { timetableThatActiveMQRefusesStays(t, in.back()) })
	t.Run("DeadLetterWithoutACauseCanBeReplayed", func(t *testing.T) { deadLetterWithoutACauseCanBeReplayed(t, in) })
	t.Run("JournalTellsWhatABrowseDoesNot", func(t *testing.T) {
		journalTellsWhatABrowseDoesNot(t, in, filepath.Join(dir, "activemq-data", "reference", "scheduler"))
	})
	// A KeelMQ has one handover in doubt at a time in each direction, so each step has its own KeelMQ. All the jobs wait together.
	t.Run("JobThatFallsDueWhileTheRunIsDeadIsDeliveredOnce", func(t *testing.T) {
		var checks []func()
		for step := 1; step <= 2; step++ {
			r := route{activemq.Addr, startKeelMQ(t, "")}
			checks = append(checks, dueWhileDead(t, r, "in", step), dueWhileDead(t, r.back(), "back", step))
		}
		for _, check := range checks {
			check()
		}
	})

	// Each direction is left with a batch in doubt, and then both brokers are killed as well.
	t.Run("SurvivesTheDeathOfBothBrokers", func(t *testing.T) {
		ways, sent := map[string]route{"crash.in": in, "crash.back": in.back()}, map[string][]*openwire.Message{}
		for queue, r := range ways {
			sent[queue] = connect(t, r.from).fill(queue, 200)
			dieAt(t, r.config(t, queue), 3)
		}
		// So are subscriptions and schedules, each with a KeelMQ of its own.
		var checks []func()
		// The way back is finished first, since a subscription stays on ActiveMQ while a prepared branch may add to it.
		for _, name := range []string{"back", "in"} {
			subscriptions, schedules := route{activemq.Addr, startKeelMQ(t, "")}, route{activemq.Addr, startKeelMQ(t, "")}
			if name == "back" {
				subscriptions, schedules = subscriptions.back(), schedules.back()
			}
			topics := "topic://crash." + name + ".>"
			want := backlogsUnder(t, subscriptions.from, "crash."+name, 10)
			jobs := connect(t, schedules.from).scheduleMany("crash.jobs."+name, 3, hour)
			dieInSchedule(t, schedules.config(t, "crash.jobs."+name), 2)
			dieAt(t, subscriptions.config(t, topics), 3)
			checks = append(checks, func() {
				subscriptions.run(t, topics)
				for d, messages := range want {
					wantSame(t, d.takeAll(t, subscriptions.to), messages)
				}
				schedules.run(t, "crash.jobs."+name)
				wantJobsOnceEach(t, schedules, "crash.jobs."+name, jobs)
			})
		}
		for _, b := range []*testbroker.Broker{activemq, keel} {
			b.Kill()
			must(t, b.Start())
		}
		checkSharedID(t)
		for queue, r := range ways {
			r.run(t, queue)
			wantSame(t, takeAll(t, r.to, queue), sent[queue])
			wantSame(t, takeAll(t, r.from, queue), nil)
		}
		for _, check := range checks {
			check()
		}
		wantNothingInDoubt(t, in, "crash.in")
	})
}

// survivesKill9 consumes at the target meanwhile, so no broker could know a repeat by still having the original.
func survivesKill9(t *testing.T, r route, binary string) {
	const total, kills = 12_000, 4
	queue := queueFor(t)
	sent := connect(t, r.from).fill(queue, total)
	receiver := connect(t, r.to)
	consumer, err := receiver.Subscribe(wiretest.Queue(queue), total)
	must(t, err)
	var got []*openwire.Message
	for i := range kills {
		cmd := exec.CommandContext(t.Context(), binary, "migrate", "--from", "tcp://"+r.from, "--to", "tcp://"+r.to, queue)
		cmd.Stderr = t.Output()
		must(t, cmd.Start())
		// More than a batch that the last run may have left, so this one is at work.
		for end := len(got) + 1100 + 100*i; len(got) < min(end, total); {
			got = append(got, receiver.receiveMany())
		}
		receiver.settle()
		must(t, cmd.Process.Kill())
		_ = cmd.Wait()
	}
	report := r.run(t, queue)
	t.Logf("the last run moved %d of %d", report.Queues[0].Moved, total)
	for len(got) < total {
		got = append(got, receiver.receiveMany())
	}
	receiver.settle()
	must(t, receiver.Call(&openwire.RemoveInfo{ObjectID: consumer, LastDeliveredSequenceID: openwire.LastDeliveredNone}))
	wantSame(t, append(got, takeAll(t, r.to, queue)...), sent)
	wantSame(t, takeAll(t, r.from, queue), nil)
	wantNothingInDoubt(t, r, queue)
}

func deadLettersThatShareAnID(t *testing.T, r route) {
	const dlq = "ActiveMQ.DLQ"
	wantSame(t, takeAll(t, r.to, dlq), nil) // nothing so far was taken for a duplicate
	c := connect(t, r.from)
	id := c.send(c.message("fails.a,fails.b", "fails twice"))[0].MessageID.String()
	for _, queue := range []string{"fails.a", "fails.b"} {
		consumer, err := c.Subscribe(wiretest.Queue(queue), 1)
		must(t, err)
		d, err := c.Receive()
		must(t, err)
		must(t, c.Call(wiretest.Ack(d, openwire.AckPoison)))
		must(t, c.Call(&openwire.RemoveInfo{ObjectID: consumer}))
	}
	for _, way := range []route{r, r.back(), r} {
		way.run(t, dlq)
	}
	got := takeAll(t, r.to, dlq)
	if len(got) != 2 || got[0].MessageID.String() != id || got[1].MessageID.String() != id ||
		got[0].OriginalDestination.Name != "fails.a" || got[1].OriginalDestination.Name != "fails.b" {
		t.Errorf("got %+v, want %s from each queue", got, id)
	}
}

// ActiveMQ keeps an open transaction's messages in the queue's memory, and holds back a send that does not fit.
func backlogFitsThroughAMemoryLimit(t *testing.T, r route) {
	c := connect(t, r.to)
	var sent []*openwire.Message
	for i := range 300 {
		sent = append(sent, c.message("tight", fmt.Sprint(i, strings.Repeat(".", 20<<10))))
	}
	c.send(sent...)
	r.back().run(t, "tight")
	r.run(t, "tight")
	got := takeAll(t, r.to, "tight")
	wantSame(t, got, sent)
	if slices.ContainsFunc(got, func(m *openwire.Message) bool { return m.RedeliveryCounter > 0 }) {
		t.Error("the move flagged a message as redelivered")
	}
}

func unlistedQueueFailsTheRun(t *testing.T, r route) {
	c := connect(t, r.from)
	id, err := c.Subscribe(wiretest.Queue("Consumer.unlisted.VirtualTopic.unlisted.>"), 0)
	must(t, err)
	must(t, c.Call(&openwire.RemoveInfo{ObjectID: id}))
	must(t, c.Call(c.producer.Message(topicNamed("VirtualTopic.unlisted.prices"), []byte("news"))))
	c.fill("Consumer.unlisted.plain", 1)
	report, err := Run(t.Context(), r.config(t, "Consumer.unlisted.>"))
	if wantError(t, err, "left behind"); !slices.ContainsFunc(report.LeftBehind, func(l Leftover) bool { return l.Kind == Unlisted }) {
		t.Errorf("the report is %+v", report)
	}
}

func timetableIsNotScheduled(t *testing.T, r route) {
	c, queue := connect(t, r.from), queueFor(t)
	m := c.message(queue, "a period without a repeat")
	m.Properties = c.properties(primitive.Map{"AMQ_SCHEDULED_PERIOD": primitive.Long(3_600_000)})
	c.send(m)
	r.run(t, queue)
	if got := takeAll(t, r.to, queue); len(got) != 1 {
		t.Errorf("got %d messages, want 1", len(got))
	}
}
