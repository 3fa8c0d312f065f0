package txn

import (
	"strings"

	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// DeadLetters disposes of rejected messages.
type DeadLetters interface {
	// AddCommitted takes over an entry, and calls removed within the change that removes it.
	AddCommitted(e queue.Entry, why model.Rejection, removed func())
}

// rejections is the messages that a local transaction has rejected. A dead letter can be written only after its message has been
// read back. So the transaction is staged, and the hold rows of these messages tell the next leader to finish that work.
type rejections struct {
	held   consumer.HeldAcks
	causes map[model.Position]model.Rejection
}

// Reject holds a delivery's rejection until a local transaction ends. It needs format 2.
func (tx *Tx) Reject(c *consumer.Consumer, d *consumer.Delivery, cause string) {
	tx.touched = true
	tx.noteRejection(d.Position, model.Rejection{Cause: strings.Clone(cause), Attempts: d.Redeliveries + 1}).Add(c, d)
}

// noteRejection returns the holder to add the message to.
func (tx *Tx) noteRejection(p model.Position, why model.Rejection) *consumer.HeldAcks {
	if tx.rejections == nil {
		tx.rejections = &rejections{tx.manager.consumers.NewHeldAcks(), map[model.Position]model.Rejection{}}
	}
	tx.rejections.causes[p] = why
	return &tx.rejections.held
}

// saveRejections writes the hold rows of the rejected messages, and then calls done.
func (tx *Tx) saveRejections(done func()) {
	r := tx.rejections
	if r == nil {
		done()
		return
	}
	r.held.Write(func(e *queue.Entry) {
		if why := r.causes[e.Position]; !e.Unlogged() {
			tx.manager.Log.Save(&record.HoldRow{Transaction: tx.row.ID, Entry: e.Ref(), Attempts: why.Attempts, Cause: why.Cause})
		}
	}, done)
}

// applyRejections calls done once each rejected message has been removed, together with its hold row.
func (tx *Tx) applyRejections(done func()) {
	r, log := tx.rejections, tx.manager.Log
	if r == nil {
		done()
		return
	}
	left := r.held.Len()
	r.held.Take(func(e queue.Entry) {
		tx.manager.deadLetters.AddCommitted(e, r.causes[e.Position], func() {
			tx.eraseHold(&e)
			if left--; left == 0 {
				log.WhenCommitted(done)
			}
		})
	}, func() { tx.rejections = nil })
}
