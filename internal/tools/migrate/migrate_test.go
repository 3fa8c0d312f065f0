package migrate

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/server"
)

func startKeelMQ(t *testing.T, yaml string) string {
	t.Helper()
	dir := t.TempDir()
	cfg := server.Config{DataDir: filepath.Join(dir, "data"), OpenWire: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
	if yaml != "" {
		cfg.ConfigFile = filepath.Join(dir, "keelmq.yaml")
		must(t, os.WriteFile(cfg.ConfigFile, []byte(yaml), 0o600))
	}
	s, err := server.Start(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s.OpenWireAddr()
}

func twoBrokers(t *testing.T, targetYAML string) route {
	t.Parallel()
	return route{startKeelMQ(t, ""), startKeelMQ(t, targetYAML)}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one that mentions %q", err, text)
	}
}

func TestBetweenKeelMQs(t *testing.T) {
	t.Parallel()
	for name, promise := range promises {
		t.Run(name, func(t *testing.T) { promise(t, twoBrokers(t, "")) })
	}
}

func TestRefusedMessageStaysAndOtherQueuesMove(t *testing.T) {
	r := twoBrokers(t, "max-frame-size: 1MiB")
	c := connect(t, r.from)
	stuck := c.send(c.message("a", "1"), c.message("a", "2"), c.message("a", strings.Repeat("x", 1<<20-8<<10)), c.message("a", "4"))
	free := c.fill("b", 3)
	report, err := Run(t.Context(), r.config(t))
	wantError(t, err, "1 of 2 queues")
	if problem := report.Queues[0].Problem; !strings.Contains(problem, stuck[2].MessageID.String()) || !strings.Contains(problem, "max-frame-size") {
		t.Errorf("the problem is %q", problem)
	}
	wantSame(t, append(takeAll(t, r.to, "a"), takeAll(t, r.from, "a")...), stuck)
	wantSame(t, takeAll(t, r.to, "b"), free)
}

func TestMessagesThatAnotherConsumerHoldsAreReported(t *testing.T) {
	r := twoBrokers(t, "")
	c := connect(t, r.from)
	c.fill("q", 5)
	_, err := c.Subscribe(wiretest.Queue("q"), 2)
	must(t, err)
	for range 2 {
		_, err = c.Receive()
		must(t, err)
	}
	cfg := r.config(t)
	cfg.stuckAfter = 300 * time.Millisecond
	report, err := Run(t.Context(), cfg)
	wantError(t, err, "could not be emptied")
	if q := report.Queues[0]; q.Moved+q.Left != 5 || q.Left < 2 || !strings.Contains(q.Problem, "another consumer") {
		t.Errorf("the report is %+v", q)
	}
}

func TestBacklogOfAForwardingQueueIsNotForwardedAgain(t *testing.T) {
	r := twoBrokers(t, "policies: [{queue: orders, forward: {queue: audit}, keep-copy: true}]")
	sent := connect(t, r.from).fill("orders", 3)
	r.run(t)
	wantSame(t, takeAll(t, r.to, "audit"), nil)
	wantSame(t, takeAll(t, r.to, "orders"), sent)
	if got := takeAll(t, r.to, "audit"); len(got) != 1 {
		t.Errorf("an ordinary send was forwarded %d times", len(got))
	}
}

func TestOnlyAnAdministratorMayKeepTheSendersName(t *testing.T) {
	hash, err := bcrypt.GenerateFromPassword([]byte("s3cret"), bcrypt.MinCost)
	must(t, err)
	r := twoBrokers(t, strings.ReplaceAll(`
groups:
  - {name: admins, read: &all [queue://>, topic://>], write: *all, admin: *all}
  - {name: writers, write: *all}
users:
  - {name: root, password-hash: HASH, groups: admins}
  - {name: eve, password-hash: HASH, groups: writers}
`, "HASH", string(hash)))
	c := connect(t, r.from)
	m := c.message("q", "hello")
	m.UserID = "ann"
	c.send(m)

	_, err = Run(t.Context(), route{r.from, "root:wrong@" + r.to}.config(t))
	wantError(t, err, "refused")
	report, _ := Run(t.Context(), route{r.from, "eve:s3cret@" + r.to}.config(t))
	if q := report.Queues[0]; q.Moved != 0 || !strings.Contains(q.Problem, `"eve" may not`) {
		t.Errorf("the report is %+v", q)
	}
	route{r.from, "root:s3cret@" + r.to}.run(t)
	route{"root:s3cret@" + r.to, r.from}.run(t, "q")
	wantSame(t, takeAll(t, r.from, "q"), []*openwire.Message{m})
}

func TestBatchOfAnotherMigrationIsLeftAloneAndListed(t *testing.T) {
	r := twoBrokers(t, "")
	sent := connect(t, r.from).fill("q", 100)
	dieAt(t, r.config(t, "q"), 3)
	other := startKeelMQ(t, "")
	connect(t, other).fill("x", 1)
	connect(t, r.from).fill("y", 1)
	route{other, r.to}.run(t, "x")
	left := route{r.from, other}.run(t, "y").LeftBehind
	if !slices.ContainsFunc(left, func(l Leftover) bool { return strings.Contains(l.Note, "another keelmq migrate") }) {
		t.Errorf("left behind: %+v", left)
	}
	r.run(t, "q")
	wantSame(t, takeAll(t, r.to, "q"), sent)
}

func TestSecondRunBetweenTheSameBrokersIsRefused(t *testing.T) {
	r := twoBrokers(t, "")
	connect(t, r.from).fill("q", 1)
	follow(t, r.config(t, "q"))
	c := connect(t, r.to)
	_, err := c.Subscribe(wiretest.Queue("q"), 1)
	must(t, err)
	c.receive()
	cfg := r.config(t)
	cfg.Timeout = 2 * time.Second
	_, err = Run(t.Context(), cfg)
	wantError(t, err, "another keelmq migrate")
}

func TestWrongArgumentsAreNamed(t *testing.T) {
	r := twoBrokers(t, "")
	for want, cfg := range map[string]Config{
		"the same broker":        route{r.from, strings.Replace(r.from, "127.0.0.1", "localhost", 1)}.config(t),
		"only those are moved":   r.config(t, "temp-queue://replies"),
		"forwards only queues":   {From: "tcp://" + r.from, To: "tcp://" + r.to, Follow: true, Queues: []string{"topic://prices"}},
		"--scheduler-dir is not": {From: "tcp://" + r.from, To: "tcp://" + r.to, SchedulerDir: t.TempDir()},
		"the source's URL":       {From: "http://" + r.from, To: "tcp://" + r.to},
		"the target's URL":       {From: "tcp://" + r.from},
	} {
		_, err := Run(t.Context(), cfg)
		wantError(t, err, want)
	}
}
