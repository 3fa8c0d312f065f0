package watchdog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"
)

// Config configures a [Watchdog]. The zero value logs stalls of 30 s and dumps goroutines to
// standard error.
type Config struct {
	// Timeout is how long a busy path may go without progress. The default is 30 s and the
	// least is 1 ms. A stall is found no sooner, and up to two check periods later.
	Timeout time.Duration

	// CheckPeriod is the time between checks. The default is a tenth of Timeout and the most
	// is half, so that the one check which spans a pause of the process is never enough.
	CheckPeriod time.Duration

	// Policy is what follows the report of a stall, in any letter case. The default is [Log].
	Policy Policy

	// Logger receives stalls, recoveries and failed actions. The default is [slog.Default];
	// for silence use slog.New(slog.DiscardHandler).
	Logger *slog.Logger

	// Dump receives the goroutine dump, which is cut at 64 MiB. The default is standard error.
	Dump io.Writer

	// NoDump turns off the goroutine dump, which pauses the whole program while it is taken.
	NoDump bool

	// ReportFile, if set, is replaced at each stall by a summary line and the goroutine dump.
	// Its directory must exist. [LastReport] reads the summary back.
	ReportFile string

	// OnStall holds the actions to run, in order, for each stall. Calls about different paths
	// may run at the same time.
	OnStall []func(Stall)

	// OnRecover holds the actions to run, in order, when a stalled path makes progress or is
	// left. Only the [Log] policy reports recoveries.
	OnRecover []func(Stall)

	// ActionTimeout is how long the logger, the dump, the report file and each action may hold
	// up what follows. The default is 500 ms. A call that overruns keeps its goroutine, and an
	// action with 1,024 such calls is skipped until one returns.
	ActionTimeout time.Duration

	// Shutdown stops the program in order and returns when it has stopped. The [Shutdown]
	// policy requires it.
	Shutdown func(Stall)

	// ShutdownTimeout is how long Shutdown may take before Halt is called. The default is
	// Timeout.
	ShutdownTimeout time.Duration

	// Halt stops the program at once. The default exits the process with [ExitStatus].
	Halt func(Stall)
}

// ExitStatus is the status with which a halt ends the process: EX_SOFTWARE in sysexits.h.
const ExitStatus = 70

// Policy says what a watchdog does once it has reported a stall.
type Policy string

const (
	// Log carries on, reports the path's recovery, and then watches it again.
	Log Policy = "log"
	// Shutdown calls [Config.Shutdown], and then [Config.Halt] if that panics or overruns.
	Shutdown Policy = "shutdown"
	// Halt calls [Config.Halt].
	Halt Policy = "halt"
	// Off watches nothing: [New] returns a nil *Watchdog.
	Off Policy = "off"
)

// ParsePolicy returns the policy with the given name, in any letter case.
func ParsePolicy(name string) (Policy, error) {
	switch p := Policy(strings.ToLower(strings.TrimSpace(name))); p {
	case Log, Shutdown, Halt, Off:
		return p, nil
	default:
		return "", fmt.Errorf("unknown watchdog policy %q: use log, shutdown, halt or off", name)
	}
}

func (c Config) withDefaults() Config {
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.CheckPeriod = cmp.Or(c.CheckPeriod, c.Timeout/10)
	c.ActionTimeout = cmp.Or(c.ActionTimeout, 500*time.Millisecond)
	c.ShutdownTimeout = cmp.Or(c.ShutdownTimeout, c.Timeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Dump == nil {
		c.Dump = os.Stderr
	}
	if c.Halt == nil {
		c.Halt = func(Stall) { os.Exit(ExitStatus) }
	}
	return c
}

func (c Config) validate() error {
	isNil := func(action func(Stall)) bool { return action == nil }
	switch {
	case c.Timeout < time.Millisecond:
		return fmt.Errorf("watchdog timeout %v is too short: the least is 1ms", c.Timeout)
	case c.CheckPeriod < 0 || c.CheckPeriod > c.Timeout/2:
		return fmt.Errorf("watchdog check period %v must be positive and at most half the timeout of %v", c.CheckPeriod, c.Timeout)
	case c.ActionTimeout < 0:
		return fmt.Errorf("watchdog action timeout %v is negative", c.ActionTimeout)
	case c.ShutdownTimeout < 0:
		return fmt.Errorf("watchdog shutdown timeout %v is negative", c.ShutdownTimeout)
	case c.Policy == Shutdown && c.Shutdown == nil:
		return errors.New("watchdog policy shutdown needs a Shutdown function")
	case slices.ContainsFunc(c.OnStall, isNil) || slices.ContainsFunc(c.OnRecover, isNil):
		return errors.New("watchdog OnStall or OnRecover holds a nil action")
	}
	return nil
}
