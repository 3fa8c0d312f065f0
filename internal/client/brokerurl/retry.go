package brokerurl

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/keelmq/keelmq/internal/client/wait"
)

// A Backoff is a series of pauses.
type Backoff struct {
	first    time.Duration
	base     time.Duration // later pauses grow from this one
	limit    time.Duration
	factor   float64
	constant bool
}

// pause returns the pause after the nth failure in a row, counting from 1.
func (b Backoff) pause(n int) time.Duration {
	switch {
	case n <= 1:
		return b.first
	case b.constant:
		return min(b.base, b.limit)
	}
	grown := float64(max(b.base, time.Millisecond)) * math.Pow(b.factor, float64(n-1))
	return time.Duration(min(grown, float64(b.limit)))
}

// Jittered returns between three quarters of the nth pause and all of it, so that clients which lost
// a broker together do not return together.
func (b Backoff) Jittered(n int) time.Duration {
	pause := max(b.pause(n), time.Millisecond)
	return pause - rand.N(pause/4)
}

// A RetryPolicy says when a failed message is handled again, and when it is given up.
type RetryPolicy struct {
	Backoff
	attempts int     // in all; 0 for no limit
	spread   float64 // jitter lengthens a pause by at most this fraction
}

// defaultRetry pauses for 1, 2, 4, 8, 16 and 32 s, which together outlast an outage of a minute.
var defaultRetry = RetryPolicy{
	Backoff:  Backoff{first: time.Second, base: time.Second, factor: 2, limit: time.Minute},
	attempts: 7,
	spread:   0.15,
}

// NewRetryPolicy returns a policy whose pauses double from first to longest.
func NewRetryPolicy(attempts int, first, longest time.Duration) RetryPolicy {
	p := defaultRetry
	p.attempts, p.first, p.base, p.limit = attempts, min(first, wait.Forever), first, min(longest, wait.Forever)
	return p
}

// Delay returns the pause after an attempt has failed.
func (p RetryPolicy) Delay(attempt int) time.Duration {
	pause := p.pause(attempt)
	return pause + time.Duration(float64(pause)*p.spread*rand.Float64())
}

// Exhausted reports whether attempt was the last one.
func (p RetryPolicy) Exhausted(attempt int) bool { return p.attempts > 0 && attempt >= p.attempts }

func (j *javaRedelivery) policy() RetryPolicy {
	p := RetryPolicy{
		Backoff:  Backoff{first: j.initial, base: j.delay, limit: wait.Forever, factor: j.multiplier, constant: !j.exponential},
		attempts: j.maximum + 1,
	}
	if j.exponential {
		p.limit = j.limit
		if j.initial > 0 {
			p.base = j.initial
		} else {
			p.base = time.Duration(float64(j.delay) / j.multiplier)
		}
	}
	if j.jitter {
		p.spread = float64(j.jitterPercent) / 100
	}
	return p
}

// javaRedelivery is Java's RedeliveryPolicy. A URL that sets any part of it gets Java's defaults for
// the rest, so that it means the same to both clients.
type javaRedelivery struct {
	maximum               int
	initial, delay, limit time.Duration
	exponential, jitter   bool
	multiplier            float64
	jitterPercent         int
}

var javaDefaults = javaRedelivery{
	maximum: 6, initial: time.Second, delay: time.Second, limit: wait.Forever, multiplier: 5, jitterPercent: 15,
}
