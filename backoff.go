package keelmq

import (
	"math"
	"math/rand/v2"
	"time"
)

// A backoff is a series of pauses.
type backoff struct {
	first    time.Duration
	base     time.Duration // later pauses grow from this one
	limit    time.Duration
	factor   float64
	constant bool
}

// pause returns the pause after the nth failure in a row, counting from 1.
func (b backoff) pause(n int) time.Duration {
	switch {
	case n <= 1:
		return b.first
	case b.constant:
		return min(b.base, b.limit)
	}
	grown := float64(max(b.base, time.Millisecond)) * math.Pow(b.factor, float64(n-1))
	return time.Duration(min(grown, float64(b.limit)))
}

// jittered returns between three quarters of the nth pause and all of it, so that clients which lost
// a broker together do not return together.
func (b backoff) jittered(n int) time.Duration {
	pause := max(b.pause(n), time.Millisecond)
	return pause - rand.N(pause/4)
}
