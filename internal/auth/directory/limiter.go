package directory

import (
	"context"
	"hash/maphash"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// After failureBurst failures, a limiter allows one login for each failureInterval, as for local users.
	failureBurst    = 20
	failureInterval = 100 * time.Millisecond
	limiterCount    = 1024
)

// A limiter slows down guesses. Each login takes one of failureBurst places before anything is compared, and a failure
// keeps its place for a while. The limiter of local users checks one login at a time, which would make all the
// clients behind a proxy wait for each other's round trips to the directory.
type limiter struct {
	places chan struct{}

	mu sync.Mutex
	// penaltyEnd is when the last failure gives up its place.
	penaltyEnd time.Time
}

func (l *limiter) enter(ctx context.Context) bool {
	select {
	case l.places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *limiter) leave(failed bool) {
	if !failed {
		<-l.places
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	wait := max(time.Until(l.penaltyEnd), 0) + failureInterval
	l.penaltyEnd = time.Now().Add(wait)
	time.AfterFunc(wait, func() { <-l.places })
}

// limiters is a fixed table, so failures take no memory.
type limiters struct {
	seed  maphash.Seed
	table [limiterCount]limiter
}

func newLimiters() *limiters {
	l := &limiters{seed: maphash.MakeSeed()}
	for i := range l.table {
		l.table[i].places = make(chan struct{}, failureBurst)
	}
	return l
}

// of returns the limiter for a user and an address. knownUser is "" for a name that has not logged in. All those share
// a limiter, or a guesser would get a new one for each spelling of a name.
func (l *limiters) of(knownUser string, address net.Addr) *limiter {
	key := struct {
		user    string
		network netip.Prefix
	}{user: knownUser}
	if tcp, ok := address.(*net.TCPAddr); ok {
		// One IPv6 host commonly has a whole /64.
		ip := tcp.AddrPort().Addr().Unmap()
		key.network, _ = ip.Prefix(min(ip.BitLen(), 64)) // cannot be out of range
	}
	return &l.table[maphash.Comparable(l.seed, key)%limiterCount]
}
