package session

import "github.com/keelmq/keelmq/internal/model"

// SetCredit lets a credited receiver have n more deliveries, in place of its old credit. It cancels a drain.
// Output.Deliver may be called before SetCredit returns.
func (r *Receiver) SetCredit(n int) { r.consumer.SetCredit(n) }

// Credit is how many more deliveries a credited receiver may have.
func (r *Receiver) Credit() int { return r.consumer.Credit() }

// Drain delivers what the credit allows, takes away the rest of the credit, and then calls done with that rest.
// The drain waits for every message that is stored, and for the session's own sends. It ends early only
// if the receiver holds as many unsettled messages as it may.
//
// Like Output.Deliver, done must not call the session. It is not called after a later SetCredit, Drain or Close.
func (r *Receiver) Drain(done func(unused int)) { r.consumer.Drain(done) }

// FindSubscription returns what OpenReceiver needs to resume or join a durable subscription, shared or not.
// With global, the subscription is one that every client id shares.
func (s *Session) FindSubscription(name string, global bool) (model.ConsumerSpec, error) {
	return s.conn.FindSubscription(name, global)
}
