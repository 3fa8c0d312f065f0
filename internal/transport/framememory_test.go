package transport

import (
	"testing"
	"testing/synctest"

	"github.com/keelmq/keelmq/internal/broker/memory"
)

func TestOversizedFramesTakeTurnsAndHoldUpNoSmallerFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newFrameMemory(memory.NewProcess(512<<20), memory.Frames, 0)
		admitted := make(chan func(), 3)
		for _, c := range []struct{ bytes, want int }{{100 << 20, 1}, {100 << 20, 1}, {1 << 20, 2}} {
			go func() {
				if release, err := m.reserve(t.Context(), int64(c.bytes)); err == nil {
					admitted <- release
				}
			}()
			if synctest.Wait(); len(admitted) != c.want {
				t.Fatalf("after a frame of %d bytes, %d are admitted, want %d", c.bytes, len(admitted), c.want)
			}
		}
		(<-admitted)()
		if synctest.Wait(); len(admitted) != 2 {
			t.Error("the second oversized frame did not follow the first")
		}
	})
}
