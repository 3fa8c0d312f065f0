package server

import (
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/memory"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func dialPeer(t *testing.T, s *Server) *wiretest.Peer {
	t.Helper()
	p, err := wiretest.Dial(s.OpenWireAddr())
	must(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

func holdings(t *testing.T, s *Server) (held memory.Holdings) {
	t.Helper()
	term, err := s.node.Lead(soon(t))
	must(t, err)
	term.Call(func(b *broker.Broker) { held = b.Memory.Pool.Holdings() })
	return held
}

func TestANewcomerIsRefusedByNameWhenMemoryIsUsedUp(t *testing.T) {
	for what, create := range map[string]func(s *Server, p *wiretest.Peer, i int64) error{
		"connections": func(s *Server, _ *wiretest.Peer, _ int64) error {
			p, err := wiretest.Dial(s.OpenWireAddr())
			if err == nil {
				t.Cleanup(func() { p.Close() })
			}
			return err
		},
		"consumers": func(_ *Server, p *wiretest.Peer, _ int64) error {
			_, err := p.Subscribe(wiretest.Queue("orders"), 1)
			return err
		},
		"producers": func(_ *Server, p *wiretest.Peer, _ int64) error {
			_, err := p.NewProducer()
			return err
		},
		"destinations": func(_ *Server, p *wiretest.Peer, i int64) error {
			name := wire.Destination{Kind: wire.TempQueue, Name: string(p.ID) + ":" + strconv.FormatInt(i, 10)}
			return p.Call(&wire.DestinationInfo{ConnectionID: p.ID, Destination: name})
		},
		"transactions": func(_ *Server, p *wiretest.Peer, i int64) error {
			return p.Call(&wire.TransactionInfo{TransactionID: wire.TransactionID{ConnectionID: p.ID, Value: i + 1}})
		},
	} {
		t.Run(what, func(t *testing.T) {
			s := mustStart(t, configure(t, "memory: 32MiB"))
			p := dialPeer(t, s)
			var err error
			for i := int64(0); err == nil && i < 20_000; i++ {
				err = create(s, p, i)
			}
			wantError(t, err, wire.ClassResourceAllocation, "no memory for more "+what, `share "clients"`, "raise memory")
			must(t, p.Call(&wire.FlushCommand{}))
		})
	}
}

func TestClosedConnectionsGiveTheirMemoryBack(t *testing.T) {
	s := mustStart(t, configure(t, "memory: 32MiB"))
	var peers []*wiretest.Peer
	for range 1000 {
		if p, err := wiretest.Dial(s.OpenWireAddr()); err == nil {
			peers = append(peers, p)
		}
	}
	if len(peers) == 1000 {
		t.Error("no connection was refused")
	}
	for _, p := range peers {
		p.Close()
	}
	for ctx := soon(t); holdings(t, s).Total() != 0; time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("the pool still holds %+v", holdings(t, s))
		}
	}
	dialPeer(t, s)
}

func TestStoredQueuesOpenAndDrainWithTooLittleMemory(t *testing.T) {
	const queues = 6000
	cfg := configure(t, "")
	cfg.Logger = slog.New(slog.DiscardHandler)
	s := mustStart(t, cfg)
	p := dialPeer(t, s)
	producer, err := p.NewProducer()
	must(t, err)
	for i := range queues {
		must(t, p.Post(producer.Message(wiretest.Queue("orders."+strconv.Itoa(i)), nil)))
	}
	must(t, p.Call(producer.Message(wiretest.Queue("last"), []byte("kept"))))
	must(t, s.Close())

	cfg.Settings = map[string]string{"memory": "32MiB"}
	s = mustStart(t, cfg)
	if held := holdings(t, s); int64(held.Total()) <= memory.Clients.Of(32<<20) {
		t.Fatalf("the queues fit: %+v", held)
	}
	p = dialPeer(t, s)
	_, err = p.Subscribe(wiretest.Queue("new"), 1)
	wantError(t, err, "no memory for more destinations")
	// Java subscribes to these before it does anything else.
	_, err = p.Subscribe(wire.Destination{Kind: wire.Topic, Name: "ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic"}, 1000)
	must(t, err)
	_, err = p.Subscribe(wiretest.Queue("last"), 1)
	must(t, err)
	if d, err := p.Receive(); err != nil || string(d.Message.Content) != "kept" {
		t.Errorf("got %+v and the error %v", d, err)
	}
}
