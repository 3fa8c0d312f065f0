package keelmq

import (
	"math/rand/v2"
	"time"
)

// A retryPolicy says when a failed message is handled again, and when it is given up.
type retryPolicy struct {
	backoff
	attempts int     // in all; 0 for no limit
	spread   float64 // the share by which a pause is lengthened at most
}

// defaultRetry pauses for 1, 2, 4, 8, 16 and 32 s, which together outlast an outage of a minute.
var defaultRetry = retryPolicy{
	backoff:  backoff{first: time.Second, base: time.Second, factor: 2, limit: time.Minute},
	attempts: 7,
	spread:   0.15,
}

func (p retryPolicy) delay(attempt int) time.Duration {
	pause := p.pause(attempt)
	return pause + time.Duration(float64(pause)*p.spread*rand.Float64())
}

func (p retryPolicy) exhausted(attempt int) bool { return p.attempts > 0 && attempt >= p.attempts }

func (j *javaRedelivery) policy() retryPolicy {
	p := retryPolicy{
		backoff:  backoff{first: j.initial, base: j.delay, limit: unbounded, factor: j.multiplier, constant: !j.exponential},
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
	maximum: 6, initial: time.Second, delay: time.Second, limit: unbounded, multiplier: 5, jitterPercent: 15,
}
