package testbroker

import (
	"io"
	"math"
	"net"
	"sync"
)

// A Relay passes connections on to a broker, and can hold back or cut them.
type Relay struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	mu       sync.Mutex
	changed  sync.Cond
	up, down int64 // how many more bytes may pass towards the broker, and from it
	refusing bool
	conns    map[net.Conn]bool
}

// NewRelay relays what listener accepts to the address target, until Close.
func NewRelay(listener net.Listener, target string) *Relay {
	r := &Relay{listener: listener, target: target, up: math.MaxInt64, down: math.MaxInt64, conns: map[net.Conn]bool{}}
	r.changed.L = &r.mu
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client) })
		}
	})
	return r
}

// Addr returns the address on which the relay listens.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// StallUp lets n more bytes through to the broker, and then stops reading from clients.
func (r *Relay) StallUp(n int64) { r.set(func() { r.up = n }) }

// StallDown lets n more bytes through to clients, and then is silent.
func (r *Relay) StallDown(n int64) { r.set(func() { r.down = n }) }

// Cut closes every connection, losing what was held back, and hangs up on new ones until Mend.
func (r *Relay) Cut() {
	r.set(func() {
		r.refusing = true
		for c := range r.conns {
			hangUp(c)
		}
		clear(r.conns)
	})
}

// Mend undoes Cut and both stalls.
func (r *Relay) Mend() {
	r.set(func() { r.refusing, r.up, r.down = false, math.MaxInt64, math.MaxInt64 })
}

// Close ends the relay and its goroutines.
func (r *Relay) Close() {
	hangUp(r.listener)
	r.Cut()
	r.running.Wait()
}

func (r *Relay) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed.Broadcast()
}

func (r *Relay) serve(client net.Conn) {
	defer hangUp(client)
	broker, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer hangUp(broker)
	var refused bool
	r.set(func() {
		if refused = r.refusing; !refused {
			r.conns[client], r.conns[broker] = true, true
		}
	})
	if refused {
		return
	}
	ended := make(chan struct{}, 2)
	r.running.Go(func() { r.pass(broker, client, &r.up); ended <- struct{}{} })
	r.running.Go(func() { r.pass(client, broker, &r.down); ended <- struct{}{} })
	<-ended
	r.set(func() {
		delete(r.conns, client)
		delete(r.conns, broker)
	})
}

func (r *Relay) pass(to, from net.Conn, allowance *int64) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		for rest := buffer[:n]; len(rest) > 0; {
			r.mu.Lock()
			for *allowance == 0 && r.conns[from] {
				r.changed.Wait()
			}
			open, allowed := r.conns[from], min(int64(len(rest)), *allowance)
			if open {
				*allowance -= allowed
			}
			r.mu.Unlock()
			if !open {
				return
			}
			if _, err := to.Write(rest[:allowed]); err != nil {
				return
			}
			rest = rest[allowed:]
		}
		if err != nil {
			return
		}
	}
}

// hangUp closes without checking the error: either the unsent data is meant to be lost, or the connection is already
// closed.
func hangUp(c io.Closer) { _ = c.Close() }
