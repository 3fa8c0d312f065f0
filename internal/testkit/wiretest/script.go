package wiretest

import (
	"crypto/tls"
	"net"
	"sync"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A BrokerEnd is the broker's end of one connection.
type BrokerEnd struct {
	net.Conn
	mu      sync.Mutex
	encoder *openwire.Encoder
}

// A Script sees each command, and returns true to have it answered with success.
type Script func(b *BrokerEnd, command openwire.Command) bool

func (b *BrokerEnd) Frame(command openwire.Command) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	frame, err := b.encoder.Append(nil, command)
	if err != nil {
		panic(err)
	}
	return frame
}

func (b *BrokerEnd) Send(command openwire.Command) { _, _ = b.Write(b.Frame(command)) }

// Refuse answers a command with an exception. It returns false, for a Script to return.
func (b *BrokerEnd) Refuse(command openwire.Command, class, text string) bool {
	b.Send(&openwire.ExceptionResponse{CorrelationID: command.Head().CommandID, Exception: &openwire.Throwable{Class: class, Message: text}})
	return false
}

// Dispatch returns a delivery from the queue "q", with a body of the given size.
func Dispatch(id openwire.ConsumerID, sequence int64, bytes int) *openwire.MessageDispatch {
	producer := openwire.ProducerID{ConnectionID: "peer", SessionID: 1, Value: 1}
	return &openwire.MessageDispatch{ConsumerID: id, Destination: Queue("q"), Message: &openwire.Message{
		BodyType: openwire.BodyBytes, Content: make([]byte, bytes), Destination: Queue("q"), Persistent: true,
		MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: sequence, BrokerSequenceID: sequence},
	}}
}

// Listen runs a scripted broker on loopback until the test ends, for what a real broker cannot be made to do on
// demand. provider is the name that it gives itself, such as "KeelMQ". config may be nil.
func Listen(t testing.TB, provider string, config *tls.Config, s Script) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close() // the test is over
		running.Wait()
	})
	running.Go(func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { serve(&BrokerEnd{Conn: c}, provider, s) })
		}
	})
	return listener.Addr().String()
}

func serve(b *BrokerEnd, provider string, s Script) {
	defer func() { _ = b.Close() }() // the script may have closed it
	decoder := openwire.NewDecoder(b, 0)
	theirs, err := decoder.ReadOffer() // like Artemis, it waits for the client's
	if err != nil {
		return
	}
	ours := openwire.DefaultOffer()
	ours.ProviderName = provider
	offer, _ := openwire.AppendOffer(nil, ours)
	terms, _ := openwire.Negotiate(ours, theirs)
	b.encoder = openwire.NewEncoder(terms.Format)
	decoder.SetFormat(terms.Format)
	for _, err = b.Write(offer); err == nil; {
		var command openwire.Command
		if command, err = decoder.Decode(); err == nil && s(b, command) && command.Head().ResponseRequired {
			b.Send(&openwire.Response{CorrelationID: command.Head().CommandID})
		}
	}
}
