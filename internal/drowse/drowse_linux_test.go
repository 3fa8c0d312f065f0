package drowse

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// broker stands for the count of syncs, which rises quickly while busy is set.
type broker struct {
	busy         atomic.Bool
	syncs, looks atomic.Uint64
	stop         func()
}

func start(t *testing.T, processors int) *broker {
	before := runtime.GOMAXPROCS(processors)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	b := &broker{stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		Run(ctx, func() uint64 {
			if b.looks.Add(1); b.busy.Load() {
				b.syncs.Add(minSyncs)
			}
			return b.syncs.Load()
		})
	})
	t.Cleanup(func() {
		b.stop()
		runtime.GOMAXPROCS(before)
	})
	return b
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func awaitProcessors(t *testing.T, want int) {
	t.Helper()
	eventually(t, fmt.Sprint("GOMAXPROCS is ", want), func() bool { return runtime.GOMAXPROCS(0) == want })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stallDisk keeps goroutines in a system call until the test ends.
func stallDisk(t *testing.T, goroutines int) {
	var pipe [2]int
	must(t, syscall.Pipe(pipe[:]))
	var stalled sync.WaitGroup
	for range goroutines {
		stalled.Go(func() { _, _ = syscall.Read(pipe[0], make([]byte, 1)) })
	}
	t.Cleanup(func() {
		syscall.Close(pipe[1])
		stalled.Wait()
		syscall.Close(pipe[0])
	})
}

// useRuntime needs a timer, the network's poller and the garbage collector.
func useRuntime(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	server, err := listener.Accept()
	must(t, err)
	defer server.Close()
	time.AfterFunc(2*napTime, func() { client.Close() })
	must(t, server.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(server)
	must(t, err)
	runtime.GC()
}

func TestProgramRunsOnAndTheNapsEndWhenTheDiskStalls(t *testing.T) {
	for _, processors := range []int{2, 16} {
		t.Run(fmt.Sprint(processors), func(t *testing.T) {
			b := start(t, processors)
			b.busy.Store(true)
			awaitProcessors(t, processors+1)
			stallDisk(t, processors+1)
			useRuntime(t)
			b.busy.Store(false)
			awaitProcessors(t, processors)
		})
	}
}

func TestStopTakesTheAddedProcessorAway(t *testing.T) {
	b := start(t, 2)
	b.busy.Store(true)
	awaitProcessors(t, 3)
	if b.stop(); runtime.GOMAXPROCS(0) != 2 {
		t.Errorf("GOMAXPROCS is %d", runtime.GOMAXPROCS(0))
	}
}

func TestNoNapsOnOneProcessorOrWithoutSyncs(t *testing.T) {
	for processors, busy := range map[int]bool{1: true, 2: false} {
		t.Run(fmt.Sprint(processors), func(t *testing.T) {
			b := start(t, processors)
			b.busy.Store(busy)
			eventually(t, "the syncs were counted a few times", func() bool { return b.looks.Load() > 3 })
			if got := runtime.GOMAXPROCS(0); got != processors {
				t.Errorf("GOMAXPROCS is %d", got)
			}
		})
	}
}
