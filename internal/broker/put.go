package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// body remembers where a message's content already is, so that its copies share it.
type body struct {
	stored, scratch record.BlobID
	// shared is set if more copies are expected.
	shared bool
}

// body is the body of an entry that is not removed until its copies are written.
func (d *delivery) body() *body {
	if d.scratch {
		return &body{scratch: d.blob}
	}
	return &body{stored: d.blob}
}

// bodyOf is the body of an entry that was read, and is not removed until its copies are written.
func bodyOf(e record.Entry) *body { return (&delivery{blob: e.Blob, scratch: e.Scratch}).body() }

// minSharedBytes is the least content for which a reference is cheaper than a copy.
const minSharedBytes = 128

// put adds a message to some queues, within a group. They are all scratch
// queues, or none is.
func (c *Core) put(queues []*queue, m *record.Message, body *body) {
	it := item{message: m, scratch: !m.Persistent || queues[0].scratch}
	slots := make([]record.Slot, len(queues))
	for i, q := range queues {
		slots[i] = q.laneFor(m).slot(c.nextPosition())
	}
	c.writeEntries(slots, &it, body)
	for i, q := range queues {
		l := q.laneFor(m)
		it.position = slots[i].Position
		l.count(1, it.bytes)
		q.counts.Enqueued++
		q.idleSince = c.uptime
		c.group.pubs = append(c.group.pubs, publication{lane: l, item: it})
		// With a consumer waiting, the mark rides on this record and costs no sync.
		if !it.scratch && !q.paused && slices.ContainsFunc(q.views, (*view).isWaiting) {
			c.setMark(l, it.position)
		}
	}
}

// writeEntries writes it.message to the slots, and fills in its blob and size.
func (c *Core) writeEntries(slots []record.Slot, it *item, body *body) {
	m := it.message
	blob := &body.stored
	if it.scratch {
		blob = &body.scratch
	}
	shared := (body.shared || len(slots) > 1) && len(m.Content) >= minSharedBytes
	if *blob == 0 && (shared || len(m.Content) > record.PartBytes) {
		*blob = c.writeBlob(m.Content, it.scratch)
	}
	op := &record.Put{Slots: slots, Header: m.Encode(), Blob: *blob, Expiration: m.Expiration}
	if op.Blob == 0 {
		op.Content = m.Content
	}
	op.Bytes = uint32(len(op.Header) + len(m.Content))
	it.blob, it.bytes = op.Blob, op.Bytes
	c.write(it.scratch, op)
}

func (c *Core) writeBlob(content []byte, scratch bool) record.BlobID {
	id := record.BlobID(c.nextPosition())
	var number uint64
	for part := range slices.Chunk(content, record.PartBytes) {
		op := &record.Part{Blob: id, Number: number, Content: part}
		if scratch || len(content) <= record.PartBytes {
			c.write(scratch, op)
		} else {
			c.proposeAhead(op)
		}
		number++
	}
	return id
}
