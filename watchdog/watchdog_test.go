package watchdog

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A rig is a running watchdog, with a timeout of 10 s, that records what it does.
type rig struct {
	*Watchdog
	log, dump, events output
}

func newRig(t *testing.T, adjust func(*rig, *Config)) *rig {
	t.Helper()
	r := &rig{}
	cfg := Config{
		Timeout:   10 * time.Second,
		Logger:    slog.New(slog.NewTextHandler(&r.log, nil)),
		Dump:      &r.dump,
		OnStall:   []func(Stall){r.record("stall")},
		OnRecover: []func(Stall){r.record("recover")},
		Shutdown:  r.record("shutdown"),
		Halt:      r.record("halt"),
	}
	if adjust != nil {
		adjust(r, &cfg)
	}
	var err error
	if r.Watchdog, err = New(cfg); err != nil {
		t.Fatal(err)
	}
	r.Start()
	t.Cleanup(r.Stop)
	return r
}

func (r *rig) record(event string) func(Stall) {
	return func(s Stall) { _, _ = r.events.Write([]byte(event + ":" + s.Component + " ")) }
}

// expect lets d pass and checks the events since the last call.
func (r *rig) expect(t *testing.T, d time.Duration, want ...string) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := strings.Fields(r.events.take()); !slices.Equal(got, want) {
		t.Fatalf("events = %q, want %q", got, want)
	}
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(b)
}

func (o *output) take() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.buf.Reset()
	return o.buf.String()
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

func TestLogPolicyReportsRecoversAndIsArmedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		p := r.Add("journal").Path("sync")
		for range 3 {
			p.Enter()
			r.expect(t, 10*time.Second)
			r.expect(t, time.Second, "stall:journal")
			wantContains(t, r.log.take(), "level=ERROR", "component=journal path=sync stuck=10s")
			r.expect(t, 50*time.Second)
			var s Stall
			if !errors.As(r.Err(), &s) || s.Path != p || s.Duration != time.Minute {
				t.Fatalf("Err() = %v, want a stall of 1m on the path", r.Err())
			}
			p.Leave()
			r.expect(t, time.Second, "recover:journal")
			wantContains(t, r.log.take(), "recovered", "component=journal path=sync stuck=1m0s")
			if err := r.Err(); err != nil {
				t.Fatalf("Err() = %v after the recovery", err)
			}
		}
	})
}

func TestOnlyLackOfProgressTrips(t *testing.T) {
	for name, step := range map[string]func(*Path){
		"idle":                         func(p *Path) { p.Leave() },
		"progress while idle":          func(p *Path) { p.Leave(); p.Progress() },
		"saturation":                   func(p *Path) { p.Leave(); p.Enter() },
		"huge rollback, long recovery": func(p *Path) { p.Progress() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, nil)
				p := r.Add("broker").Path("call")
				p.Enter()
				for range 400 { // an hour, in steps just short of the timeout
					step(p)
					r.expect(t, 9900*time.Millisecond)
				}
				p.Enter()
				r.expect(t, 12*time.Second, "stall:broker")
			})
		})
	}
}

func TestAnIdlePathNeverTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		c := r.Add("broker")
		c.Path("unused")
		c.Path("progressed").Progress()
		c.Path("done").Do(func() {})
		func() {
			defer func() { _ = recover() }()
			c.Path("panicked").Do(func() { panic("boom") })
		}()
		r.expect(t, time.Hour)
	})
}

func TestEnteringAgainIsNotProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		p := r.Add("dispatch").Path("deliverable")
		for range 10 {
			p.Enter()
			r.expect(t, time.Second)
		}
		p.Enter()
		r.expect(t, time.Second, "stall:dispatch")
	})
}

// The test makes the checks itself, so that the clock can jump or stand still between them.
func TestAClockChangeNeitherTripsNorHidesAStall(t *testing.T) {
	for _, jump := range []time.Duration{24 * time.Hour, 0} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, nil)
			r.Stop()
			r.Add("broker").Path("call").Enter()
			manual := &run{}
			for range 10 {
				r.check(manual)
				r.expect(t, jump)
			}
			r.check(manual)
			r.expect(t, 0, "stall:broker")
		})
	}
}

func TestCheckPeriodCanBeSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(_ *rig, c *Config) { c.CheckPeriod = 5 * time.Second })
		r.Add("broker").Path("call").Enter()
		r.expect(t, 14*time.Second)
		r.expect(t, time.Second, "stall:broker")
	})
}

func TestComponentsComeAndGoWhileItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		gone, kept := r.Add("gone"), r.Add("kept")
		gone.Path("p").Enter()
		kept.Path("p").Enter()
		r.expect(t, 5*time.Second)
		gone.Remove()
		gone.Remove()
		gone.Path("late").Enter()
		r.expect(t, time.Minute, "stall:kept")
		kept.Remove()
		r.expect(t, time.Minute)
		if err := r.Err(); err != nil {
			t.Fatalf("Err() = %v for a removed component", err)
		}
	})
}

func TestStopsAndStartsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		r.Add("broker").Path("call").Enter()
		r.expect(t, 9*time.Second)
		r.Stop()
		r.Stop()
		r.expect(t, time.Hour)
		r.Start()
		r.Start() // a second checker would halve the timeout
		r.expect(t, 10*time.Second)
		r.expect(t, time.Second, "stall:broker")
	})
}

func TestEveryMethodIsSafeFromAnyGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(_ *rig, c *Config) { c.NoDump = true })
		shared := r.Add("shared").Path("p")
		var users sync.WaitGroup
		for i := range 8 {
			users.Go(func() {
				for range 20 {
					c := r.Add("user")
					shared.Enter()
					c.Path("p").Do(func() { time.Sleep(time.Duration(i) * 3 * time.Second) })
					shared.Progress()
					shared.Leave()
					_ = r.Err()
					c.Remove()
					r.Stop()
					r.Start()
				}
			})
		}
		users.Wait()
		r.events.take()
		shared.Enter()
		r.expect(t, time.Minute, "stall:shared")
	})
}

func TestAStallIdentifiesItsPathAndPieceOfWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalls := make(chan Stall, 1)
		r := newRig(t, func(_ *rig, c *Config) { c.OnStall = []func(Stall){func(s Stall) { stalls <- s }} })
		c := r.Add("consumer")
		c.Path("worker")
		stuck := c.Path("worker")
		stuck.Enter()
		s := <-stalls
		if s.Path != stuck || s.PathName != "worker" || !s.Ongoing() {
			t.Fatalf("stall = %+v, ongoing %v; want the second worker, ongoing", s, s.Ongoing())
		}
		stuck.Leave()
		stuck.Enter()
		if s.Ongoing() {
			t.Fatal("the stall is ongoing though the worker took up new work")
		}
	})
}

func TestTurnedOffItIsANoOp(t *testing.T) {
	w, err := New(Config{Policy: "OFF"})
	if w != nil || err != nil {
		t.Fatalf("New = %v, %v; want nil, nil", w, err)
	}
	w.Start()
	c := w.Add("broker")
	p := c.Path("call")
	p.Enter()
	p.Progress()
	p.Leave()
	ran := false
	p.Do(func() { ran = true })
	c.Remove()
	w.Stop()
	if !ran || w.Err() != nil {
		t.Fatalf("Do ran its function: %v; Err() = %v", ran, w.Err())
	}
}

func TestPolicyNamesAreReadInAnyCase(t *testing.T) {
	for name, want := range map[string]Policy{"LOG": Log, "ShutDown": Shutdown, "Halt": Halt, "off": Off} {
		if got, err := ParsePolicy(" " + name + "\r\n"); got != want || err != nil {
			t.Errorf("ParsePolicy(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestBadConfigIsRefusedByName(t *testing.T) {
	for want, cfg := range map[string]Config{
		`"kill": use log, shutdown, halt or off`: {Policy: "kill"},
		"timeout -1s is too short":               {Timeout: -time.Second},
		"timeout 30ns is too short":              {Timeout: 30},
		"check period 16s":                       {CheckPeriod: 16 * time.Second},
		"check period -1s":                       {CheckPeriod: -time.Second},
		"action timeout":                         {ActionTimeout: -1},
		"shutdown timeout":                       {ShutdownTimeout: -1},
		"needs a Shutdown function":              {Policy: Shutdown},
		"nil action":                             {OnStall: []func(Stall){nil}},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New: error %v, want one with %q", err, want)
		}
	}
}
