package openwire

import (
	"fmt"
	"sync"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

// outgoing is a command, or else a delivery that Encode turns into one.
type outgoing struct {
	command  wire.Command
	delivery model.Delivery
}

// Prepare implements transport.Protocol.
func (*connection) Prepare(d model.Delivery) (item outgoing, slow bool) {
	return outgoing{delivery: d}, false
}

// dispatch is where Encode builds the command for a delivery. It comes from a pool, so an idle connection holds none.
type dispatch struct {
	command wire.MessageDispatch
	message wire.Message
}

var dispatches = sync.Pool{New: func() any { return new(dispatch) }}

// Encode implements transport.Protocol.
func (c *connection) Encode(out *transport.FrameWriter, items []outgoing) (afterWrite func(), err error) {
	d := dispatches.Get().(*dispatch)
	defer func() {
		*d = dispatch{}
		dispatches.Put(d)
	}()
	now := time.Now().UnixMilli()
	for i := range items {
		cmd, large := items[i].command, false
		if cmd == nil {
			fillDispatch(&d.command, &d.message, &items[i].delivery, now)
			cmd, large = &d.command, d.command.Message != nil && len(d.message.Content) >= transport.WriteBufferBytes
		}
		var gap wire.Gap
		if large {
			out.Buf, gap, err = c.encoder.AppendSplit(out.Buf, cmd)
		} else {
			out.Buf, err = c.encoder.Append(out.Buf, cmd)
		}
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", nameOf(cmd), err)
		}
		if err := out.EndFrame(gap.Content, gap.At); err != nil {
			return nil, err
		}
	}
	c.SetEncoderBytes(c.encoder.HeldBytes())
	return nil, nil
}
