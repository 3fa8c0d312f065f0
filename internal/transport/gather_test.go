package transport

import (
	"errors"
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

func (*gatheringPipe) unreadBytes() int { return 0 }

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

func TestAClientThatRunsAheadIsGatheredOnlyAsFarAsItHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		socket := &gatheringPipe{Conn: ours}
		socket.lowWater.Store(1)
		r, command := &Reader{Socket: socket}, make([]byte, 100)
		// stream returns how many of the commands were read with the mark raised.
		stream := func(commands, inFlight int, gap time.Duration) (gathered int) {
			for range commands {
				time.AfterFunc(gap, func() { _, _ = theirs.Write(command) })
				if r.Gathering() {
					gathered++
				}
				_, err := r.Read(make([]byte, len(command)))
				if err = errors.Join(err, r.StreamedAhead(1, inFlight)); err != nil {
					t.Fatal(err)
				}
			}
			return gathered
		}
		const fast = 50 * time.Microsecond
		for _, c := range []struct {
			client   string
			inFlight int
			gap      time.Duration
			lowWater int64
		}{
			{"with few in flight", minAhead - 1, fast, 1},
			{"with 40 in flight", 40, fast, 20 * 100},
			{"with 1,000 in flight", 1000, fast, int64(aheadWait/2/fast) * 100},
			{"that is slow", 1000, 4 * fast, 1},
		} {
			if stream(3*sampleCommands, c.inFlight, c.gap); socket.lowWater.Load() != c.lowWater {
				t.Errorf("for a client %s a wake-up takes %d bytes, want %d", c.client, socket.lowWater.Load(), c.lowWater)
			}
		}

		// This client waits for the answers after each burst, so each pause that finds the mark raised has delayed it.
		const bursts, burst = 400, 32
		r = &Reader{Socket: socket}
		delayed := 0
		for range bursts {
			stream(burst-1, burst, fast)
			delayed += stream(1, burst, gatherWait+fast)
		}
		if most := bursts*burst/pauseCommands + maxSavedPauses; delayed == 0 || delayed > most {
			t.Errorf("%d of %d bursts were delayed, want 1 to %d", delayed, bursts, most)
		}
	})
}
