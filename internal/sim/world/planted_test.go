package world

import (
	"bufio"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var planted = flag.Bool("planted", false, "build the product with each planted bug, and require the fixed seeds to find it")

// bug is a change to a file under internal, and the violation that it must cause.
type bug struct {
	name, file, from, to string
	kind                 Kind
	text                 string
}

var bugs = []bug{
	{
		"a skipped sync", "journal/writer.go",
		"if err := w.file.SyncData(); err != nil {",
		"if w.segment.end > 0 { return end, nil }; if err := w.file.SyncData(); err != nil {",
		Stopped, "the journal .* is missing or out of date",
	},
	{
		"an early confirmation", "core/producer.go",
		"c.endGroup(p.conn, s.done)",
		"c.endGroup(p.conn, nil); s.done(nil)",
		Lost, "is missing from .* it was confirmed",
	},
	{
		"no deduplication", "core/ledger.go",
		"return e != nil && spans(e.Spans).has(id.Sequence)",
		"return e != nil && false",
		Duplicated, "is stored twice",
	},
	{
		"a journal cut too far", "raftlog/log.go",
		"l.journal.Release(min(l.released,",
		"l.journal.Release(min(l.storage.applied.index,",
		Stopped, "the store is missing or out of date",
	},
	{
		"a stale leader that serves", "raftlog/open.go",
		"raft.NewRawNode(&raft.Config{",
		"func(c *raft.Config) (*raft.RawNode, error) { c.CheckQuorum = false; return raft.NewRawNode(c) }(&raft.Config{",
		Stale, "still serves term",
	},
	{
		"a stale leader that confirms", "core/topic.go",
		"c.group.fenced = true",
		"c.group.fenced = false",
		Lost, "is missing from .* it was confirmed",
	},
	{
		"an ack applied to the wrong message", "core/ack.go",
		"return u.list[last : last+1], nil",
		"return u.list[:1], nil",
		Repeated, "the acknowledgement of",
	},
	{
		"a follower that answers before its sync", "raftlog/log.go",
		"case early(m):",
		"case early(m) || m.GetType() == pb.MsgAppResp:",
		Stopped, "but once held",
	},
	{
		"an unchecked checksum", "journal/sector.go",
		"le.Uint32(raw) == checksum(raw, segment)",
		"(offset > 0 || le.Uint32(raw) == checksum(raw, segment))",
		Diverged, "commits an entry",
	},
	{
		"a forgotten dispatch mark", "core/recover.go",
		"l.flagged = min(s.Mark, s.Tail)",
		"l.flagged = 0",
		Unflagged, "without the flag",
	},
	{
		"a prepared branch that lets go", "core/recover.go",
		"l.withhold(e.Position)",
		"",
		Repeated, "in spite of branch",
	},
	{
		"a lost wake-up", "core/queue.go",
		"if q.depth == 0 && q.whenEmpty != nil {",
		"if q.depth == 0 && q.whenEmpty != nil { q.whenEmpty = func() {};",
		Hung, "requests to answer",
	},
	{
		"a leaked blob", "store/apply.go",
		"s.held.delete(partKey(sp, id, part))",
		"_ = part",
		Bloated, "still holds .*Parts:[1-9]",
	},
}

// TestPlantedBugs always checks that each bug still fits the code.
func TestPlantedBugs(t *testing.T) {
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", "..", b.file))
			must(t, err)
			source, err := os.ReadFile(path)
			must(t, err)
			if n := strings.Count(string(source), b.from); n != 1 {
				t.Fatalf("%s has %q %d times, not once: plant the bug anew, and run this test with -planted", b.file, b.from, n)
			}
			if *planted {
				b.hunt(t, buildWith(t, path, strings.Replace(string(source), b.from, b.to, 1)))
			}
		})
	}
}

// buildWith returns this package's tests, built with other text in place of one file.
func buildWith(t *testing.T, path, source string) (program string) {
	dir := t.TempDir()
	patched, overlay, program := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "world.test")
	replacement, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: patched}})
	must(t, err)
	must(t, os.WriteFile(patched, []byte(source), 0o600))
	must(t, os.WriteFile(overlay, replacement, 0o600))
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("the bug does not build: %v\n%s", err, output)
	}
	return program
}

var failedSeed = regexp.MustCompile(`seed \d+: .*`)

// hunt runs seeds until one fails for the right reason. A bug may show in other ways first.
func (b bug) hunt(t *testing.T, program string) {
	cmd := exec.CommandContext(t.Context(), program, "-test.run=TestSeeds", "-test.v", "-failures=0", "-seeds="+*seeds)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it, or it has failed as it should
	right, others := regexp.MustCompile(`^seed \d+: `+string(b.kind)+`: .*(`+b.text+`)`), []string{}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if failure := failedSeed.FindString(lines.Text()); right.MatchString(failure) {
			t.Logf("after %d other failures, %s", len(others), failure)
			return
		} else if failure != "" {
			others = append(others, failure)
		}
	}
	t.Errorf("no seed of %s gives %s; %d fail otherwise:\n%s", *seeds, right, len(others), strings.Join(others[:min(len(others), 10)], "\n"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
