package node

import "github.com/keelmq/keelmq/internal/broker"

// This file lets a connection's reader run the log's step, while its client is the only one that waits for the log.
//
// Waking the log's goroutine for each message costs more than all that the broker does with the message. With many
// clients the hand-over pays, because the readers go on reading during a sync and so fill the next one.
//
// The disk must be quick too. While a reader syncs, Go may have no thread that watches the other sockets, for 10 to 20 ms
// at most. On a slow disk their clients would wait for each sync, to save a hand-over that hardly counts there.
//
// A cluster's readers never run the step. The commit there waits for the followers' answers, which wake the log's goroutine anyway.

// aloneAfterSteps is how many commits in a row must have been quick and left nothing waiting before a client counts as alone.
const aloneAfterSteps = 8

// stepOffer is a reader's offer to run the log's step. The broker's lock guards it.
type stepOffer struct {
	// open is set during the reader's locked call, and taken once that call has locked the log's owner for the reader.
	open, taken bool
	// suitableSteps counts the latest commits in a row that were quick and left no record waiting.
	suitableSteps int
}

// CallAndCommit is Call for a connection's reader that has no other requests to handle. If the call leaves records and the
// log is idle, the caller may then write, sync and commit them itself. So it may wait for the disk, and must hold no lock.
func (t *Term) CallAndCommit(f func(*broker.Broker)) bool {
	called, ownsLog := t.callWithOffer(f)
	if ownsLog {
		t.driver.node.log.stepForReader()
	}
	return called
}

func (t *Term) callWithOffer(f func(*broker.Broker)) (called, ownsLog bool) {
	d, offer := t.driver, &t.driver.offer
	d.lockForCall()
	defer d.unlockAfterCall()
	offer.open = d.node.cluster == nil && offer.suitableSteps == aloneAfterSteps
	called = !t.stopping && t.callLocked(f)
	ownsLog, offer.open, offer.taken = offer.taken, false, false
	return called, ownsLog
}

// requestStep has the broker's records proposed, by the caller if it has offered that. The caller holds the lock.
func (d *driver) requestStep() {
	if log := d.node.log; d.offer.open && log.owner.TryLock() {
		d.offer.taken = true
	} else {
		log.wake.Notify()
	}
}

// noteCommit follows each commit of the broker's records.
func (o *stepOffer) noteCommit(suitable bool) {
	if o.suitableSteps = min(o.suitableSteps+1, aloneAfterSteps); !suitable {
		o.suitableSteps = 0
	}
}

// ReaderSyncs counts the syncs that connections' readers have made, each for a client that was alone.
func (n *Node) ReaderSyncs() uint64 { return n.log.readerSteps.Load() }

// stepForReader runs one step and unlocks owner. It reports a failure before that, so that nobody uses the log afterwards.
func (l *logLoop) stepForReader() {
	defer l.owner.Unlock()
	defer l.failOnPanic()
	if l.ctx.Err() != nil {
		return
	}
	l.readerSteps.Add(1)
	if o := l.env.Observer; o != nil {
		o.ReaderSteps()
	}
	if err := l.step(false); err != nil {
		l.Fail(err)
	}
}
