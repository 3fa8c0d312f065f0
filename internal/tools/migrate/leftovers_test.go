package migrate

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// poison rejects the first n messages of a queue.
func (c *client) poison(queue string, n int) {
	c.t.Helper()
	id, err := c.Subscribe(wiretest.Queue(queue), int32(n))
	must(c.t, err)
	for range n {
		d, err := c.Receive()
		must(c.t, err)
		must(c.t, c.Post(wiretest.Ack(d, openwire.AckPoison)))
	}
	must(c.t, c.Call(&openwire.RemoveInfo{ObjectID: id}))
}

func TestMessagesThatAwaitRedeliveryAreMoved(t *testing.T) {
	t.Parallel()
	r := route{startKeelMQ(t, "policies: [{queue: '>', redelivery: {max: 5, delay: 1h}}]"), startKeelMQ(t, "")}
	c := connect(t, r.from)
	sent := c.fill("orders", 10)
	c.poison("orders", 10)
	c.fill("other", 2)
	c.poison("other", 2)

	cfg := r.config(t, "orders")
	cfg.DryRun = true
	report, err := Run(t.Context(), cfg)
	if must(t, err); !slices.Equal(report.Queues, []Queue{{Name: "orders", Left: 10}}) || len(report.LeftBehind) != 1 {
		t.Errorf("the dry run reports %+v", report)
	}
	report = r.run(t, "orders")
	if left := report.LeftBehind; len(left) != 1 || left[0].Name != "queue://other" || left[0].Messages != 2 {
		t.Errorf("left behind: %+v", left)
	}
	wantSame(t, takeAll(t, r.from, "other"), nil)
	got := takeAll(t, r.to, "orders")
	if !slices.EqualFunc(got, sent, func(a, b *openwire.Message) bool {
		return a.MessageID.String() == b.MessageID.String() && a.RedeliveryCounter == 1
	}) {
		t.Errorf("%d of %d messages arrived, or they differ", len(got), len(sent))
	}
	if report = r.run(t); len(report.LeftBehind) > 0 || len(takeAll(t, r.to, "other")) != 2 {
		t.Errorf("the last run reports %+v", report)
	}
}

func TestWhateverStaysIsListedAndFailsTheRun(t *testing.T) {
	subscribe := func(c *client) {
		durable := &openwire.ConsumerInfo{ConsumerID: openwire.ConsumerID{ConnectionID: c.ID, SessionID: -1, Value: 77}, Destination: topicNamed("t"), SubscriptionName: "s"}
		must(c.t, c.Call(durable))
	}
	for name, test := range map[string]struct {
		kind              Kind
		leave             func(*client)
		failsAll, failsOf bool // a run for all queues, and one for q
	}{
		"subscription in use": {Subscription, subscribe, true, false},
		"retained":            {Retained, func(c *client) { must(c.t, c.Call(c.producer.Message(topicNamed("last"), nil))) }, true, false},
		"schedule": {Schedule, func(c *client) {
			replies := openwire.Destination{Kind: openwire.TempQueue, Name: string(c.ID) + ":1"}
			must(c.t, c.Call(&openwire.DestinationInfo{ConnectionID: c.ID, Destination: replies}))
			m := c.message("q,"+replies.String(), "later")
			m.Properties = c.properties(primitive.Map{"AMQ_SCHEDULED_DELAY": primitive.Long(3_600_000)})
			must(c.t, c.Call(m))
		}, true, true},
		"branch": {Branch, func(c *client) {
			m := c.message("q", "in doubt")
			m.TransactionID = openwire.TransactionID{XA: true, FormatID: 1, GlobalTransactionID: "g", BranchQualifier: "b"}
			must(c.t, c.Call(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: m.TransactionID}))
			must(c.t, c.Call(m))
			must(c.t, c.Call(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: m.TransactionID, Operation: openwire.TxPrepare}))
		}, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := route{startKeelMQ(t, "policies: [{topic: last, retain-last: true}]"), startKeelMQ(t, "")}
			c := connect(t, r.from)
			c.fill("q", 1)
			test.leave(c)
			for queues, fails := range map[string]bool{">": test.failsAll, "q": test.failsOf} {
				report, err := Run(t.Context(), r.config(t, queues))
				if left := report.LeftBehind; len(left) != 1 || left[0].Kind != test.kind || (err != nil) != fails {
					t.Errorf("a run for %s ended with %v, and left %+v", queues, err, left)
				}
			}
		})
	}
}

func TestMessageThatReachesAQueueAfterItsTurnIsMoved(t *testing.T) {
	r := twoBrokers(t, "")
	c := connect(t, r.from)
	c.fill("b", 1)
	c.fill("c", 1)
	cfg, late := r.config(t), sync.OnceFunc(func() {
		c.fill("a", 1)
		c.fill("b", 1)
	})
	cfg.afterStep = func(s *session, _ *batch, _ int) {
		if s.state("b").finished {
			late()
		}
	}
	report, err := Run(t.Context(), cfg)
	if want := []Queue{{Name: "a", Moved: 1}, {Name: "b", Moved: 2}, {Name: "c", Moved: 1}}; err != nil || !slices.Equal(report.Queues, want) {
		t.Errorf("the report is %v (%v), want %v", report.Queues, err, want)
	}
}

const smallQuota = "policies: [{queue: quota, max-messages: 20}]"

func TestBacklogFitsThroughAQuota(t *testing.T) {
	backlogFitsThroughAQuota(t, twoBrokers(t, smallQuota))
}

func backlogFitsThroughAQuota(t *testing.T, r route) {
	sent := connect(t, r.from).fill("quota", 300)
	receiver := connect(t, r.to)
	_, err := receiver.Subscribe(wiretest.Queue("quota"), 300)
	must(t, err)
	var got []*openwire.Message
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for range sent {
			d, err := receiver.Receive()
			if err != nil || receiver.Post(wiretest.Ack(d, openwire.AckStandard)) != nil {
				return
			}
			got = append(got, d.Message)
		}
	})
	r.run(t, "quota")
	receiving.Wait()
	wantSame(t, got, sent)
}

func TestNoErrorShowsAPassword(t *testing.T) {
	r := twoBrokers(t, "")
	for _, misplaced := range []string{"tcp://ada:hunter@" + r.from, "failover:(tcp://" + r.from + ",tcp://ada:hunter@" + r.from + ")"} {
		_, err := Run(t.Context(), r.config(t, misplaced))
		if wantError(t, err, "--from"); err != nil && strings.Contains(err.Error(), "hunter") {
			t.Errorf("got the error %v", err)
		}
	}
	c := &peer{broker: &brokerurl.Config{Password: "hunter"}}
	wantError(t, c.check(&openwire.ExceptionResponse{Exception: &openwire.Throwable{Message: "ada/hunter may not write"}}), "ada/*** may not write")
}
