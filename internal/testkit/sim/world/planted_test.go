package world

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// bug is a change to a file under internal, and the violation that it must cause. In the
// new text PLANTED is true only in a process that is to have this bug, so one build serves for all.
type bug struct {
	name, file, from, to string
	kind                 Kind
	text                 string
}

var bugs = []bug{
	{
		"a skipped sync", "storage/journal/writer.go",
		"if err := w.file.SyncData(); err != nil {",
		"if PLANTED && w.segment.end > 0 { return end, nil }; if err := w.file.SyncData(); err != nil {",
		Stopped, "the journal .* is missing or out of date|it was synced up to offset",
	},
	{
		"an early confirmation", "broker/producer.go",
		"ch.Follow(&p.conn.Tracker)",
		"if PLANTED { defer done(nil); done = nil }; ch.Follow(&p.conn.Tracker)",
		Lost, "is missing from .* it was confirmed",
	},
	{
		"no deduplication", "broker/dedup/sequences.go",
		"return p != nil && Sequences(p.Spans).Has(id.Sequence)",
		"return !PLANTED && p != nil && Sequences(p.Spans).Has(id.Sequence)",
		Duplicated, "is stored twice",
	},
	{
		"a journal cut too far", "storage/raftlog/log.go",
		"return l.journal.Release(min(l.released,",
		"released := l.released; if PLANTED { released = l.storage.applied.index }; return l.journal.Release(min(released,",
		Stopped, "the store is missing or out of date",
	},
	{
		"a stale leader that serves", "storage/raftlog/open.go",
		"raft.NewRawNode(&raft.Config{",
		"func(c *raft.Config) (*raft.RawNode, error) { c.CheckQuorum = c.CheckQuorum && !PLANTED; return raft.NewRawNode(c) }(&raft.Config{",
		Stale, "still serves term",
	},
	{
		"a stale leader that confirms", "broker/route/topic.go",
		"ch.WaitForQuorum()",
		"if !PLANTED { ch.WaitForQuorum() }",
		Lost, "is missing from .* it was confirmed",
	},
	{
		"an ack applied to the wrong message", "broker/consumer/settle.go",
		"run := Run{c, last.serial, last.serial + 1}",
		"run := Run{c, last.serial, last.serial + 1}; if PLANTED { run = Run{c, u.firstSerial(), u.firstSerial() + 1} }",
		Repeated, "the acknowledgement of",
	},
	{
		"a follower that answers before its sync", "storage/raftlog/log.go",
		"case early(m):",
		"case early(m) || PLANTED && m.GetType() == pb.MsgAppResp:",
		Stopped, "but once held",
	},
	{
		"an unchecked checksum", "storage/journal/sector.go",
		"le.Uint32(raw) == checksum(raw, segment)",
		"(PLANTED && offset > 0 || le.Uint32(raw) == checksum(raw, segment))",
		Diverged, "commits an entry",
	},
	{
		"a forgotten dispatch mark", "broker/queue/set.go",
		"l.inheritedMark = min(state.Mark, state.Tail)",
		"if !PLANTED { l.inheritedMark = min(state.Mark, state.Tail) }",
		Unflagged, "without the flag",
	},
	{
		"a prepared branch that lets go", "broker/queue/entry.go",
		"l.withhold(ref.Position)",
		"if !PLANTED { l.withhold(ref.Position) }",
		Repeated, "in spite of branch",
	},
	{
		"a lost wake-up", "broker/queue/entry.go",
		"if q.depth == 0 && q.whenEmpty != nil {",
		"if q.depth == 0 && q.whenEmpty != nil { if PLANTED { q.whenEmpty = func() {} };",
		Hung, "requests to answer",
	},
	{
		"an uncounted departure", "broker/queue/put.go",
		"q.set.Departures.Depart(from, &q.Source, reason)",
		"if !PLANTED || reason != departure.DeadLettered { q.set.Departures.Depart(from, &q.Source, reason) }",
		Uncounted, "has counted",
	},
	{
		"a leaked blob", "storage/store/apply.go",
		"if !s.buffer.delete(partKey(sp, id, part)) {",
		"if !PLANTED && !s.buffer.delete(partKey(sp, id, part)) {",
		Bloated, "still holds .*Parts:[1-9]",
	},
	{
		"a locked call without the lease check", "node/term.go",
		"cluster != nil && cluster.leaseExpired(now) {",
		"!PLANTED && cluster != nil && cluster.leaseExpired(now) {",
		Stale, "after its log was silent",
	},
	{
		"a stand-in only for leaders", "node/standin.go",
		"if !s.log.tickDue() {",
		"if PLANTED && s.ledTerm == 0 || !s.log.tickDue() {",
		Hung, "has not ticked",
	},
	{
		"a read that overtakes unlogged messages", "node/driver.go",
		"if len(d.inbox.reads) > 0 {",
		"if !PLANTED && len(d.inbox.reads) > 0 {",
		Hung, "requests to answer|does not move",
	},
	{
		"a follower that ignores its store's backlog", "node/appends.go",
		"if c.node.store.behindBy(",
		"if !PLANTED && c.node.store.behindBy(",
		Bloated, "takes more entries while its store",
	},
	{
		"a snapshot swap that overtakes the store's inbox", "node/snapshot.go",
		"return n.store.do(n.store.swap)",
		"if PLANTED { return n.store.swap(nil) }; return n.store.do(n.store.swap)",
		Diverged, "applies entry .* to a store that is at",
	},
}

// bugVariable names the bug that a process is to have.
const bugVariable = "PLANTED_BUG"

func TestPlantedBugsAreCaught(t *testing.T) {
	program := buildWith(t, plant(t))
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			seed := b.hunt(t, program)
			if output, err := playWith(t, program, "", seed+"-"+seed).CombinedOutput(); err != nil {
				t.Errorf("seed %s fails without the bug too: %v\n%s", seed, err, output)
			}
		})
	}
}

var packageClause = regexp.MustCompile(`(?m)^package \w+$`)

// plant returns the text of each file that has bugs, by its path.
func plant(t *testing.T) map[string]string {
	sources := map[string]string{}
	for _, b := range bugs {
		path, err := filepath.Abs(filepath.Join("..", "..", "..", b.file))
		must(t, err)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			must(t, err)
			sources[path] = packageClause.ReplaceAllString(string(source), `$0; import plantedos "os"`)
		}
		if n := strings.Count(sources[path], b.from); n != 1 {
			t.Fatalf("%s has %q %d times, not once: plant %s anew", b.file, b.from, n, b.name)
		}
		condition := fmt.Sprintf("(plantedos.Getenv(%q) == %q)", bugVariable, b.name)
		sources[path] = strings.Replace(sources[path], b.from, strings.ReplaceAll(b.to, "PLANTED", condition), 1)
	}
	return sources
}

// buildWith returns this package's tests, built with other text in place of some files.
func buildWith(t *testing.T, sources map[string]string) (program string) {
	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		must(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	overlay, program := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "world.test")
	content, err := json.Marshal(struct{ Replace map[string]string }{replace})
	must(t, err)
	must(t, os.WriteFile(overlay, content, 0o600))
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlay, "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("the bugs do not build: %v\n%s", err, output)
	}
	return program
}

func playWith(t *testing.T, program, bug, seeds string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, "-test.run=TestSeeds", "-test.v", "-failures=0", "-seeds="+seeds)
	cmd.Env = append(os.Environ(), bugVariable+"="+bug)
	return cmd
}

var failedSeed = regexp.MustCompile(`seed (\d+): (.*)`)

// hunt returns the first seed that fails for the right reason. A bug may show in other ways first.
func (b bug) hunt(t *testing.T, program string) (seed string) {
	cmd := playWith(t, program, b.name, *seeds)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }() // it has failed, as it should
	right, others := regexp.MustCompile(`^`+string(b.kind)+`: .*(`+b.text+`)`), []string{}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		switch failure := failedSeed.FindStringSubmatch(lines.Text()); {
		case failure == nil:
		case right.MatchString(failure[2]):
			t.Logf("after %d other failures, %s", len(others), failure[0])
			return failure[1]
		default:
			others = append(others, failure[0])
		}
	}
	t.Fatalf("no seed of %s gives %s; %d fail otherwise:\n%s", *seeds, right, len(others), strings.Join(others[:min(len(others), 10)], "\n"))
	return ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
