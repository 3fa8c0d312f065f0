//go:build interop && linux

package cluster

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

var (
	rounds   = flag.Int("rounds", 0, "inject every fault this many times, in random order, instead of the short list once")
	only     = flag.String("faults", "", "with -rounds, inject only the faults whose names match this expression")
	nodes    = flag.Int("nodes", 3, "the size of the cluster under faults")
	seedFlag = flag.Uint64("seed", 1, "the seed for the order of the faults and the timing of flaps")
)

// workload is clients that use everything that a cluster has to keep.
type workload struct {
	*clients
	cluster *cluster
	random  *rand.Rand
}

// sendPause keeps the load within what a busy machine can carry beside the faults.
const sendPause = 5 * time.Millisecond

const scheduleDelay = time.Second

func startWorkload(t *testing.T, c *cluster) *workload {
	w := &workload{clients: newClients(t, c.url()), cluster: c, random: rand.New(rand.NewPCG(*seedFlag, 0))}
	for name, p := range map[string]*place{
		"kept": {}, "kept.too": {}, "moved": {unordered: true}, "delayed": {unordered: true},
		"for.java": {consumed: true}, "for.go": {consumed: true}, "news": {consumed: true},
	} {
		w.keep(name, p)
	}
	w.tellJava("prepare xa kept kept.too")
	w.tellJava("consume for.java")
	w.goConsumes(w.newGoClient(""), keelmq.Queue("for.go"))
	w.goConsumes(w.newGoClient("?jms.clientID=reader"), keelmq.Topic("news"), keelmq.Durable("all"))
	w.await(func() string { return unless(w.events["prepared"] == 1, "the XA branch is not prepared") })

	w.javaSends("java", sendPause, "kept")
	w.javaSends("java-live", sendPause, "for.go")
	w.javaSends("java-tx", sendPause, "kept", "kept.too", "for.java", "kept")
	w.goSends("go", sendPause, "kept")
	w.goSends("go-live", sendPause, "for.java")
	w.goSends("go-tx", sendPause, "kept", "kept.too", "for.go", "kept")
	w.startMQTT()
	w.startMoves()
	w.startSpecialSends()
	w.startAMQP()
	w.awaitService()
	return w
}

// startMoves has each client take messages from one queue and send them to another in
// a transaction. Half of such a transaction shows as a loss or as a duplicate.
func (w *workload) startMoves() {
	client := w.newGoClient("")
	for _, mover := range []string{"java", "go"} {
		w.expect("via-"+mover, "moved")
		w.goLoop("via-"+mover, 4*sendPause, func(part func(int) *keelmq.Message) error {
			return client.Send(w.ctx, keelmq.Queue("via."+mover), part(0))
		})
	}
	w.tellJava("move via.java moved")
	w.running.Go(func() {
		if err := client.ConsumeTx(w.ctx, keelmq.Queue("via.go"), func(ctx context.Context, tx *keelmq.Tx, m *keelmq.Message) error {
			return tx.Send(ctx, keelmq.Queue("moved"), keelmq.Text(m.Text()))
		}, keelmq.Ordered(), keelmq.Retry(0, time.Millisecond, time.Second)); err != nil && w.ctx.Err() == nil {
			w.t.Errorf("move: %v", err)
		}
	})
}

func (w *workload) startSpecialSends() {
	client := w.newGoClient("")
	w.expect("publisher", "news")
	w.goLoop("publisher", 4*sendPause, func(part func(int) *keelmq.Message) error { return client.Send(w.ctx, keelmq.Topic("news"), part(0)) })
	w.expect("scheduler", "delayed")
	w.goLoop("scheduler", 4*sendPause, func(part func(int) *keelmq.Message) error {
		m := part(0)
		m.Delay = scheduleDelay
		return client.Send(w.ctx, keelmq.Queue("delayed"), m)
	})
	// Each is sent again as a new message some time later, and only its key can tell.
	var recent []*keelmq.Message
	w.expect("repeater", "kept")
	w.goLoop("repeater", 4*sendPause, func(part func(int) *keelmq.Message) error {
		if len(recent) > 10 {
			_ = client.Send(w.ctx, keelmq.Queue("kept"), recent[0]) // it must make no difference either way
			recent = recent[1:]
		}
		m := part(0)
		m.DedupKey = strings.TrimSuffix(m.Text(), padding)
		err := client.Send(w.ctx, keelmq.Queue("kept"), m)
		if err == nil {
			recent = append(recent, m)
		}
		return err
	})
}

// finish stops the producers, and waits until all that they sent has come to rest.
func (w *workload) finish() {
	w.stopProducers()
	w.locked(func() { w.routes["xa"] = []string{"kept", "kept.too"} })
	w.tellJava("commit xa")
	w.await(func() string { return unless(len(w.outcomes["xa"]) == 1, "the XA branch is not committed") })
	client := w.newGoClient("")
	for _, to := range []string{"for.java", "for.go", "topic://news", "via.java", "via.go", "delayed"} {
		destination, err := keelmq.ParseDestination(to)
		must(w.t, err)
		m := keelmq.Text(endMark)
		if to == "delayed" {
			m.Delay = 2 * scheduleDelay
		}
		must(w.t, client.Send(w.ctx, destination, m))
	}
	w.await(func() string { return unless(len(w.ends) == 3, "only %v have been consumed to the end", w.ends) })
	w.finishAMQP()
	w.browse(client, "moved", 2)
	w.browse(client, "delayed", 1)
	w.finishMQTT()
}

// judge checks the history against what the leader holds.
func (c *clients) judge() (found findings) {
	client := c.newGoClient("")
	for name, p := range c.places {
		if !p.consumed {
			p.seen = c.browse(client, name, 0)
		}
	}
	c.locked(func() { found = c.check() })
	return found
}

func (c *clients) summary() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	sends, flagged := map[outcome]int{}, 0
	for _, outcomes := range c.outcomes {
		for _, o := range outcomes {
			sends[o]++
		}
	}
	for _, p := range c.places {
		for _, s := range p.seen {
			if s.redelivered {
				flagged++
			}
		}
	}
	return fmt.Sprintf("sends and transactions: %v; deliveries flagged as repeats: %d", sends, flagged)
}

func TestFaultsLoseNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, tool("keelmq"), *nodes)
	w := startWorkload(t, c)
	plan := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !f.short })
	if *rounds > 0 {
		chosen, err := regexp.Compile(*only)
		must(t, err)
		plan = slices.DeleteFunc(slices.Repeat(faults, *rounds), func(f fault) bool { return !chosen.MatchString(f.name) })
		w.random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	}
	for _, f := range plan {
		began := time.Now()
		t.Log(began.Format("15:04:05.000"), f.name)
		f.inject(w, c.awaitHealth())
		c.awaitHealth()
		w.awaitService()
	}
	w.finish()
	// Each node has to lead once, since only the leader's copy can be seen.
	for _, n := range c.nodes {
		n.lead()
		if found := w.judge(); len(found) > 0 {
			t.Errorf("on node %s:\n%s", n.name, found)
		}
		w.judgeRetained()
	}
	t.Logf("%d faults; %s", len(plan), w.summary())
}

// The broker is built with a flaw: it confirms a send as soon as it has read it.
func TestCheckerCatchesAnEarlyConfirmation(t *testing.T) {
	t.Parallel()
	const before = "func (p *Producer) Accept(plan *route.Plan, tx *txn.Tx, done func(error)) {\n"
	original, err := filepath.Abs("../../internal/broker/producer.go")
	must(t, err)
	source, err := os.ReadFile(original)
	must(t, err)
	if !strings.Contains(string(source), before) {
		t.Fatalf("%s no longer has %q: plant the flaw elsewhere", original, before)
	}
	dir := t.TempDir()
	flawed, overlay, program := filepath.Join(dir, "producer.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "keelmq")
	must(t, os.WriteFile(flawed, []byte(strings.Replace(string(source), before, before+"done(nil)\ndone = func(error) {}\n", 1)), 0o600))
	replacement, err := json.Marshal(map[string]map[string]string{"Replace": {original: flawed}})
	must(t, err)
	must(t, os.WriteFile(overlay, replacement, 0o600))
	must(t, buildBroker(program, "-overlay", overlay))

	c := startCluster(t, program, 3)
	w := &workload{clients: newClients(t, c.url()), cluster: c}
	w.keep("kept", &place{})
	w.goSends("go", sendPause, "kept")
	w.awaitService()
	leader := c.awaitHealth()
	leader.cutFrom(leader.others()...)
	w.awaitLeaderAmong(leader.others())
	w.awaitService()
	c.mendNetwork()
	c.awaitHealth()
	w.stopProducers()
	if found := w.judge(); len(found[lost]) == 0 {
		t.Errorf("the checker found no loss: %s", found)
	} else {
		t.Logf("as it should, the checker found: %s", found)
	}
}
