package migrate

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// promises hold between any two brokers.
var promises = map[string]func(*testing.T, route){
	"KeepsEveryMessageAsItIs":             keepsEveryMessageAsItIs,
	"SurvivesDeathAtEachStep":             survivesDeathAtEachStep,
	"MovesBackWhatItMoved":                movesBackWhatItMoved,
	"DryRunListsAllAndMovesNothing":       dryRunListsAllAndMovesNothing,
	"FollowsNewQueuesAndRefusesALoop":     followsNewQueuesAndRefusesALoop,
	"CreatesEmptyQueuesOfVirtualTopics":   createsEmptyQueuesOfVirtualTopics,
	"MovesAQueueWhoseNameIsAPattern":      movesAQueueWhoseNameIsAPattern,
	"KeepsTheRedeliveredFlagButNoCount":   keepsTheRedeliveredFlagButNoCount,
	"MovesADeliveredScheduleOnlyAsIs":     movesADeliveredScheduleOnlyAsIs,
	"RefusesAQueueThatTheSourceHasNotGot": refusesAQueueThatTheSourceHasNotGot,

	"MovesEachSubscriptionWithItsOwnBacklog": movesEachSubscriptionWithItsOwnBacklog,
	"SubscriptionsSurviveDeathAtEachStep":    subscriptionsSurviveDeathAtEachStep,
	"KeepsASubscriptionThatIsInUseOrDiffers": keepsASubscriptionThatIsInUseOrDiffers,
	"MovesSchedulesWithTheirTimetables":      movesSchedulesWithTheirTimetables,
	"SchedulesSurviveDeathAtEachStep":        schedulesSurviveDeathAtEachStep,
}

func keepsEveryMessageAsItIs(t *testing.T, r route) {
	c, queue := connect(t, r.from), queueFor(t)
	text, err := openwire.TextBody("größe \x00 😀")
	must(t, err)
	compressed, err := openwire.BytesBody(bytes.Repeat([]byte("abc"), 1000)).Compress()
	must(t, err)
	table, err := openwire.MapBody(primitive.Map{"n": primitive.Short(3)})
	must(t, err)
	stream, err := openwire.StreamBody(primitive.Char('x'), primitive.Double(0.5))
	must(t, err)
	large := openwire.BytesBody(bytes.Repeat([]byte{7}, 3<<20))
	var sent []*openwire.Message
	for i, body := range []openwire.Body{text, compressed, table, stream, large, {Type: openwire.BodyObject, Content: []byte{0xac, 0xed}}, {}, {Type: openwire.BodyBlob}} {
		m := c.message(queue, "")
		m.SetBody(body)
		m.Timestamp, m.Expiration, m.ReplyTo, m.JMSType, m.UserID = 1234567, inAnHour(), topicNamed("answers"), "order", "ann"
		m.GroupID, m.GroupSequence, m.Priority = fmt.Sprint("g", i%2), int32(i), 7
		m.Properties = c.properties(primitive.Map{"n": primitive.Long(int64(i)), "b": primitive.Byte(1), "f": primitive.Float(1.5), "s": primitive.String("é")})
		if m.CorrelationID = "c"; i == 0 {
			m.CorrelationID, m.Empty = "", openwire.EmptyCorrelationID
		}
		if body.Type == openwire.BodyBlob {
			m.RemoteBlobURL, m.MimeType = "http://files.example/1", "image/png"
		}
		sent = append(sent, m)
	}
	c.send(sent...)
	passing := c.message(queue+".passing", "not persistent")
	passing.Persistent = false
	c.send(passing)
	backlog := c.fill(queue+".backlog", 2500)

	report := r.run(t, queue+".>")
	if want := []Queue{{queue, 8, 0, ""}, {queue + ".backlog", 2500, 0, ""}, {queue + ".passing", 1, 0, ""}}; !slices.Equal(report.Queues, want) {
		t.Errorf("the report is %v, want %v", report.Queues, want)
	}
	wantSame(t, takeAll(t, r.to, queue), sent)
	// On ActiveMQ the persistent message that ends takeAll would overtake this one.
	receiver := connect(t, r.to)
	_, err = receiver.Subscribe(wiretest.Queue(queue+".passing"), 1)
	must(t, err)
	wantSame(t, []*openwire.Message{receiver.receive()}, []*openwire.Message{passing})
	got := takeAll(t, r.to, queue+".backlog")
	wantSame(t, got, backlog)
	if slices.ContainsFunc(got, func(m *openwire.Message) bool { return m.RedeliveryCounter > 0 }) {
		t.Error("the move flagged a message as redelivered")
	}
	wantSame(t, takeAll(t, r.from, queue+".backlog"), nil)
}

// dieAt runs a migration that hangs up on both brokers after a step of its first batch of several messages.
func dieAt(t *testing.T, cfg Config, step int) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cfg.batchMessages = 20
	cfg.afterStep = func(s *session, b *batch, at int) {
		if at == step && len(b.acks) > 1 {
			cancel()
			s.source.drop()
			s.target.drop()
		}
	}
	if _, err := Run(ctx, cfg); err == nil || ctx.Err() == nil {
		t.Fatalf("the run ended with %v before step %d", err, step)
	}
}

func wantNothingInDoubt(t *testing.T, r route, queue string) {
	t.Helper()
	for _, way := range []route{r, r.back()} {
		cfg := way.config(t, queue)
		cfg.DryRun = true
		report, err := Run(t.Context(), cfg)
		must(t, err)
		for _, l := range report.LeftBehind {
			if l.Kind == Branch && strings.Contains(l.Note, "batch") {
				t.Errorf("%s still has %+v", way.from, l)
			}
		}
	}
}

func survivesDeathAtEachStep(t *testing.T, r route) {
	queue := queueFor(t)
	c := connect(t, r.from)
	sent := c.fill(queue, 3000)
	// An application has just stopped, and returned what it had prefetched.
	id, err := c.Subscribe(wiretest.Queue(queue), 1000)
	must(t, err)
	for range 1000 {
		d, err := c.Receive()
		must(t, err)
		// Without some acknowledgement, ActiveMQ reads its next page only when it looks for expired messages, every 30 s.
		nudge := wiretest.Ack(d, openwire.AckDelivered)
		nudge.MessageCount = 0
		must(t, c.Post(nudge))
	}
	must(t, c.Call(&openwire.RemoveInfo{ObjectID: id, LastDeliveredSequenceID: openwire.LastDeliveredNone}))
	for _, step := range []int{1, 2, 3, 4, 5, 2} {
		dieAt(t, r.config(t, queue), step)
	}
	// The same broker, spelt another way.
	r.from, r.to = strings.Replace(r.from, "127.0.0.1", "localhost", 1), strings.Replace(r.to, "127.0.0.1", "localhost", 1)
	r.run(t, queue)
	wantSame(t, takeAll(t, r.to, queue), sent)
	wantSame(t, takeAll(t, r.from, queue), nil)
	wantNothingInDoubt(t, r, queue)
}

func movesBackWhatItMoved(t *testing.T, r route) {
	c, queue := connect(t, r.from), queueFor(t)
	keyed := c.message(queue, "has a deduplication key")
	keyed.Properties = c.properties(primitive.Map{"_AMQ_DUPL_ID": primitive.String("k")})
	sent := append(c.fill(queue, 30), c.send(keyed)...)
	for _, way := range []route{r, r.back(), r, r.back()} {
		way.run(t, queue)
	}
	wantSame(t, takeAll(t, r.from, queue), sent)
}

func dryRunListsAllAndMovesNothing(t *testing.T, r route) {
	c, queue := connect(t, r.from), queueFor(t)
	sent := c.fill(queue, 700)
	durable := &openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{ConnectionID: c.ID, SessionID: -1, Value: 77}, Destination: topicNamed(queue), SubscriptionName: queue}
	must(t, c.Call(durable))
	must(t, c.Call(&openwire.RemoveInfo{ObjectID: durable.ConsumerID}))
	for range 2 {
		later := c.message(queue, "later")
		later.Properties = c.properties(primitive.Map{"AMQ_SCHEDULED_DELAY": primitive.Long(3_600_000)})
		must(t, c.Call(later))
	}
	xid, inDoubt := openwire.TransactionID{XA: true, FormatID: 1, GlobalTransactionID: queue, BranchQualifier: "b"}, c.message(queue+"-xa", "in doubt")
	inDoubt.TransactionID = xid
	must(t, c.Call(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: xid}))
	must(t, c.Call(inDoubt))
	must(t, c.Call(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: xid, Operation: openwire.TxPrepare}))

	cfg := r.config(t, " queue://"+queue)
	cfg.DryRun = true
	report, err := Run(t.Context(), cfg)
	must(t, err)
	if want := []Queue{{Name: queue, Left: 700}}; !slices.Equal(report.Queues, want) {
		t.Errorf("the report is %v, want %v", report.Queues, want)
	}
	if want := []Queue{{Name: "queue://" + queue, Left: 2}}; !slices.Equal(report.Schedules, want) {
		t.Errorf("the schedules are %v, want %v", report.Schedules, want)
	}
	for _, want := range []func(Leftover) bool{
		func(l Leftover) bool { return l.Kind == Subscription && strings.HasSuffix(l.Name, ":"+queue) },
		func(l Leftover) bool { return l.Kind == Branch && l.Name == xid.String() },
	} {
		if !slices.ContainsFunc(report.LeftBehind, want) {
			t.Errorf("something is missing from %+v", report.LeftBehind)
		}
	}
	wantSame(t, takeAll(t, r.to, queue), nil)
	wantSame(t, takeAll(t, r.from, queue), sent)
	// The branch would fail the runs of other tests that share the broker.
	must(t, c.Call(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: xid, Operation: openwire.TxRollback}))
}

func followsNewQueuesAndRefusesALoop(t *testing.T, r route) {
	queue, sender, receiver := queueFor(t), connect(t, r.from), connect(t, r.to)
	sent := sender.fill(queue+".old", 1)
	_, err := receiver.Subscribe(wiretest.Queue(queue+".old,"+queue+".new"), 10)
	must(t, err)
	stop := follow(t, r.config(t, queue+".*"))
	wantSame(t, []*openwire.Message{receiver.receive()}, sent)
	for _, name := range []string{".old", ".new"} {
		sent = sender.fill(queue+name, 1)
		wantSame(t, []*openwire.Message{receiver.receive()}, sent)
	}
	report, err := Run(t.Context(), r.back().config(t, queue+".old"))
	if err == nil || len(report.Queues) != 1 || !strings.Contains(report.Queues[0].Problem, "the other way") {
		t.Errorf("a loop ended with %v: %+v", err, report)
	}
	other := receiver.fill(queue+"-other", 1)
	r.back().run(t, queue+"-other")
	wantSame(t, takeAll(t, r.from, queue+"-other"), other)

	report, err = stop()
	must(t, err)
	if want := []Queue{{queue + ".new", 1, unknown, ""}, {queue + ".old", 2, unknown, ""}}; !slices.Equal(report.Queues, want) {
		t.Errorf("the report is %v, want %v", report.Queues, want)
	}
}

func createsEmptyQueuesOfVirtualTopics(t *testing.T, r route) {
	topic := "VirtualTopic." + queueFor(t)
	queue := "Consumer.billing." + topic
	wantSame(t, takeAll(t, r.from, queue), nil)
	r.run(t, queue)
	c := connect(t, r.to)
	must(t, c.Call(c.producer.Message(topicNamed(topic), []byte("news"))))
	if got := takeAll(t, r.to, queue); len(got) != 1 {
		t.Errorf("the queue got %d messages from its topic, want 1", len(got))
	}
}

func movesAQueueWhoseNameIsAPattern(t *testing.T, r route) {
	c, prefix := connect(t, r.from), "Consumer."+queueFor(t)+"."
	topic := "VirtualTopic." + queueFor(t)
	wild, plain := prefix+topic+".>", prefix+topic+".plain"
	must(t, c.Call(&openwire.DestinationInfo{ConnectionID: c.ID, Destination: wiretest.Queue(wild)}))
	for range 10 {
		must(t, c.Call(c.producer.Message(topicNamed(topic+".prices"), []byte("news"))))
	}
	c.fill(plain, 3)

	wantQueues := func(cfg Config, want ...Queue) {
		t.Helper()
		report, err := Run(t.Context(), cfg)
		// An ActiveMQ without statistics cannot show that there is no other such queue.
		unsure := !cfg.DryRun && slices.ContainsFunc(report.LeftBehind, func(l Leftover) bool { return l.Kind == Unlisted })
		if (err != nil) != unsure || !slices.Equal(report.Queues, want) {
			t.Fatalf("the report is %v (%v), want %v", report.Queues, err, want)
		}
	}
	dry := r.config(t, prefix+">")
	dry.DryRun = true
	wantQueues(dry, Queue{Name: wild, Left: 10}, Queue{Name: plain, Left: 3})
	// A consumer of the queue with the pattern would also take from queues that this argument leaves out.
	wantQueues(r.config(t, prefix+topic+".*"), Queue{Name: plain, Moved: 3})
	// This one arrives while the other queue is being moved.
	cfg, late := r.config(t, prefix+">"), sync.OnceFunc(func() { c.fill(plain, 1) })
	cfg.afterStep = func(*session, *batch, int) { late() }
	wantQueues(cfg, Queue{Name: wild, Moved: 10}, Queue{Name: plain, Moved: 1})
	wantQueues(dry, Queue{Name: wild}, Queue{Name: plain})
	dry.From, dry.To = dry.To, dry.From
	wantQueues(dry, Queue{Name: wild, Left: 10}, Queue{Name: plain, Left: 4})
}

func keepsTheRedeliveredFlagButNoCount(t *testing.T, r route) {
	c, queue := connect(t, r.from), queueFor(t)
	c.fill(queue, 1)
	for range 3 {
		id, err := c.Subscribe(wiretest.Queue(queue), 1)
		must(t, err)
		_, err = c.Receive()
		must(t, err)
		must(t, c.Call(&openwire.RemoveInfo{ObjectID: id, LastDeliveredSequenceID: openwire.LastDeliveredUnknown}))
	}
	r.run(t, queue)
	if got := takeAll(t, r.to, queue); len(got) != 1 || got[0].RedeliveryCounter != 1 {
		t.Errorf("got %+v, want one message that was redelivered once", got)
	}
}

func movesADeliveredScheduleOnlyAsIs(t *testing.T, r route) {
	c, queue := connect(t, r.from), queueFor(t)
	m := c.message(queue, "due")
	m.Properties = c.properties(primitive.Map{"AMQ_SCHEDULED_DELAY": primitive.Long(1)})
	must(t, c.Call(m))
	id, err := c.Subscribe(wiretest.Queue(queue), 1)
	must(t, err)
	d, err := c.Receive()
	must(t, err)
	must(t, c.Call(&openwire.RemoveInfo{ObjectID: id, LastDeliveredSequenceID: openwire.LastDeliveredNone}))
	r.run(t, queue)
	wantSame(t, takeAll(t, r.to, queue), []*openwire.Message{d.Message})
}

func refusesAQueueThatTheSourceHasNotGot(t *testing.T, r route) {
	connect(t, r.from).fill(queueFor(t), 1)
	if _, err := Run(t.Context(), r.config(t, "ordres")); err == nil || !strings.Contains(err.Error(), `no queue that matches "ordres"`) {
		t.Errorf("got %v", err)
	}
}
