package amqp

import (
	"bytes"
	"cmp"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/buffer"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// assembly joins the frames of the messages that a client is sending, and has memory for them. It belongs to the reader goroutine.
//
// Up to transport.LargeFrameBytes need no share of the budget, unless memory is scarce. Beyond that the connection takes a ticket, which is
// a share for unsized frames, and beyond the ticket's size a share for sized frames too.
// It always takes them in this order, and never waits for
// a second sized share while it holds one. So connections cannot hold each other up for ever.
type assembly struct {
	conn     *transport.Conn[outgoing]
	partials map[linkKey]*partial
	// bytes is the memory of the partials.
	bytes int
	// finished is set from when a message of several frames is complete until it has been handled.
	finished bool

	// ticket and share give memory back, and are nil unless it is held. shareBytes is the size of the share.
	ticket, share func()
	shareBytes    int
	// bufferOnTicket is set while the ticket stands in for a loan of the large read buffer.
	bufferOnTicket bool
	// scarce is set if memory was short when the partials last grew.
	scarce bool
	// patience is how long the client may take to send what the memory is held for, and pausedAt is when the broker last stopped reading.
	patience time.Duration
	pausedAt time.Time
}

type linkKey struct {
	channel uint16
	handle  uint32
}

// partial is a message whose last frame has not arrived.
type partial struct {
	transfer wire.Transfer
	data     []byte
	// fitted is set once data has had room for all that the message had stated. If more sections follow, data doubles.
	fitted bool
	// refused is set if the message has been refused. Its other frames are then dropped.
	refused bool
}

const (
	partialBytes = 192
	maxPartials  = 4096
)

func (a *assembly) isEmpty() bool { return len(a.partials) == 0 && a.ticket == nil }

// add takes one frame of a transfer. If the frame ends a delivery, add fills in the request and returns the message's bytes.
// An error ends the connection.
func (a *assembly) add(r *request, payload []byte) (encoded []byte, err error) {
	t, key := &r.transfer, linkKey{r.channel, r.transfer.Handle}
	p, last := a.partials[key], !t.More || t.Aborted
	switch {
	case p == nil && !t.DeliveryID.Set:
		return nil, wire.InvalidField.Errorf("the first transfer of a message has no delivery-id")
	case p == nil && last:
		r.ends = true
		return bytes.Clone(payload), nil
	case p == nil && len(a.partials) == maxPartials:
		return nil, wire.ResourceLimitExceeded.Errorf("the client has begun %d messages without finishing one", maxPartials)
	case p == nil:
		if a.partials == nil {
			a.partials = map[linkKey]*partial{}
		}
		p = &partial{transfer: *t}
		a.partials[key] = p
		a.bytes += partialBytes
	case t.DeliveryID.Set && t.DeliveryID != p.transfer.DeliveryID:
		return nil, wire.InvalidField.Errorf("delivery %d began before the last transfer of delivery %d on the same link", t.DeliveryID.N, p.transfer.DeliveryID.N)
	}
	p.transfer.Settled, p.transfer.Aborted, p.transfer.State = p.transfer.Settled || t.Settled, t.Aborted, cmp.Or(t.State, p.transfer.State)
	if *t = p.transfer; !p.refused {
		r.ends = last
		if refusal := a.checkSize(p, len(payload)); refusal != nil && !t.Aborted {
			a.bytes -= cap(p.data)
			r.ends, r.err, p.refused, p.data = true, refusal, true, nil
		} else if !t.Aborted {
			err = a.append(p, payload, last)
		}
	}
	if !last || err != nil {
		return nil, err
	}
	a.dropLink(key)
	if a.finished = true; cap(p.data)-len(p.data) > len(p.data)/8 { // the broker counts a message by its length
		return buffer.Grown(p.data, len(p.data)), nil
	}
	return p.data, nil
}

func (a *assembly) limitBytes() int { return int(a.conn.Shared.MaxFrameBytes) }

func (a *assembly) checkSize(p *partial, more int) *wire.Error {
	size, others := len(p.data)+more, a.bytes-cap(p.data)-len(a.partials)*partialBytes
	switch limit := a.limitBytes(); {
	case size > limit:
		return wire.MessageSizeExceeded.Errorf("the message is too large: the limit is %d bytes; raise max-frame-size", limit-session.DispatchSlack)
	case size+others > limit:
		return wire.ResourceLimitExceeded.Errorf("the messages that this connection is sending at once take more than %d bytes: "+
			"send them one after another, or raise max-frame-size", limit)
	}
	return nil
}

// footerBytes is room for what may follow the section that a message's expected size ends with.
const footerBytes = 1 << 10

func (a *assembly) append(p *partial, payload []byte, last bool) error {
	size := len(p.data) + len(payload)
	if size > cap(p.data) {
		// Grow in steps of four up to the size that the message states, so that memory follows the bytes that have arrived.
		room, expected := size, int(min(wire.ExpectedBytes(p.data), int64(a.limitBytes())))+footerBytes
		switch {
		case last, p.data == nil:
		case expected >= size && !p.fitted:
			room, p.fitted = min(expected, 4*size), expected <= 4*size
		default:
			room = 2 * size
		}
		others := a.bytes - cap(p.data)
		room = max(min(room, a.limitBytes()-others), size)
		if err := a.reserve(others+room, others+max(room, expected)); err != nil {
			return err
		}
		p.data, a.bytes = buffer.Grown(p.data, room), others+room
	}
	p.data = append(p.data, payload...)
	return nil
}

// scarceFreeBytes is covered by what the transport charges for any reader.
const scarceFreeBytes = 4 << 10

// freeBytes is how much the partials may take without a ticket.
func (a *assembly) freeBytes() int {
	if a.scarce {
		return scarceFreeBytes
	}
	return transport.LargeFrameBytes + partialBytes
}

// reserve waits until the connection may hold so many bytes. It will probably need expectedBytes in the end.
func (a *assembly) reserve(bytes, expectedBytes int) error {
	if a.scarce = !a.conn.HasRoomForInput(); bytes <= a.freeBytes() {
		return nil
	}
	if err := a.takeTicket(); err != nil || bytes <= max(a.shareBytes, transport.UnsizedFrameBytes) || a.shareBytes >= a.limitBytes() {
		return err
	}
	// A share that proves too small is given up during the wait for the largest. So only a modest size is taken on trust.
	if a.share != nil || int64(expectedBytes) > a.conn.Shared.MemoryBytes/64 {
		expectedBytes = a.limitBytes()
	}
	a.releaseShare()
	deadline, release, err := a.conn.HoldFrame(expectedBytes, true)
	if err == nil {
		a.share, a.shareBytes = release, expectedBytes
		a.setDeadline(deadline)
	}
	return err
}

func (a *assembly) takeTicket() error {
	if a.ticket != nil {
		return nil
	}
	deadline, release, err := a.conn.HoldFrame(transport.UnsizedFrameBytes, false)
	if err == nil {
		a.ticket = release
		a.setDeadline(deadline)
	}
	return err
}

// setDeadline keeps the deadline of a login, which is shorter.
func (a *assembly) setDeadline(deadline time.Time) {
	if a.conn.Session != nil {
		a.conn.Reader.Deadline, a.patience = deadline, time.Until(deadline)
	}
}

func (a *assembly) releaseShare() {
	if a.share != nil {
		a.share()
	}
	a.share, a.shareBytes = nil, 0
}

// pause is called when the broker stops reading to handle what it has read.
func (a *assembly) pause() {
	if a.ticket != nil {
		a.pausedAt = time.Now()
	}
}

// resume gives back the memory of the messages that have been handled. The time that they took is not held against the client.
func (a *assembly) resume() {
	finished := a.finished
	if a.finished = false; a.ticket == nil {
		return
	}
	if a.bytes <= transport.UnsizedFrameBytes {
		a.releaseShare()
	}
	switch deadline := &a.conn.Reader.Deadline; {
	case a.bytes <= a.freeBytes() && !a.bufferOnTicket:
		a.ticket()
		a.ticket, *deadline = nil, time.Time{}
	case finished, a.bytes <= a.freeBytes(): // what the ticket was held for has arrived
		*deadline = time.Now().Add(a.patience)
	case !deadline.IsZero():
		*deadline = deadline.Add(time.Since(a.pausedAt))
	}
}

// Lend implements wire.Lender.
func (a *assembly) Lend(needed bool) (bool, error) {
	if a.conn.BorrowInput() {
		return true, nil
	}
	if !needed {
		return false, nil
	}
	err := a.takeTicket()
	a.bufferOnTicket = err == nil
	return a.bufferOnTicket, err
}

// Return implements wire.Lender.
func (a *assembly) Return() {
	a.conn.ReturnInput()
	a.bufferOnTicket = false
}

func (a *assembly) dropLink(key linkKey) {
	if p := a.partials[key]; p != nil {
		a.bytes -= partialBytes + cap(p.data)
		delete(a.partials, key)
	}
}

func (a *assembly) dropChannel(number uint16) {
	for key := range a.partials {
		if key.channel == number {
			a.dropLink(key)
		}
	}
}

func (a *assembly) close() {
	a.partials, a.bytes = nil, 0
	a.resume()
}
