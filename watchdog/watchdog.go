package watchdog

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// A Watchdog checks the paths of its components. Make one with [New].
type Watchdog struct {
	cfg       Config
	responder *responder

	mu         sync.Mutex // guards the fields below, Component.paths and Path.watch
	components []*Component
	run        *run // the latest, which may have ended
}

// A run lasts from Start until Stop, or until a stall under the Shutdown or Halt policy.
type run struct {
	ended      bool           // guarded by Watchdog.mu
	end        chan struct{}  // closed when ended is set
	goroutines sync.WaitGroup // the checker and the reports that it started
}

// watch is what the checker remembers of a path.
type watch struct {
	state     uint64        // at the last check
	stuckFor  time.Duration // one period for each check in a row that found it busy and unchanged
	stall     *Stall        // set once a stall is reported, until its recovery is
	reporting bool          // holds back the path's next report, to keep them ordered and bounded
}

// New returns a watchdog that checks nothing until [Watchdog.Start]. For the policy [Off] it
// returns a nil *Watchdog, which is ready to use, and no error.
func New(cfg Config) (*Watchdog, error) {
	var err error
	if cfg.Policy, err = ParsePolicy(string(cmp.Or(cfg.Policy, Log))); err != nil {
		return nil, err
	}
	if cfg.Policy == Off {
		return nil, nil
	}
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	return &Watchdog{cfg: cfg, responder: newResponder(cfg)}, nil
}

// Start begins checking, and does nothing if the watchdog is already running. Earlier stalls are
// forgotten and every path gets a full timeout.
//
// Checking lasts until [Watchdog.Stop] or, under the policies [Shutdown] and [Halt], until the
// first stall.
func (w *Watchdog) Start() {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.run != nil && !w.run.ended {
		return
	}
	for p := range w.paths {
		p.watch = watch{reporting: p.watch.reporting}
	}
	r := &run{end: make(chan struct{})}
	w.run = r
	r.goroutines.Go(func() { w.checkUntilEnd(r) })
}

// Stop ends checking and waits for reports under way, each step of which is bounded by
// [Config.ActionTimeout]. It neither waits for nor calls off a shutdown or halt that a stall has
// set in motion, so [Config.Shutdown] and [Config.Halt] may call it.
func (w *Watchdog) Stop() {
	if w == nil {
		return
	}
	w.mu.Lock()
	r := w.run
	if r != nil {
		r.finish()
	}
	w.mu.Unlock()
	if r != nil {
		r.goroutines.Wait()
	}
}

// Err returns the longest reported [Stall] whose recovery has not been reported, or nil if there
// is none. It suits a health check.
func (w *Watchdog) Err() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	var longest *Stall
	for p := range w.paths {
		if s := p.watch.stall; s != nil && (longest == nil || s.Duration > longest.Duration) {
			longest = s
		}
	}
	if longest == nil {
		return nil
	}
	return *longest
}

func (r *run) finish() {
	if !r.ended {
		r.ended = true
		close(r.end)
	}
}

// paths yields every watched path, by component in the order added. The caller holds w.mu.
func (w *Watchdog) paths(yield func(*Path) bool) {
	for _, c := range w.components {
		for _, p := range c.paths {
			if !yield(p) {
				return
			}
		}
	}
}

func (w *Watchdog) checkUntilEnd(r *run) {
	// A ticker would fire twice in quick succession after a pause, and each check has to stand
	// for a whole period.
	timer := time.NewTimer(w.cfg.CheckPeriod)
	defer timer.Stop()
	for {
		select {
		case <-r.end:
			return
		case <-timer.C:
			w.check(r)
			timer.Reset(w.cfg.CheckPeriod)
		}
	}
}

// check looks at every path once. It runs none of the owner's code and does no I/O.
func (w *Watchdog) check(r *run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.ended {
		return
	}
	var stalls, recoveries []Stall
	for p := range w.paths {
		seen := &p.watch
		seen.observe(p.state.Load(), w.cfg.CheckPeriod)
		switch {
		case seen.stall != nil && seen.stall.state == seen.state:
			seen.stall.Duration = seen.stuckFor
		case seen.reporting:
		case seen.stall != nil:
			recoveries = append(recoveries, *seen.stall)
			seen.stall, seen.reporting = nil, true
		case seen.stuckFor >= w.cfg.Timeout:
			seen.stall = &Stall{Path: p, Component: p.component, PathName: p.name, Duration: seen.stuckFor, state: seen.state}
			seen.reporting = true
			stalls = append(stalls, *seen.stall)
		}
	}
	if len(recoveries) > 0 {
		r.goroutines.Go(func() {
			w.responder.reportRecoveries(recoveries)
			w.reported(recoveries)
		})
	}
	if len(stalls) == 0 {
		return
	}
	fatal := w.cfg.Policy != Log
	if fatal {
		r.finish()
	}
	r.goroutines.Go(func() {
		w.responder.reportStalls(stalls)
		w.reported(stalls)
		if fatal {
			// Outside r.goroutines, because stopping the program usually calls Stop.
			go w.responder.stopProgram(stalls[0])
		}
	})
}

func (w *Watchdog) reported(stalls []Stall) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range stalls {
		s.Path.watch.reporting = false
	}
}

func (w *watch) observe(state uint64, period time.Duration) {
	if state == w.state && state&busyBit != 0 {
		w.stuckFor += period
	} else {
		w.state, w.stuckFor = state, 0
	}
}

// A Component is a named part of a program, whose paths are watched until it is removed. Make one
// with [Watchdog.Add].
type Component struct {
	watchdog *Watchdog
	name     string
	paths    []*Path
}

// Add adds a component, whether or not the watchdog is running. Names need not be unique.
//
// When one check finds several stalls, all are reported, and [Config.Shutdown] or [Config.Halt]
// gets that of the component added first. So add a component before those that wait for it.
func (w *Watchdog) Add(name string) *Component {
	if w == nil {
		return nil
	}
	c := &Component{watchdog: w, name: name}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.components = append(w.components, c)
	return c
}

// Path adds an idle path to the component. Each call makes a new one, whatever its name.
func (c *Component) Path(name string) *Path {
	if c == nil {
		return nil
	}
	p := &Path{component: c.name, name: name}
	c.watchdog.mu.Lock()
	defer c.watchdog.mu.Unlock()
	c.paths = append(c.paths, p)
	return p
}

// Remove stops watching the component. Its paths can still be marked, to no effect. A report that
// is under way runs to its end, and no recovery follows it.
func (c *Component) Remove() {
	if c == nil {
		return
	}
	w := c.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	w.components = slices.DeleteFunc(w.components, func(other *Component) bool { return other == c })
}
