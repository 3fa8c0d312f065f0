package sched

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestSignalKeepsOneNotificationAndItsLatestDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Scheduler = Real{}
		signal, start := s.NewSignal(), s.Now()
		signal.Notify()
		signal.Notify()
		signal.NotifyAfter(time.Second)
		signal.NotifyAfter(time.Minute)
		for _, want := range []time.Duration{0, time.Minute} {
			if notified := s.Wait(signal, Channels{}); !notified || s.Now().Sub(start) != want {
				t.Errorf("the wait returned %t after %s, want true after %s", notified, s.Now().Sub(start), want)
			}
		}
		for i := range len(Channels{}) {
			var channels Channels
			closed := make(chan struct{})
			channels[i] = closed
			s.Go(func() { close(closed) })
			if s.Wait(signal, channels) {
				t.Errorf("closing channel %d counted as a notification", i)
			}
		}
	})
}

func TestWaitingAllocatesNothing(t *testing.T) {
	var s Scheduler = Real{}
	signal, open := s.NewSignal(), make(chan struct{})
	if n := testing.AllocsPerRun(100, func() {
		signal.NotifyAfter(time.Hour)
		signal.Notify()
		s.Wait(signal, Channels{open})
	}); n != 0 {
		t.Errorf("a wait makes %v allocations", n)
	}
}
