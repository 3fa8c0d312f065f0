package watchdog

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// maxOverdueCalls limits the goroutines that can be stuck in a blocked logger or action.
const maxOverdueCalls = 1024

// A responder reports what the checker finds and carries out the policy. Whatever it calls may be
// the very thing that is stuck, so every call gets a goroutine and a deadline.
type responder struct {
	cfg                Config
	log, dump, file    step
	dumpMu, fileMu     sync.Mutex // keep the output of overlapping reports apart
	onStall, onRecover []action
}

// A step is one thing that a responder calls.
type step struct {
	name       string
	maxOverdue int64
	overdue    atomic.Int64 // calls that passed their deadline and have not returned
}

type action struct {
	step *step
	call func(Stall)
}

func newResponder(cfg Config) *responder {
	return &responder{
		cfg: cfg,
		log: step{name: "Logger", maxOverdue: maxOverdueCalls},
		// A blocked call of either step keeps a whole dump in memory, so allow only one.
		dump:      step{name: "Dump", maxOverdue: 1},
		file:      step{name: "ReportFile", maxOverdue: 1},
		onStall:   newActions("OnStall", cfg.OnStall),
		onRecover: newActions("OnRecover", cfg.OnRecover),
	}
}

func newActions(field string, calls []func(Stall)) []action {
	actions := make([]action, len(calls))
	for i, call := range calls {
		actions[i] = action{&step{name: fmt.Sprintf("%s[%d]", field, i), maxOverdue: maxOverdueCalls}, call}
	}
	return actions
}

// reportStalls reports the stalls that one check found. They share one dump.
func (r *responder) reportStalls(stalls []Stall) {
	r.run(&r.log, func() {
		for _, s := range stalls {
			r.cfg.Logger.Error("watchdog: stalled", "component", s.Component, "path", s.PathName,
				"stuck", s.Duration, "policy", string(r.cfg.Policy))
		}
	})
	r.writeEvidence(stalls)
	r.runActions(r.onStall, stalls)
}

func (r *responder) reportRecoveries(stalls []Stall) {
	r.run(&r.log, func() {
		for _, s := range stalls {
			r.cfg.Logger.Info("watchdog: recovered", "component", s.Component, "path", s.PathName, "stuck", s.Duration)
		}
	})
	r.runActions(r.onRecover, stalls)
}

// writeEvidence writes the dump and the report file side by side, since either may be blocked.
func (r *responder) writeEvidence(stalls []Stall) {
	report := appendSummary(nil, time.Now(), stalls)
	var writers sync.WaitGroup
	write := func(s *step, mu *sync.Mutex, output func() error) {
		writers.Go(func() {
			r.run(s, func() {
				mu.Lock()
				defer mu.Unlock()
				if err := output(); err != nil {
					r.cfg.Logger.Error("watchdog: cannot write the stall report", "to", s.name, "error", err)
				}
			})
		})
	}
	if !r.cfg.NoDump {
		report = appendGoroutines(report, stalls)
		write(&r.dump, &r.dumpMu, func() error {
			_, err := r.cfg.Dump.Write(report)
			return err
		})
	}
	if r.cfg.ReportFile != "" {
		write(&r.file, &r.fileMu, func() error { return writeReport(r.cfg.ReportFile, report) })
	}
	writers.Wait()
}

func (r *responder) runActions(actions []action, stalls []Stall) {
	var paths sync.WaitGroup
	for _, s := range stalls {
		paths.Go(func() {
			for _, a := range actions {
				r.run(a.step, func() { a.call(s) })
			}
		})
	}
	paths.Wait()
}

// stopProgram carries out the Shutdown or Halt policy.
func (r *responder) stopProgram(s Stall) {
	if r.cfg.Policy == Shutdown {
		stopped := make(chan bool, 1)
		go r.guard("Shutdown", func() { r.cfg.Shutdown(s) }, func(returned bool) { stopped <- returned })
		select {
		case returned := <-stopped:
			if returned {
				return
			}
		case <-time.After(r.cfg.ShutdownTimeout):
		}
		r.run(&r.log, func() {
			r.cfg.Logger.Error("watchdog: shutdown did not finish; halting", "limit", r.cfg.ShutdownTimeout)
		})
	}
	r.guard("Halt", func() { r.cfg.Halt(s) }, func(bool) {})
}

// run calls f on a goroutine of its own, and returns when f ends or ActionTimeout has passed.
func (r *responder) run(s *step, f func()) {
	if s.overdue.Load() >= s.maxOverdue {
		return
	}
	done := make(chan struct{})
	var settled atomic.Bool // set by whichever comes first, the call's end or its deadline
	go r.guard(s.name, f, func(bool) {
		if settled.Swap(true) {
			s.overdue.Add(-1)
		}
		close(done)
	})
	select {
	case <-done:
	case <-time.After(r.cfg.ActionTimeout):
		if !settled.Swap(true) {
			s.overdue.Add(1)
		}
	}
}

// guard calls f, logs a panic in it, and then tells ended whether f returned normally.
func (r *responder) guard(name string, f func(), ended func(returned bool)) {
	returned := false
	defer func() {
		_ = recover() // the logger may be what panics
		ended(returned)
	}()
	defer func() {
		if v := recover(); v != nil {
			r.cfg.Logger.Error("watchdog: action panicked", "action", name, "panic", v, "stack", string(debug.Stack()))
		}
	}()
	f()
	returned = true
}
