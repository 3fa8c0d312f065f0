package amqp

import (
	"cmp"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

// request is a frame, with whatever work on it could be done outside the broker's lock.
// The three frames that come with each message are held in place, so that decoding them allocates nothing.
type request struct {
	kind    wire.Descriptor
	channel uint16
	// ends is set for a transfer that ends a delivery. The transfer then has the fields of the
	// whole delivery, and unless the delivery was aborted, either message or err is set.
	ends        bool
	flow        wire.Flow
	transfer    wire.Transfer
	disposition wire.Disposition
	other       wire.Performative

	message *model.Message
	// spec is what the source of an attach asks for, unless err is set.
	spec *model.ConsumerSpec
	err  error
}

// IsSend implements transport.Protocol.
func (*connection) IsSend(r *request) bool { return r.message != nil }

// Paused implements transport.Protocol.
func (c *connection) Paused(next *request) bool {
	if c.closing || c.failure != nil || c.Session.Closed() {
		return false
	}
	return c.confirming || next.spec != nil && c.Session.AwaitsSends()
}

// Drained implements transport.Idler.
func (c *connection) Drained() bool {
	return c.frames.Buffered() == 0 && c.failure == nil && c.assembly.isEmpty()
}

// Idle implements transport.Idler.
func (c *connection) Idle() {
	c.frames.Release()
	c.SetDecoderBytes(0)
}

// gatheredBatchBytes is the size from which a batch takes no further read.
const gatheredBatchBytes = 192 << 10

// Decode implements transport.Protocol.
func (c *connection) Decode(batch []request) ([]request, error) {
	if c.failure != nil {
		return batch, c.failure
	}
	if c.assembly.bufferOnTicket && c.frames.Buffered() == 0 {
		c.frames.Release()
	}
	c.assembly.resume()
	c.frames.ExpectsMuch = c.Reader.Gathering()
	defer c.assembly.pause()
	// A batch goes on over several reads of a gathered stream, so that one sync covers all that has gathered.
	spareBytes := 0
	if c.frames.ExpectsMuch && c.frames.IsLarge() {
		spareBytes = gatheredBatchBytes
	}
	c.SetDecoderBytes(c.frames.HeldBytes() + c.assembly.bytes + spareBytes)
	hasNext := func() bool { return c.frames.Ready() || spareBytes > 0 && c.Reader.HasGathered(wire.MaxFrameBytes/8) }
	var now int64
	for more := true; more; more = len(batch) < transport.MaxBatch && !c.assembly.finished && hasNext() {
		f, err := c.frames.Next()
		if err != nil {
			return batch, err
		}
		if len(f.Body) == 0 {
			continue
		}
		if now == 0 {
			now = time.Now().UnixMilli()
		}
		batch = append(batch, request{channel: f.Channel})
		r := &batch[len(batch)-1]
		if err := c.decode(r, f, now); err != nil {
			return batch[:len(batch)-1], err
		}
		if r.kind == wire.CloseFrame {
			return batch, transport.ErrGoodbye
		}
		if spareBytes -= len(f.Body); r.other != nil { // such a frame may alias the buffer
			spareBytes = 0
		}
	}
	return batch, c.paceReads(batch)
}

// A client that has so many sends without an outcome, or grants so much credit at once, does not wait for each.
const (
	pipelinedSends = 8
	ampleCredit    = 100
	// pipeliningLasts is for how many more sends a client counts as such, since each commit answers all that it has sent.
	pipeliningLasts = 64
)

// paceReads lets a fast stream gather in the socket, unless its client waits for an answer to one of the frames.
// Most clients write each frame by itself, and waking for each would cost more than handling it.
func (c *connection) paceReads(batch []request) error {
	inFlight := c.inFlight
	c.inFlight = 0
	for i := range batch {
		r := &batch[i]
		switch {
		case r.disposition.Settled, r.transfer.Settled:
		case r.kind == wire.TransferFrame && c.pipelining > 0:
		case r.kind == wire.FlowFrame && r.flow.Credit.Or(r.flow.IncomingWindow) >= ampleCredit && !r.flow.Drain && !r.flow.Echo:
		default:
			return c.Reader.Awaited()
		}
	}
	return c.Reader.StreamedAhead(len(batch), inFlight)
}

func (c *connection) decode(r *request, f wire.Frame, now int64) error {
	if f.Type != wire.AMQPType {
		return wire.FramingError.Errorf("a SASL frame came after the connection had opened")
	}
	kind, fields, payload, err := wire.SplitBody(f.Body)
	if err != nil {
		return err
	}
	switch r.kind = kind; kind {
	case wire.TransferFrame:
		if err := r.transfer.Decode(fields); err != nil {
			return err
		}
		return c.decodeTransfer(r, payload, now)
	case wire.DispositionFrame:
		return r.disposition.Decode(fields)
	case wire.FlowFrame:
		return r.flow.Decode(fields)
	}
	if r.other, err = wire.Decode(kind, fields); err != nil {
		return err
	}
	switch p := r.other.(type) {
	case *wire.Attach:
		if p.Role == wire.Receiver {
			r.spec, r.err = specOf(p)
		}
	case *wire.Detach:
		c.assembly.dropLink(linkKey{r.channel, p.Handle})
	case *wire.End:
		c.assembly.dropChannel(r.channel)
	case *wire.Close:
		c.closedWithError = p.Error != nil
	case *wire.Begin:
	default:
		return wire.IllegalState.Errorf("%v came after the connection had opened", kind)
	}
	return nil
}

func (c *connection) decodeTransfer(r *request, payload []byte, now int64) error {
	encoded, err := c.assembly.add(r, payload)
	switch {
	case err != nil || !r.ends || r.err != nil || r.transfer.Aborted:
		return err
	case r.transfer.Format != 0:
		r.err = wire.NotImplemented.Errorf("the message has the format %#x, and KeelMQ knows only the standard format, 0", r.transfer.Format)
		return nil
	}
	if r.message, r.err = convert.FromAMQP(encoded, now, int(c.Shared.MaxFrameBytes)-convert.SlackBytes); r.err == nil {
		// No link has this handle, so the broker keeps no sequence numbers. AMQP's clients never send a message again under the same number.
		c.sent++
		r.message.ID.Producer, r.message.ID.Sequence = model.Handle{Connection: c.id, Session: -1, Value: 1}, c.sent
	}
	return nil
}

// Handle implements transport.Protocol.
func (c *connection) Handle(r request) {
	if c.failure != nil || c.Session.Closed() || r.kind == wire.CloseFrame {
		return
	}
	if begin, ok := r.other.(*wire.Begin); ok {
		c.begin(r.channel, begin)
		return
	}
	switch ch := c.channels[r.channel]; {
	case ch == nil:
		c.fail(wire.IllegalState.Errorf("%v came on channel %d, which has no session", r.kind, r.channel))
	case r.kind == wire.EndFrame:
		ch.end(r.other.(*wire.End))
	case ch.ended: // the client has not yet heard of that
		c.failTransaction(cmp.Or(r.transfer.State.TxID, r.disposition.State.TxID), errSessionEnded)
	case r.kind == wire.TransferFrame:
		ch.transfer(&r)
	case r.kind == wire.DispositionFrame:
		ch.dispose(&r.disposition)
	case r.kind == wire.FlowFrame:
		ch.flow(&r.flow)
	case r.kind == wire.AttachFrame:
		ch.attach(r.other.(*wire.Attach), r.spec, r.err)
	default:
		ch.detach(r.other.(*wire.Detach))
	}
	c.checkUnanswered()
}
