package transport_test

import (
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/transport"
)

// briefProtocol ends its connection right after the handshake.
type briefProtocol struct {
	transport.Protocol[int, int] // nil, for the methods that are never reached
	conn                         *transport.Conn[int]
	encode                       func()
}

func (p *briefProtocol) Open() error {
	if err := p.conn.AwaitLeader(); err != nil {
		return err
	}
	if err := p.conn.EndHandshake(0, 0); err != nil {
		return err
	}
	return io.ErrUnexpectedEOF
}

func (*briefProtocol) Close(error) {}

func (p *briefProtocol) Encode(*transport.FrameWriter, []int) (func(), error) {
	p.encode()
	return nil, nil
}

type inlineSocket struct{ net.Conn }

func (inlineSocket) TryWrite(p []byte) int { return len(p) }

// logHook calls a function for each line of a log.
type logHook func()

func (f logHook) Write(line []byte) (int, error) {
	f()
	return len(line), nil
}

func TestInlineWriteAtAConnectionsEndLeavesNoCharge(t *testing.T) {
	shared := startLone(t, nil, func() error { return nil }).shared
	p, encoding, ended := &briefProtocol{}, make(chan struct{}), make(chan struct{})
	p.encode = func() {
		close(encoding)
		select {
		case <-ended:
		case <-time.After(100 * time.Millisecond): // Run rightly waits for this write
		}
		p.conn.SetEncoderBytes(1000)
	}
	// The connection's end is logged once its writer has stopped. A late confirmation comes just then.
	var confirming sync.WaitGroup
	shared.Logger = slog.New(slog.NewTextHandler(logHook(func() {
		confirming.Go(func() { _ = p.conn.Locked(func() { p.conn.Answer(1) }) }) // the term lasts
		<-encoding
	}), nil))
	ours, theirs := net.Pipe()
	defer theirs.Close()
	transport.Run(t.Context(), shared, inlineSocket{ours}, "brief", func(c *transport.Conn[int]) transport.Protocol[int, int] {
		p.conn = c
		return p
	})
	close(ended)
	confirming.Wait()
	must(shared.Node.Lead(t.Context())).Call(func(b *broker.Broker) {
		if bytes := b.Memory.Pool.Holdings().ByKind[memory.Connections]; bytes != 0 {
			t.Errorf("%d bytes are still charged", bytes)
		}
	})
}
