// Package sched is how a node reads the clock, starts a goroutine and waits. A running broker uses Real.
// The simulation has its own Scheduler, which runs the same node code in an order that a seed decides.
package sched

import "time"

// Scheduler provides time and concurrency.
type Scheduler interface {
	Now() time.Time
	// Go runs f concurrently with the caller.
	Go(f func())
	NewSignal() Signal
	// Wait blocks until the signal is notified or one of the channels is closed, and reports whether
	// the signal ended the wait. The signal may be nil.
	Wait(signal Signal, channels Channels) bool
}

// Signal wakes one goroutine. Any goroutine may call its methods, and they never block.
type Signal interface {
	// Notify ends the current or the next Wait. Several calls before that Wait count as one.
	Notify()
	// NotifyAfter notifies the signal once the delay has passed. It cancels the previous NotifyAfter.
	NotifyAfter(delay time.Duration)
}

// Channels are only ever closed, as a context's Done channel is. Unused elements are nil.
// The type is an array because a slice that is passed through an interface would be allocated.
type Channels [4]<-chan struct{}

// Real uses goroutines and the system's clock.
type Real struct{}

func (Real) Now() time.Time { return time.Now() }

func (Real) Go(f func()) { go f() }

func (Real) NewSignal() Signal {
	s := &signal{notified: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	s.timer.Stop()
	return s
}

func (Real) Wait(on Signal, channels Channels) bool {
	var notified <-chan struct{}
	var due <-chan time.Time
	if on != nil {
		s := on.(*signal)
		notified, due = s.notified, s.timer.C
	}
	select {
	case <-notified:
		return true
	case <-due:
		return true
	case <-channels[0]:
	case <-channels[1]:
	case <-channels[2]:
	case <-channels[3]:
	}
	return false
}

// signal has its own timer, so that moving the timer does not wake the goroutine that waits.
type signal struct {
	notified chan struct{}
	timer    *time.Timer
}

func (s *signal) Notify() {
	select {
	case s.notified <- struct{}{}:
	default:
	}
}

func (s *signal) NotifyAfter(delay time.Duration) { s.timer.Reset(delay) }
