package workload

import (
	"context"
	"sync"
	"time"
)

// send returns once all the sender's messages are confirmed.
func (r *run) send(id int, sender Sender) error {
	if r.InFlight > 1 {
		return r.sendAhead(id, sender)
	}
	body := make([]byte, r.BodyBytes)
	for left := r.quota(id); left > 0 && r.begin(id, body); left-- {
		began := time.Now()
		if err := sender.Send(r.ctx, body); err != nil {
			return err
		}
		r.confirm(began)
	}
	return nil
}

type flight struct {
	body         []byte
	began        time.Time
	confirmation Confirmation
}

// sendAhead waits for confirmations on a separate goroutine, so that each is timed when it arrives.
func (r *run) sendAhead(id int, sender Sender) error {
	free, flying := make(chan []byte, r.InFlight), make(chan flight, r.InFlight)
	for range r.InFlight {
		free <- make([]byte, r.BodyBytes)
	}
	var waiter sync.WaitGroup
	defer waiter.Wait()
	defer close(flying)
	waiter.Go(func() {
		for f := range flying {
			if err := f.confirmation.Wait(r.ctx); err != nil {
				r.fail(err)
			} else {
				r.confirm(f.began)
			}
			free <- f.body
		}
	})
	for left := r.quota(id); left > 0; left-- {
		body := <-free
		if !r.begin(id, body) {
			break
		}
		began := time.Now()
		confirmation, err := sender.SendAsync(r.ctx, body)
		if err != nil {
			r.fail(err) // fail now, so that the goroutine that waits for confirmations gives up
			return context.Cause(r.ctx)
		}
		flying <- flight{body, began, confirmation}
	}
	return nil
}

// begin waits until the sender is not too far ahead of the consumers, and writes its next body. It reports false if
// the sender must stop.
func (r *run) begin(id int, body []byte) bool {
	if r.stopping.Load() || r.ctx.Err() != nil {
		return false
	}
	select {
	case r.ahead <- struct{}{}: // the usual case, which is much cheaper than a select with several cases
	default:
		select {
		case r.ahead <- struct{}{}:
		case <-r.ctx.Done():
			return false
		}
	}
	r.unfinished.Add(1)
	r.ledger.issue(id, body)
	return true
}

func (r *run) confirm(began time.Time) {
	r.confirmed.Add(1)
	if r.measuring.Load() {
		r.latency.add(time.Since(began))
	}
}
