package watchdog

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLastReportIsKeptForTheNextStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "stall.txt")
		if summary, err := LastReport(file); summary != "" || err != nil {
			t.Fatalf("LastReport before any stall = %q, %v", summary, err)
		}
		r := newRig(t, func(_ *rig, c *Config) { c.ReportFile = file })
		r.Add("store").Path("apply").Enter()
		r.expect(t, 11*time.Second, "stall:store")
		go r.Add("journal").Path("two\nlines").Do(func() { stuckHere(t) })
		synctest.Wait()
		r.expect(t, 11*time.Second, "stall:journal")

		const want = `2000-01-01T00:00:22Z watchdog: component "journal" is stuck: path "two\nlines" has made no progress for 10s`
		if summary, err := LastReport(file); summary != want || err != nil {
			t.Errorf("LastReport = %q, %v; want %q", summary, err, want)
		}
		report, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		wantStuckFirst(t, string(report), 1, 3)
	})
}

func TestAnUnwritableReportIsLoggedAndTheHaltGoesAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(_ *rig, c *Config) {
			c.Policy, c.ReportFile = Halt, filepath.Join(t.TempDir(), "missing", "stall.txt")
		})
		r.Add("journal").Path("sync").Enter()
		r.expect(t, 11*time.Second, "stall:journal", "halt:journal")
		wantContains(t, r.log.take(), "cannot write the stall report", "stall.txt")
	})
}

func TestADamagedReportIsAnErrorThatNamesTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "stall.txt")
	for _, content := range []string{"", "\x00\x00\x00", "some other file\n"} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		summary, err := LastReport(file)
		if err == nil {
			t.Fatalf("LastReport of %q = %q, want an error", content, summary)
		}
		wantContains(t, err.Error(), file, "not a stall report")
	}
}
