package watchdog

import (
	"log/slog"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type writerFunc func([]byte)

func (f writerFunc) Write(b []byte) (int, error) { f(b); return len(b), nil }

// faults returns the ways in which a call can fail to return.
func faults() map[string]func(*testing.T) {
	return map[string]func(*testing.T){
		"blocks": func(t *testing.T) { <-t.Context().Done() },
		"panics": func(*testing.T) { panic("boom") },
		"exits":  func(*testing.T) { runtime.Goexit() },
	}
}

func TestEveryPolicyLogsDumpsAndNotifiesBeforeItActs(t *testing.T) {
	for policy, want := range map[Policy][]string{
		"Log":      {"stall:journal"},
		"SHUTDOWN": {"stall:journal", "shutdown:journal"},
		"Halt":     {"stall:journal", "halt:journal"},
	} {
		t.Run(string(policy), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, func(r *rig, c *Config) {
					c.Policy = policy
					c.OnStall = append(c.OnStall, func(Stall) {
						wantContains(t, r.log.take(), "component=journal path=sync stuck=10s")
						wantContains(t, r.dump.take(), `"journal" is stuck`, "\ngoroutine ")
					})
				})
				r.Add("journal").Path("sync").Enter()
				r.expect(t, 11*time.Second, want...)
				r.expect(t, time.Hour)
				if r.Err() == nil {
					t.Error("Err() = nil during a stall")
				}
			})
		})
	}
}

func TestItHaltsOnceForTheComponentAddedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(_ *rig, c *Config) { c.Policy, c.OnStall = Halt, nil })
		r.Add("journal").Path("sync").Enter()
		r.Add("broker").Path("call").Enter()
		r.expect(t, 5*time.Second)
		r.Add("store").Path("apply").Enter()
		r.expect(t, time.Hour, "halt:journal")
		wantContains(t, r.log.take(), "component=journal", "component=broker")
	})
}

func TestActionsRunInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(r *rig, c *Config) {
			slow := func(s Stall) { time.Sleep(400 * time.Millisecond); r.record("first")(s) }
			c.OnStall = []func(Stall){slow, r.record("second"), r.record("third")}
		})
		r.Add("a").Path("p").Enter()
		r.expect(t, 12*time.Second, "first:a", "second:a", "third:a")
	})
}

func TestAFaultyActionStopsNeitherTheOthersNorTheChecker(t *testing.T) {
	for name, fault := range faults() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, func(r *rig, c *Config) {
					c.OnStall = []func(Stall){func(Stall) { fault(t) }, r.record("stall")}
					c.OnRecover = []func(Stall){func(Stall) { fault(t) }, r.record("recover")}
				})
				p := r.Add("a").Path("p")
				for range 3 {
					p.Enter()
					r.expect(t, 12*time.Second, "stall:a")
					p.Leave()
					r.expect(t, 2*time.Second, "recover:a")
				}
				if name == "panics" {
					wantContains(t, r.log.take(), "action=OnStall[0] panic=boom")
				}
			})
		})
	}
}

func TestASlowReportDelaysOnlyItsOwnRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(r *rig, c *Config) {
			c.ActionTimeout = time.Minute
			c.OnStall = []func(Stall){func(s Stall) {
				if s.Component == "slow" {
					<-t.Context().Done()
				}
			}, r.record("stall")}
		})
		slow := r.Add("slow").Path("p")
		slow.Enter()
		r.expect(t, 11*time.Second)
		slow.Leave()
		r.Add("other").Path("p").Enter()
		r.expect(t, 11*time.Second, "stall:other")
		r.expect(t, time.Minute, "stall:slow", "recover:slow")
	})
}

func TestBlockedCallsAreBoundedAndResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		release := make(chan struct{})
		r := newRig(t, func(_ *rig, c *Config) {
			c.NoDump = true
			c.OnStall = []func(Stall){func(Stall) { calls.Add(1); <-release }}
		})
		p := r.Add("a").Path("p")
		stall := func() { p.Do(func() { time.Sleep(15 * time.Second) }) }
		for range maxOverdueCalls + 10 {
			stall()
		}
		blocked := calls.Load()
		close(release)
		stall()
		if blocked != maxOverdueCalls || calls.Load() != blocked+1 {
			t.Fatalf("%d calls while blocked and %d after; want %d and 1", blocked, calls.Load()-blocked, maxOverdueCalls)
		}
	})
}

func TestItHaltsThoughLoggerDumpAndActionAllFail(t *testing.T) {
	for name, fault := range faults() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				file := filepath.Join(t.TempDir(), "stall.txt")
				r := newRig(t, func(_ *rig, c *Config) {
					c.Policy, c.Timeout, c.ReportFile = Halt, 2*time.Second, file
					c.Dump = writerFunc(func([]byte) { fault(t) })
					c.Logger = slog.New(slog.NewTextHandler(c.Dump, nil))
					c.OnStall = []func(Stall){func(Stall) { fault(t) }}
				})
				r.Add("journal").Path("sync").Enter()
				r.expect(t, 4*time.Second, "halt:journal")
				summary, err := LastReport(file)
				if err != nil || !strings.Contains(summary, "journal") {
					t.Errorf("LastReport = %q, %v; want the journal named", summary, err)
				}
			})
		})
	}
}

func TestAShutdownThatDoesNotFinishHalts(t *testing.T) {
	for name, fault := range faults() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, func(r *rig, c *Config) {
					c.Policy, c.ShutdownTimeout, c.OnStall = Shutdown, time.Minute, nil
					c.Shutdown = func(Stall) { r.Stop(); fault(t) }
				})
				r.Add("broker").Path("call").Enter()
				if name == "blocks" {
					r.expect(t, 70*time.Second)
				}
				r.expect(t, 11*time.Second, "halt:broker")
				wantContains(t, r.log.take(), "shutdown did not finish")
			})
		})
	}
}

func TestActionsAndShutdownMayStopTheWatchdog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(r *rig, c *Config) {
			c.Policy = Shutdown
			c.OnStall = []func(Stall){func(Stall) { r.Stop() }}
			c.Shutdown = func(s Stall) { r.Stop(); r.record("shutdown")(s) }
		})
		r.Add("broker").Path("call").Enter()
		r.expect(t, time.Hour, "shutdown:broker")
	})
}

func TestDumpAndLogCanBeTurnedOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(_ *rig, c *Config) { c.NoDump, c.Logger = true, slog.New(slog.DiscardHandler) })
		r.Add("consumer").Path("worker").Enter()
		r.expect(t, time.Minute, "stall:consumer")
		if dump := r.dump.take(); dump != "" {
			t.Errorf("dumped %q", dump)
		}
	})
}
