package peer

import (
	"context"
	"slices"
	"sync"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

const (
	// maxQueueBytes bounds the inbox, and what waits for each peer. One message may go beyond it.
	maxQueueBytes = 16 << 20
	// messageOverheadBytes is about what a decoded message takes besides its entries.
	messageOverheadBytes = 512
)

// Arrivals is what the log has to be told, in the order of the fields.
type Arrivals struct {
	Messages []raftlog.Message
	// Unreachable is the nodes to which messages were lost.
	Unreachable []uint64
	// HungUp is the nodes that closed their connection, as a dying process does.
	HungUp []uint64
}

// inbox gathers Arrivals. When it is full the readers wait, and TCP holds the senders back.
type inbox struct {
	wake func()

	mu       sync.Mutex
	arrivals Arrivals
	bytes    int
	// taken, if anyone waits for room, is closed by the next take.
	taken chan struct{}
}

func (in *inbox) add(ctx context.Context, m raftlog.Message, bytes int) error {
	in.mu.Lock()
	in.arrivals.Messages = append(in.arrivals.Messages, m)
	if in.bytes += bytes + messageOverheadBytes; in.bytes >= maxQueueBytes && in.taken == nil {
		in.taken = make(chan struct{})
	}
	taken := in.taken
	in.mu.Unlock()
	in.wake()
	if taken == nil {
		return nil
	}
	select {
	case <-taken:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unreachable does not wake the log, since its next tick is soon enough.
func (in *inbox) unreachable(id ID) { in.note(&in.arrivals.Unreachable, id) }

func (in *inbox) hungUp(id ID) {
	in.note(&in.arrivals.HungUp, id)
	in.wake()
}

func (in *inbox) note(ids *[]uint64, id ID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !slices.Contains(*ids, uint64(id)) {
		*ids = append(*ids, uint64(id))
	}
}

// Take fills a with what has arrived since the last call. It reuses the memory of a's old contents.
func (t *Transport) Take(a *Arrivals) {
	clear(a.Messages)
	in := &t.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	*a, in.arrivals, in.bytes = in.arrivals, Arrivals{Messages: a.Messages[:0]}, 0
	if in.taken != nil {
		close(in.taken)
		in.taken = nil
	}
}
