package world

import (
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// holdings counts what each queue holds in one term. It goes by the operations that the broker has
// given to the log and the store, and so does not depend on the broker's own counts.
type holdings map[model.QueueID]int64

func holdingsOf(state *record.State) holdings {
	h := holdings{}
	for _, l := range state.Levels {
		h[l.Level.Queue] += int64(l.Depth)
	}
	return h
}

func (h holdings) apply(ops []record.Op) {
	for _, op := range ops {
		switch op := op.(type) {
		case *record.Put:
			for _, slot := range op.Slots {
				h[slot.Queue]++
			}
		case *record.Remove:
			h[op.Queue]--
		}
	}
}

var balancesChecked = counter("queue: balance checked after a departure")

// checkBalances is for a broker that has handed over all its operations.
func (t *term) checkBalances() {
	for _, b := range t.broker.Queues.Balances() {
		if held := t.holdings[b.Queue]; int64(b.Entered) != held+int64(b.Left) {
			t.p.violate(Uncounted, "%d messages entered queue %d, which holds %d and has counted %d departures", b.Entered, b.Queue, held, b.Left)
		}
		if b.Left > 0 {
			t.p.count(balancesChecked)
		}
	}
}
