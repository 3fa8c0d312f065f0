package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

const hour = 3_600_000

func (c *client) scheduled(to openwire.Destination, timetable primitive.Map) *openwire.Message {
	m := c.producer.Message(to, fmt.Append(nil, "job ", c.producer.Sequence))
	m.Timestamp, m.Properties = time.Now().UnixMilli(), c.properties(timetable)
	return m
}

// browseSchedule returns by their bodies the jobs for a destination that are due in a range of time. Both brokers have this request.
func browseSchedule(t *testing.T, addr, name string, first, last int64) map[string][]*openwire.Message {
	t.Helper()
	url, err := brokerurl.Parse("tcp://" + addr)
	must(t, err)
	c, err := dial(t.Context(), url, wiretest.Patience)
	must(t, err)
	defer c.close()
	must(t, c.logIn("test", ""))
	jobs := map[string][]*openwire.Message{}
	must(t, c.browseJobs(first, last, func(_ string, m *openwire.Message) {
		if m.OriginalDestination.Name == name {
			jobs[string(m.Content)] = append(jobs[string(m.Content)], m)
		}
	}))
	return jobs
}

const endOfTime = 1 << 60

func wantJobsOnceEach(t *testing.T, r route, name string, sent []*openwire.Message) map[string][]*openwire.Message {
	t.Helper()
	got := browseSchedule(t, r.to, name, 0, endOfTime)
	for _, m := range sent {
		if n := len(got[string(m.Content)]); n != 1 {
			t.Fatalf("the target has %q %d times", m.Content, n)
		}
	}
	if left := browseSchedule(t, r.from, name, 0, endOfTime); len(left) > 0 || len(got) != len(sent) {
		t.Errorf("the source has %v, and the target %v", slices.Collect(maps.Keys(left)), slices.Collect(maps.Keys(got)))
	}
	return got
}

func movesSchedulesWithTheirTimetables(t *testing.T, r route) {
	c, name := connect(t, r.from), queueFor(t)
	queue := wiretest.Queue(name)
	sent := []*openwire.Message{
		c.scheduled(queue, primitive.Map{delayProperty: primitive.Long(hour), "own": primitive.Int(7)}),
		c.scheduled(queue, primitive.Map{delayProperty: primitive.Long(2 * hour), periodProperty: primitive.Long(hour), repeatProperty: primitive.Int(5)}),
		c.scheduled(topicNamed(name), primitive.Map{delayProperty: primitive.String("10800000"), periodProperty: primitive.Long(hour), repeatProperty: primitive.Int(-1)}),
		c.scheduled(queue, primitive.Map{delayProperty: primitive.Long(4 * hour)}),
		c.scheduled(queue, primitive.Map{cronProperty: primitive.String(fmt.Sprintf("0 3 1 %d *", time.Now().AddDate(0, 6, 0).Month()))}),
	}
	sent[0].Expiration, sent[3].Timestamp = sent[0].Timestamp+hour/2, 0
	before := time.Now().UnixMilli()
	for _, m := range sent {
		must(t, c.Call(m))
	}
	// ActiveMQ rounds up the start of each job that it is given.
	slack := func() int64 { return time.Now().UnixMilli() - before + 3*startStep }
	want := []Queue{{Name: "queue://" + name, Left: 4}, {Name: "topic://" + name, Left: 1}}
	if got := dryRun(t, r.config(t, name, "topic://"+name)).Schedules; !slices.Equal(got, want) {
		t.Errorf("the dry run would move %+v, want %+v", got, want)
	}
	for _, way := range []route{r, r.back(), r} {
		want := []Queue{{Name: "queue://" + name, Moved: 4}, {Name: "topic://" + name, Moved: 1}}
		if got := way.run(t, name, "topic://"+name).Schedules; !slices.Equal(got, want) {
			t.Errorf("moved %+v, want %+v", got, want)
		}
	}
	got := wantJobsOnceEach(t, r, name, sent)
	for i, m := range sent {
		moved, due := got[string(m.Content)][0], before+int64(i+1)*hour
		g, w := timetableOf(moved), timetableOf(m)
		if g.delay, w.delay = 0, 0; g != w || moved.OriginalDestination != m.Destination || propertyOf(moved, "own").Int64() != propertyOf(m, "own").Int64() {
			t.Errorf("job %d has %+v for %s, want %+v for %s", i, g, moved.OriginalDestination, w, m.Destination)
		}
		if w.cron == "" && browseSchedule(t, r.to, name, due, due+slack())[string(m.Content)] == nil {
			t.Errorf("job %d is no longer due at its time", i)
		}
	}
	if first := got[string(sent[0].Content)][0]; first.Expiration-first.Timestamp != hour/2 {
		t.Errorf("the time to live is %d ms", first.Expiration-first.Timestamp)
	}
	wantSame(t, takeAll(t, r.to, name), nil)
}

// dieInSchedule runs a migration that hangs up on both brokers after a step of the move of its first job. Between
// two KeelMQs the move has five steps, and otherwise three. It reports false if there is no such step.
func dieInSchedule(t *testing.T, cfg Config, step int) bool {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cfg.afterHandoverStep = func(s *session, at int) {
		if at == step {
			cancel()
			s.source.drop()
			s.target.drop()
		}
	}
	cfg.afterStep = func(s *session, b *batch, at int) {
		if strings.HasPrefix(b.batch, model.ScheduleBatchPrefix) {
			cfg.afterHandoverStep(s, at)
		}
	}
	_, err := Run(ctx, cfg)
	if ctx.Err() == nil {
		must(t, err)
	}
	return ctx.Err() != nil
}

func (c *client) scheduleMany(queue string, n int, delay int64) (sent []*openwire.Message) {
	must(c.t, c.Call(&openwire.DestinationInfo{ConnectionID: c.ID, Destination: wiretest.Queue(queue)}))
	for range n {
		sent = append(sent, c.scheduled(wiretest.Queue(queue), primitive.Map{delayProperty: primitive.Long(delay)}))
	}
	return c.send(sent...)
}

func schedulesSurviveDeathAtEachStep(t *testing.T, r route) {
	queue := queueFor(t)
	sent := connect(t, r.from).scheduleMany(queue, 8, hour)
	step := 1
	for dieInSchedule(t, r.config(t, queue), step) {
		step++
	}
	if step <= 3 {
		t.Errorf("the run ended before step %d", step)
	}
	wantJobsOnceEach(t, r, queue, sent)
	wantNothingInDoubt(t, r, queue)
}

// dueWhileDead leaves a job in doubt after a step, and returns a check to make once the job has fallen due.
func dueWhileDead(t *testing.T, r route, name string, step int) (check func()) {
	queue := fmt.Sprint(queueFor(t), name, step)
	var sent []*openwire.Message
	// On a slow machine the job may come too close to its time before the step.
	delay := 3 * time.Second
	for ; ; delay *= 2 {
		sent = append(sent, connect(t, r.from).scheduleMany(queue, 1, delay.Milliseconds())...)
		if dieInSchedule(t, r.config(t, queue), step) {
			break
		}
	}
	due := time.Now().Add(delay + time.Second)
	return func() {
		time.Sleep(time.Until(due))
		r.run(t, queue)
		c := connect(t, r.to)
		_, err := c.Subscribe(wiretest.Queue(queue), 10)
		must(t, err)
		for _, m := range sent {
			if got := c.receive(); string(got.Content) != string(m.Content) || propertyOf(got, delayProperty).Kind() != primitive.KindNull {
				t.Errorf("got %+v, want %q", got, m.Content)
			}
		}
		if c.logOut(); c.Pending() > 0 {
			t.Error("the job was delivered twice")
		}
		wantJobsOnceEach(t, r, queue, nil)
		wantSame(t, append(takeAll(t, r.to, queue), takeAll(t, r.from, queue)...), nil)
	}
}

func TestJobThatFallsDueWhileTheRunIsDeadIsDeliveredOnce(t *testing.T) {
	dueWhileDead(t, twoBrokers(t, ""), "", 2)()
}

func TestParkedJobGoesBackIfTheNextRunIsNotForIt(t *testing.T) {
	r := twoBrokers(t, "")
	c := connect(t, r.from)
	sent := c.scheduleMany("q", 3, hour)
	c.fill("other", 1)
	dieInSchedule(t, r.config(t, "q"), 1)
	if left := dryRun(t, r.config(t)).LeftBehind; len(left) != 1 || left[0].Messages != 3 {
		t.Errorf("the dry run lists %+v", left)
	}
	r.run(t, "other")
	wantJobsOnceEach(t, r.back(), "q", sent)
}

func TestJobThatTheTargetRefusesStaysScheduled(t *testing.T) {
	r := twoBrokers(t, "max-frame-size: 1MiB")
	c := connect(t, r.from)
	large := c.scheduled(wiretest.Queue("q"), primitive.Map{delayProperty: primitive.Long(hour)})
	large.Content = make([]byte, 1<<20-8<<10)
	c.send(large)
	sent := c.scheduleMany("other", 2, 2*hour)
	wantLeft(t, r.config(t), Schedule, "max-frame-size")
	wantJobsOnceEach(t, r, "other", sent)
	wantJobsOnceEach(t, r.back(), "q", []*openwire.Message{large})
}

func TestHandoverIsDecidedOnlyByProof(t *testing.T) {
	for e, want := range map[evidence]verdict{
		{listed: true, begun: true}:      didNotHappen, // ActiveMQ crashed before the removal
		{}:                               didNotHappen, // the job fell due
		{begun: true, endedInTime: true}: happened,
		{begun: true, early: true}:       happened,  // ActiveMQ crashed after the removal
		{begun: true}:                    undecided, // the same, or before the removal, and then the job was due
		{early: true}:                    undecided, // someone has cancelled the job, or consumed the marker
	} {
		if got := e.ofRemoval(); got != want {
			t.Errorf("a removal with %+v gives %v, want %v", e, got, want)
		}
	}
	for e, want := range map[evidence][2]verdict{ // for a single job, and for one that repeats
		{listed: true}:                 {happened, happened},
		{}:                             {didNotHappen, didNotHappen},
		{begun: true, early: true}:     {didNotHappen, didNotHappen},
		{begun: true}:                  {happened, undecided},
		{begun: true, restarted: true}: {undecided, undecided},
	} {
		if got := [2]verdict{e.ofAddition(true), e.ofAddition(false)}; got != want {
			t.Errorf("an addition with %+v gives %v, want %v", e, got, want)
		}
	}
}

func TestParkedJobIsOnlyForAMigration(t *testing.T) {
	t.Parallel()
	from := startKeelMQ(t, usersYAML(t))
	r := route{"root:pw@" + from, startKeelMQ(t, "")}
	root := connect(t, r.from)
	sent := root.send(root.scheduled(topicNamed("secret"), primitive.Map{delayProperty: primitive.Long(hour)}))
	_, err := root.Subscribe(wiretest.Queue(">"), 10)
	must(t, err)
	dieInSchedule(t, r.config(t, "topic://secret"), 1)

	_, err = connect(t, "bob:pw@"+from).Subscribe(wiretest.Queue(model.ParkedSchedules.Name), 0)
	wantError(t, err, `"bob" may not read`)
	late := connect(t, r.from)
	_, err = late.Subscribe(wiretest.Queue("KeelMQ.>"), 10)
	must(t, err)
	r.run(t, "topic://secret")
	wantJobsOnceEach(t, r, "secret", sent)
	for _, c := range []*client{root, late} {
		if c.logOut(); c.Pending() > 0 {
			t.Error("a wildcard consumer got the parked message")
		}
	}
}
