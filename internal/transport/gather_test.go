package transport

import (
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var _ lowWaterSocket = (*gatheringPipe)(nil)

// gatheringPipe notes the mark that it is given.
type gatheringPipe struct {
	net.Conn
	lowWater atomic.Int64
}

func (p *gatheringPipe) setLowWater(bytes int) error {
	p.lowWater.Store(int64(bytes))
	return nil
}

func TestOnlyAFastStreamIsGatheredAndNeverForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		socket := &gatheringPipe{Conn: ours}
		socket.lowWater.Store(1)
		r, command := &Reader{Socket: socket}, make([]byte, 100)
		check := func(err error) {
			if err != nil {
				t.Error(err)
			}
		}
		stream := func(commands int, gap time.Duration) {
			go func() {
				for range commands {
					time.Sleep(gap)
					_, err := theirs.Write(command)
					check(err)
				}
			}()
			for range commands {
				_, err := r.Read(make([]byte, len(command)))
				check(err)
				check(r.Streamed(1))
			}
		}
		want := func(after string, lowWater int64) {
			t.Helper()
			if got := socket.lowWater.Load(); got != lowWater {
				t.Errorf("after %s a wake-up takes %d bytes, want %d", after, got, lowWater)
			}
		}
		const slow, fast, halfAWait = 100 * time.Microsecond, 10 * time.Microsecond, 5000

		stream(4*sampleCommands, slow)
		want("a slow stream", 1)
		stream(2*sampleCommands, fast)
		want("a fast stream", halfAWait)
		check(r.Awaited())
		want("a request", 1)

		stream(sampleCommands, fast)
		want("the stream's return", halfAWait)
		time.AfterFunc(gatherWait+time.Microsecond, func() { want("a pause", 1) })
		stream(1, 2*gatherWait)
		stream(4*sampleCommands, fast)
		want("gathering that did not last", 1)
		stream(int(gatherRest/fast), fast)
		want("a rest", halfAWait)
	})
}
