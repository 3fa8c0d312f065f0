package conn

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// patience ends a test that hangs.
const patience = 30 * time.Second

// socketPair returns the client's socket, with small buffers, and the peer's end of it.
func socketPair(t *testing.T) (*socket, *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	s, err := dialSocket(t.Context(), &brokerurl.Endpoint{
		Address: listener.Addr().String(), NoDelay: true, Linger: -1, SocketBuffer: 64 << 10, WriteTimeout: patience,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	peer, err := listener.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { peer.Close() })
	return s, peer
}

// A rig is a Conn whose goroutines have not started, so whatever reaches its peer was written inline.
type rig struct {
	*Conn
	t       *testing.T
	peer    *net.TCPConn
	decoder *openwire.Decoder
	lastID  int32
}

func newRig(t *testing.T) *rig {
	s, peer := socketPair(t)
	format := openwire.Format{Version: openwire.MaxVersion}
	c := &Conn{
		Config: &brokerurl.Config{SendTimeout: patience}, Endpoint: &brokerurl.Endpoint{}, socket: s, stream: s,
		encoder: openwire.NewEncoder(format), wake: make(chan struct{}, 1), calls: map[int32]Caller{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	t.Cleanup(func() { c.Abort(ErrClosed) })
	if err := peer.SetDeadline(time.Now().Add(patience)); err != nil {
		t.Fatal(err)
	}
	decoder := openwire.NewDecoder(peer, 0)
	decoder.SetFormat(format)
	return &rig{Conn: c, t: t, peer: peer, decoder: decoder}
}

func (r *rig) startWriter() { r.running.Go(func() { r.Fail(r.write(0)) }) }

// post sends a message under a cork, and reports whether the connection allowed one.
func (r *rig) post(bodyBytes int) (corked bool) {
	cork := r.Cork()
	defer cork.Release()
	if err := r.Post(&openwire.Message{Content: make([]byte, bodyBytes)}); err != nil {
		r.t.Error(err)
	}
	return cork != Cork{}
}

// wantFrames reads frames at the peer. Each must be whole, and have the next command id.
func (r *rig) wantFrames(count int) {
	r.t.Helper()
	for range count {
		command, err := r.decoder.Decode()
		if r.lastID++; err != nil {
			r.t.Fatalf("frame %d: %v", r.lastID, err)
		} else if id := command.Head().CommandID; id != r.lastID {
			r.t.Fatalf("frame %d has the id %d", r.lastID, id)
		}
	}
}

func TestLoneCallerWritesWithoutWakingTheWriter(t *testing.T) {
	r := newRig(t)
	// The deadline of the writer's last write has passed, as on any connection that has long been written inline.
	if err := r.socket.SetWriteDeadline(time.Now()); err != nil {
		t.Fatal(err)
	}
	r.post(100)
	cork := r.Cork()
	(&Subscription{Conn: r.Conn}).Acknowledge(&openwire.MessageDispatch{Message: &openwire.Message{}}, 1)
	cork.Release()
	r.wantFrames(2)
	if r.keepAlive(); len(r.wake) > 0 {
		t.Error("the writer was woken, or a keep-alive was queued although frames were written")
	}
	if r.keepAlive(); len(r.wake) == 0 {
		t.Error("no keep-alive was queued after a period without writes")
	}
}

func TestPeerThatStopsReadingHoldsUpNoCallerAndLosesNoByte(t *testing.T) {
	r := newRig(t)
	posted := 1
	for ; r.post(10_001); posted++ { // until the socket is full, and the rest of a frame waits for the writer
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.Call(ctx, &openwire.FlushCommand{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call returned %v", err)
	}
	r.startWriter()
	r.wantFrames(posted + 1)
}

func TestInlineAndOtherWritesKeepFramesInOrder(t *testing.T) {
	const senders, each = 4, 1000
	r := newRig(t)
	r.startWriter()
	var sending sync.WaitGroup
	defer sending.Wait()
	for sender := range uint64(senders) {
		sending.Go(func() {
			random := rand.New(rand.NewPCG(sender, 0))
			for range each {
				if room := r.Room(); room != nil {
					select {
					case <-room:
					case <-r.Done():
						return
					}
				}
				r.post(random.IntN(2 * maxInlineBytes >> random.IntN(12)))
				// The pauses let the connection fall idle often, so that it changes hands.
				time.Sleep(time.Duration(random.IntN(2)) * time.Microsecond)
			}
		})
	}
	defer r.Fail(ErrClosed)
	r.wantFrames(senders * each)
}

func TestWhatOthersQueueUnderACorkIsWritten(t *testing.T) {
	r := newRig(t)
	r.startWriter()
	cork := r.Cork()
	r.post(2 * maxInlineBytes)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	r.Shutdown(ended)
	cork.Release()
	r.wantFrames(2)
	select {
	case <-r.Done():
	case <-time.After(patience):
		t.Error("the connection outlives its shutdown")
	}
}

func TestFailedInlineWriteEndsTheConnection(t *testing.T) {
	r := newRig(t)
	if err := r.socket.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if err := r.Call(t.Context(), &openwire.FlushCommand{}); !IsLost(err) {
		t.Errorf("the call returned %v", err)
	}
}

func TestSharedOrEncryptedConnectionIsLeftToTheWriter(t *testing.T) {
	r := newRig(t)
	call := func(together int) (corked bool) {
		cork := r.Cork()
		for range together {
			if err := r.Request(&openwire.FlushCommand{}, make(answerChannel)); err != nil {
				t.Fatal(err)
			}
		}
		cork.Release()
		if err := r.writeQueued(); err != nil {
			t.Fatal(err)
		}
		if r.Cork() != (Cork{}) {
			t.Fatal("a connection with an unanswered call was corked")
		}
		clear(r.calls)
		return cork != Cork{}
	}
	call(2)
	for i := range loneCallsNeeded {
		if call(1) {
			t.Fatalf("the connection was corked %d calls after it was shared", i)
		}
	}
	if !call(1) {
		t.Error("a caller that has long been alone is still refused a cork")
	}
	if r.Endpoint.TLS = true; call(1) {
		t.Error("a connection with TLS was corked")
	}
}
