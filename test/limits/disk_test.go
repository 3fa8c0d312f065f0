//go:build linux

package limits

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// sendUntilRefused returns how many sends were confirmed before one was refused for the given limit.
func (r *rig) sendUntilRefused(limit string) (confirmed int) {
	p := r.dial()
	producer, body := must(p.NewProducer()), make([]byte, 100<<10)
	for ; ; confirmed++ {
		began := time.Now()
		err := p.Call(producer.Message(subject, body))
		if err == nil {
			continue
		}
		if e, ok := errors.AsType[wiretest.Exception](err); !ok || e.Class != openwire.ClassResourceAllocation || !strings.Contains(e.Message, limit) {
			r.tb.Fatalf("the send failed with %v, not because of %q", err, limit)
		}
		r.report(time.Since(began).Seconds(), "refused-after-s")
		return confirmed
	}
}

// drainAndResume takes exactly what was confirmed, and then sends until that works again.
func (r *rig) drainAndResume(confirmed int) {
	p := r.dial()
	must(p.Subscribe(subject, 100))
	drain(p, confirmed)
	producer, began := must(p.NewProducer()), time.Now()
	for p.Call(producer.Message(subject, []byte("resumed"))) != nil {
		if time.Since(began) > time.Minute {
			r.tb.Fatal("sending did not resume")
		}
	}
	r.report(time.Since(began).Seconds(), "resumed-after-s")
	if got := must(p.Receive()).Message.Content; string(got) != "resumed" {
		r.tb.Errorf("a refused message of %d bytes was stored", len(got))
	}
}

func BenchmarkQueueAtItsQuota(b *testing.B) {
	r := newRig(b, "policies:\n  - queue: subject\n    max-bytes: 200 MiB\n    full-timeout: 2s\n")
	r.drainAndResume(r.sendUntilRefused("max-bytes"))
	r.finish()
}

// A full disk stops every sender to a queue, so the healthy pair uses a topic.
func BenchmarkFullDisk(b *testing.B) {
	if *smallDisk == "" {
		b.Fatal("name a small file system with -small-disk")
	}
	data := must(os.MkdirTemp(*smallDisk, "keelmq")) //nolint:usetesting // it has to be on that file system
	b.Cleanup(func() { check(os.RemoveAll(data)) })
	r := newBareRig(b, data, defaultMemoryMiB, "policies:\n  - queue: subject\n    full-timeout: 2s\n")
	r.startHealthy(topic("healthy"))
	confirmed := r.sendUntilRefused("disk is full")
	r.report(r.diskMiB(), "filled-MiB")
	r.finish()
	r.Kill()
	r.start()
	r.drainAndResume(confirmed)
	r.finish()
}

// Each 10 MB of traffic waits on disk before it is consumed, and leaves one message behind.
func BenchmarkSparseSurvivors(b *testing.B) {
	const rounds, perRound, bytes, lag = 200, 10_000, 1000, 10
	r := newRig(b, "")
	consumer := r.dial()
	must(consumer.Subscribe(subject, 100))
	for round := range rounds + lag {
		if round < rounds {
			r.fill(subject, perRound, bytes, true)
			r.fill(wiretest.Queue("unread"), 1, bytes, true)
		}
		if round >= lag {
			drain(consumer, perRound)
		}
	}
	r.report(r.diskMiB(), "busy-disk-MiB")
	r.finish()
	// What may stay is the journal's current segment and the store's slack.
	const nearMiB = 32
	for deadline := time.Now().Add(time.Minute); r.diskMiB() > nearMiB && time.Now().Before(deadline); {
		time.Sleep(time.Second)
	}
	if r.report(r.diskMiB(), "settled-disk-MiB"); r.diskMiB() > nearMiB {
		b.Errorf("%d live messages keep %.0f MiB on disk", rounds, r.diskMiB())
	}
}
