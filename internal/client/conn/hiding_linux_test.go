package conn

import (
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

// The peer is another process, because any ordinary system call in this one would wake the runtime's monitor.
func TestGoroutineThatAMessageWakesIsStillPreempted(t *testing.T) {
	s, peer := socketPair(t)
	file, err := peer.File()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "printf a; sleep 0.3; printf b")
	cmd.Stdout = file
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for range 2 { // the process is idle before the second byte, so the monitor falls asleep
		if _, err := s.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
	}
	var ran atomic.Bool
	go ran.Store(true)
	// A monitor that nothing wakes sleeps for a minute.
	for began := time.Now(); !ran.Load(); {
		if time.Since(began) > patience {
			t.Fatal("a busy goroutine has kept the only processor")
		}
	}
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}
