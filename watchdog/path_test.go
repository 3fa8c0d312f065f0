package watchdog

import (
	"sync/atomic"
	"testing"
)

func TestMarkingDoesNotAllocate(t *testing.T) {
	const runs = 100
	paths := make([]Path, runs+1) // a fresh one each time, to include the first Enter
	next := 0
	allocs := testing.AllocsPerRun(runs, func() {
		p := &paths[next]
		p.Enter()
		p.Progress()
		p.Leave()
		p.Do(func() { next++ })
	})
	if allocs != 0 {
		t.Errorf("marking allocates %v times", allocs)
	}
}

// BenchmarkMarking measures each mark beside its floor, a bare atomic add.
func BenchmarkMarking(b *testing.B) {
	b.Run("AtomicAdd", func(b *testing.B) {
		var n atomic.Uint64
		for b.Loop() {
			n.Add(1)
		}
	})
	for _, policy := range []Policy{Log, Off} {
		w, err := New(Config{Policy: policy})
		if err != nil {
			b.Fatal(err)
		}
		w.Start()
		p := w.Add("broker").Path("call")
		b.Run(string(policy)+"/EnterAndLeave", func(b *testing.B) {
			for b.Loop() {
				p.Enter()
				p.Leave()
			}
		})
		b.Run(string(policy)+"/Progress", func(b *testing.B) {
			for b.Loop() {
				p.Progress()
			}
		})
		b.Run(string(policy)+"/Do", func(b *testing.B) {
			for b.Loop() {
				p.Do(func() {})
			}
		})
		w.Stop()
	}
}
