package watchdog

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const (
	childScenario   = "WATCHDOG_TEST_SCENARIO"
	childReportFile = "WATCHDOG_TEST_REPORT_FILE"
	pausedTimeout   = 2 * time.Second
)

func TestMain(m *testing.M) {
	if scenario := os.Getenv(childScenario); scenario != "" {
		runChild(scenario)
	}
	os.Exit(m.Run())
}

// runChild is a program that gets stuck, with the default logger, dump and halt. It never returns.
func runChild(scenario string) {
	cfg := Config{Policy: Halt, Timeout: 50 * time.Millisecond, ReportFile: os.Getenv(childReportFile)}
	switch scenario {
	case "halt":
		cfg.ActionTimeout = time.Minute // the test reads all the output, however slow the machine
	case "shutdown overruns":
		cfg.Policy, cfg.Shutdown = Shutdown, func(Stall) { select {} }
	case "paused":
		cfg.Timeout, cfg.CheckPeriod = pausedTimeout, 20*time.Millisecond
	case "stderr blocked":
		// More than a pipe holds. The write keeps the file's lock for as long as it is blocked.
		go func() {
			_, _ = os.Stderr.Write(make([]byte, 16<<20))
			os.Exit(3)
		}()
		awaitLine()
	}
	w, err := New(cfg)
	if err != nil {
		panic(err)
	}
	w.Start()
	p := w.Add("journal").Path("sync")
	if scenario == "paused" {
		p.Do(func() {
			time.Sleep(3 * cfg.CheckPeriod) // let the checker see the path busy
			fmt.Println("busy")
			awaitLine()
			time.Sleep(3 * cfg.CheckPeriod) // and see it unchanged after the pause
		})
		w.Stop()
		if w.Err() == nil {
			os.Exit(0)
		}
	}
	p.Do(syncForEver)
}

func awaitLine() { _, _ = bufio.NewReader(os.Stdin).ReadString('\n') }

func syncForEver() { time.Sleep(time.Hour) }

func child(t *testing.T, scenario, reportFile string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), childScenario+"="+scenario, childReportFile+"="+reportFile)
	return cmd
}

func wantStatus(t *testing.T, cmd *exec.Cmd, err error, want int) {
	t.Helper()
	if got := cmd.ProcessState.ExitCode(); got != want {
		t.Fatalf("exit status %d (%v), want %d", got, err, want)
	}
}

func TestHaltExitsWithStatus70(t *testing.T) {
	t.Parallel()
	cmd := child(t, "halt", "")
	out, err := cmd.CombinedOutput()
	wantStatus(t, cmd, err, 70)
	wantContains(t, string(out), "component=journal path=sync stuck=50ms")
	_, stacks, _ := strings.Cut(string(out), "\n\n")
	first, _, _ := strings.Cut(stacks, "\n\n")
	wantContains(t, first, "syncForEver")
}

func TestAnOverrunShutdownExitsWithStatus70(t *testing.T) {
	t.Parallel()
	cmd := child(t, "shutdown overruns", "")
	wantStatus(t, cmd, cmd.Run(), 70)
}

func TestItExitsThoughStandardErrorIsBlocked(t *testing.T) {
	t.Parallel()
	cmd := child(t, "stderr blocked", "")
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	// One byte shows that the endless write has begun. Nothing more is read.
	if _, err := stderr.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(stdin)
	wantStatus(t, cmd, cmd.Wait(), 70)
}
