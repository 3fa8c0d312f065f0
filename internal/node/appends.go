package node

import (
	"errors"
	"slices"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// appendQueue holds the leader's entries while this node's store is too far behind, or its disk too full, to take them.
// Heartbeats and votes pass the queue, so the leader still counts this node towards its majority.
type appendQueue struct {
	messages []raftlog.Message
	bytes    int
}

const (
	// maxQueuedAppendBytes is more than a leader sends without an answer. Beyond it
	// messages are dropped, and the leader sends their entries again.
	maxQueuedAppendBytes = 12 << 20
	// appendOverheadBytes is about what a decoded message takes besides its entries.
	appendOverheadBytes = 512
)

// stepMessages gives the log the queued appends that now have room, and then the messages that have arrived.
func (c *cluster) stepMessages(arrived []raftlog.Message) {
	// What has committed under the stand-in is on its way to the store too.
	q, stepped := &c.appends, c.log.raft.HeldBytes()
	stepAppend := func(m raftlog.Message, bytes int) bool {
		if c.node.store.behindBy(followerBacklogs*c.env.Tuning.BacklogBytes-stepped) || !c.node.disk.FitsEntries(stepped+bytes) {
			return false
		}
		stepped += bytes
		c.step(m)
		return true
	}
	taken := 0
	for _, m := range q.messages {
		bytes := m.Bytes() + appendOverheadBytes
		if !stepAppend(m, bytes) {
			break
		}
		taken, q.bytes = taken+1, q.bytes-bytes
	}
	q.messages = slices.Delete(q.messages, 0, taken)
	for _, m := range arrived {
		if !m.IsAppend() {
			c.step(m)
			continue
		}
		bytes := m.Bytes() + appendOverheadBytes
		if (len(q.messages) > 0 || !stepAppend(m, bytes)) && q.bytes < maxQueuedAppendBytes {
			q.messages, q.bytes = append(q.messages, m), q.bytes+bytes
		}
	}
}

// step leaves a failure of the log for the next Advance to report.
func (c *cluster) step(m raftlog.Message) {
	if err := c.log.raft.Step(m); errors.Is(err, raftlog.ErrBadMessage) {
		c.logger.Debug("dropped a peer's message", "peer", peer.ID(m.From()), "error", err)
		if o := c.env.Observer; o != nil {
			o.MessageRefused(err)
		}
	}
}
