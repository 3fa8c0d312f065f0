package watchdog

import (
	"fmt"
	"time"
)

// A Stall describes a busy path that made no progress for the timeout. It is an error, so that a
// program that stops because of one can return it.
type Stall struct {
	// Path is the stuck path, as [Component.Path] returned it.
	Path *Path

	// Component and PathName are the names given to [Watchdog.Add] and [Component.Path].
	Component, PathName string

	// Duration is how long the checker has seen the path stuck; in a recovery, the total. It
	// leaves out pauses of the whole process.
	Duration time.Duration

	state uint64 // the path's state while stuck
}

// Error names the component and the path, and says how long it has been stuck.
func (s Stall) Error() string {
	return fmt.Sprintf("watchdog: component %q is stuck: path %q has made no progress for %v", s.Component, s.PathName, s.Duration)
}

// Ongoing reports whether the path is still stuck in the same piece of work. Actions run a moment
// after the check, so one that cancels work should ask first, holding the lock under which the
// worker takes up its next piece.
func (s Stall) Ongoing() bool {
	return s.Path != nil && s.Path.state.Load() == s.state
}
