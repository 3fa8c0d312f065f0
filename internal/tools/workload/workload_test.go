package workload

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A pipe is a queue that confirms each send after a millisecond. Its fault may change the 50th message.
type pipe struct {
	messages    chan []byte
	sent        atomic.Int64
	fault       func(body []byte) ([][]byte, error)
	flagged     bool
	left        int64
	consumeTime time.Duration
	deepest     int
}

func (p *pipe) Sender(context.Context) (Sender, error)   { return p, nil }
func (p *pipe) Remaining(context.Context) (int64, error) { return p.left, nil }

func (p *pipe) Send(ctx context.Context, body []byte) error {
	confirmation, _ := p.SendAsync(ctx, body)
	return confirmation.Wait(ctx)
}

func (p *pipe) SendAsync(_ context.Context, body []byte) (Confirmation, error) {
	bodies, confirmation := [][]byte{bytes.Clone(body)}, due{at: time.Now().Add(time.Millisecond)}
	if p.sent.Add(1) == 50 && p.fault != nil {
		bodies, confirmation.err = p.fault(bodies[0])
	}
	for _, body := range bodies {
		p.messages <- body
	}
	return confirmation, nil
}

func (p *pipe) Consume(ctx context.Context, subscribed func(), handle func([]byte, bool)) error {
	for subscribed(); ; time.Sleep(p.consumeTime) {
		select {
		case body := <-p.messages:
			p.deepest = max(p.deepest, len(p.messages))
			handle(body, p.flagged)
		case <-ctx.Done():
			return nil
		}
	}
}

type due struct {
	at  time.Time
	err error
}

func (d due) Wait(context.Context) error {
	time.Sleep(time.Until(d.at))
	return d.err
}

func (p *pipe) run(t *testing.T, c Config) (result Result, err error) {
	c.Consumers, c.BodyBytes, c.Timeout = 1, 21, time.Second
	synctest.Test(t, func(t *testing.T) {
		p.messages = make(chan []byte, 4*maxAhead)
		result, err = Run(t.Context(), p, c)
	})
	return result, err
}

func near(got, want float64) bool { return math.Abs(got-want) <= want/100 }

func TestRateAndLatencyFollowTheQueue(t *testing.T) {
	for _, c := range []Config{
		{Senders: 1, InFlight: 1, Warmup: time.Second, Duration: time.Second},
		{Senders: 3, InFlight: 4, Warmup: time.Second / 2, Duration: time.Second / 2},
		{Senders: 3, InFlight: 1, Count: 1000},
	} {
		p := new(pipe)
		got, err := p.run(t, c)
		if err != nil || !near(got.PerSecond, float64(1000*c.Senders*c.InFlight)) || !near(got.P50Micros, 1000) ||
			got.Checked != p.sent.Load() || c.Count > 0 && got.Messages != c.Count {
			t.Errorf("%+v gave %+v, %v after %d sends", c, got, err, p.sent.Load())
		}
	}
}

func TestSlowConsumerSetsTheRateAndHoldsSendersBack(t *testing.T) {
	p := &pipe{consumeTime: time.Millisecond}
	got, err := p.run(t, Config{Senders: 1, InFlight: 20, Duration: time.Second})
	if err != nil || !near(got.PerSecond, 1000) || p.deepest > maxAhead+20 {
		t.Errorf("got %+v, %v with a backlog of %d", got, err, p.deepest)
	}
}

func TestMeasurementWaitsUntilSendersStopGainingOnConsumers(t *testing.T) {
	p := &pipe{consumeTime: 2 * time.Millisecond}
	var sent []int64
	mark := func() { sent = append(sent, p.sent.Load()) }
	got, err := p.run(t, Config{Senders: 1, InFlight: 1, Warmup: time.Second, Duration: time.Second, Mark: mark})
	if err != nil || !near(float64(sent[1]-sent[0]), float64(got.Messages)) {
		t.Errorf("got %+v, %v, while the sends went from %d to %d", got, err, sent[0], sent[1])
	}
}

func twice(body []byte) ([][]byte, error) { return [][]byte{body, body}, nil }

func TestEveryFaultFailsTheRun(t *testing.T) {
	flip := func(i int) func([]byte) ([][]byte, error) {
		return func(body []byte) ([][]byte, error) { body[i] ^= 1; return [][]byte{body}, nil }
	}
	for _, c := range []struct {
		want  string
		fault func([]byte) ([][]byte, error)
		left  int64
	}{
		{want: "1 of 100 confirmed messages are lost", fault: func([]byte) ([][]byte, error) { return nil, nil }},
		{want: "no room", fault: func([]byte) ([][]byte, error) { return nil, errors.New("no room") }},
		{want: "arrived twice", fault: twice},
		{want: "not sent", fault: func(body []byte) ([][]byte, error) { return [][]byte{body[:4]}, nil }},
		{want: "not sent", fault: flip(0)},
		{want: "not sent", fault: flip(7)},
		{want: "not sent", fault: flip(10)},
		{want: "not sent", fault: flip(20)},
		{want: "2 messages are still in the queue", left: 2},
	} {
		for _, inFlight := range []int{1, 8} {
			_, err := (&pipe{fault: c.fault, left: c.left}).run(t, Config{Senders: 2, InFlight: inFlight, Count: 100})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("with %d in flight: got %v, want %q", inFlight, err, c.want)
			}
		}
	}
}

func TestFlaggedRepeatIsCountedApart(t *testing.T) {
	got, err := (&pipe{fault: twice, flagged: true}).run(t, Config{Senders: 1, InFlight: 1, Count: 100})
	if err != nil || got.Checked != 100 || got.Redelivered != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBodiesDoNotCompressAndMayArriveInAnyOrder(t *testing.T) {
	l := newLedger(2, 1024)
	all := make([]byte, 64<<10)
	for i := range 64 {
		l.issue(i%2, all[i<<10:][:1024])
	}
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestCompression)
	if _, err := w.Write(all); err != nil || w.Close() != nil || packed.Len() < len(all)*99/100 {
		t.Errorf("%d bytes shrank to %d (%v)", len(all), packed.Len(), err)
	}
	for _, want := range []error{nil, errDoubled} {
		for i := range 64 {
			if err := l.enter(all[(i*37%64)<<10:][:1024]); !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
	}
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	for _, unit := range []time.Duration{1, time.Microsecond, time.Hour} {
		var h histogram
		for i := range 1000 {
			h.add(time.Duration(i+1) * unit)
		}
		if p50, p99 := h.micros(0.5), h.micros(0.99); !near(p50, 0.5*float64(unit)) || !near(p99, 0.99*float64(unit)) {
			t.Errorf("1 to 1,000 times %v gave %v and %v µs", unit, p50, p99)
		}
	}
}
