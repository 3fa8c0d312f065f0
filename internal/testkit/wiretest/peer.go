// Package wiretest has both ends of an OpenWire connection, for tests. A Peer is a bare client, and Listen runs a
// scripted broker. Each sends exactly what it is told to, so it can also misbehave.
package wiretest

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Patience bounds every read and write.
const Patience = 60 * time.Second

// Peer is one connection. It belongs to one goroutine.
type Peer struct {
	net.Conn
	ID openwire.ConnectionID

	out      *bufio.Writer
	encoder  *openwire.Encoder
	decoder  *openwire.Decoder
	frame    []byte
	commands int32
	objects  int64
	// early holds the commands that arrived while Call waited for its answer.
	early []openwire.Command
}

// Exception is an error that the broker sent.
type Exception struct{ *openwire.Throwable }

func (e Exception) Error() string { return e.String() }

var connections atomic.Int64

// Negotiate opens a socket and agrees on a format. The peer sends no keep-alives.
func Negotiate(addr string, maxInactivity time.Duration) (*Peer, error) {
	socket, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		return nil, err
	}
	p := &Peer{
		Conn: socket, out: bufio.NewWriter(socket),
		ID: openwire.ConnectionID(fmt.Sprintf("ID:wiretest-%d-%d", time.Now().UnixNano(), connections.Add(1))),
	}
	if err := p.negotiate(maxInactivity); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return p, nil
}

func (p *Peer) negotiate(maxInactivity time.Duration) error {
	offer := openwire.DefaultOffer()
	offer.MaxInactivity, offer.InitialDelay = maxInactivity, 0
	err := p.SetDeadline(time.Now().Add(Patience))
	var terms openwire.Terms
	if err == nil {
		p.decoder, terms, _, err = conn.Handshake(p.Conn, offer)
	}
	if err != nil {
		return err
	}
	// The peer writes and reads frames of any size, whatever was agreed.
	terms.MaxFrameBytes = 0
	p.decoder.SetMaxFrameBytes(0)
	p.encoder = openwire.NewEncoder(terms.Format)
	return nil
}

// Dial negotiates and logs in, with no limit on inactivity.
func Dial(addr string) (*Peer, error) {
	p, err := Negotiate(addr, 0)
	if err != nil {
		return nil, err
	}
	if err := p.LogIn(); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// LogIn opens the connection under p.ID.
func (p *Peer) LogIn() error {
	return p.Call(&openwire.ConnectionInfo{ConnectionID: p.ID, ClientID: string(p.ID)})
}

// Post queues a command. Flush, Call and Next send what is queued.
func (p *Peer) Post(cmd openwire.Command) (err error) {
	p.commands++
	cmd.Head().CommandID = p.commands
	var gap openwire.Gap
	if p.frame, gap, err = p.encoder.AppendSplit(p.frame[:0], cmd); err != nil {
		return err
	}
	if len(p.frame)+len(gap.Content) > p.out.Available() {
		err = p.SetWriteDeadline(time.Now().Add(Patience))
	}
	for _, piece := range [][]byte{p.frame[:gap.At], gap.Content, p.frame[gap.At:]} {
		if err == nil {
			_, err = p.out.Write(piece)
		}
	}
	return err
}

// Flush sends what is queued.
func (p *Peer) Flush() error {
	return errors.Join(p.SetDeadline(time.Now().Add(Patience)), p.out.Flush())
}

func (p *Peer) read() (openwire.Command, error) {
	for {
		if !p.decoder.Ready() {
			if err := p.Flush(); err != nil {
				return nil, err
			}
		}
		switch cmd, err := p.decoder.Decode(); cmd.(type) {
		case *openwire.BrokerInfo, *openwire.KeepAliveInfo:
		default:
			return cmd, err
		}
	}
}

// Next returns the broker's next command, other than its greeting and keep-alives.
func (p *Peer) Next() (openwire.Command, error) {
	if len(p.early) == 0 {
		return p.read()
	}
	cmd := p.early[0]
	p.early[0], p.early = nil, p.early[1:]
	return cmd, nil
}

// Pending is how many commands arrived during calls and wait for Next.
func (p *Peer) Pending() int { return len(p.early) }

// Call sends a command and waits for its answer. A refusal is an Exception.
func (p *Peer) Call(cmd openwire.Command) error {
	cmd.Head().ResponseRequired = true
	if err := p.Post(cmd); err != nil {
		return err
	}
	for {
		got, err := p.read()
		if err != nil {
			return err
		}
		if reply, ok := got.(openwire.Reply); !ok || reply.RequestID() != cmd.Head().CommandID {
			p.early = append(p.early, got)
		} else if refusal, ok := got.(*openwire.ExceptionResponse); ok {
			return Exception{refusal.Exception}
		} else {
			return nil
		}
	}
}

// Producer numbers messages.
type Producer struct {
	ID       openwire.ProducerID
	Sequence int64
}

// NewProducer opens a producer that can send anywhere.
func (p *Peer) NewProducer() (*Producer, error) {
	p.objects++
	id := openwire.ProducerID{ConnectionID: p.ID, SessionID: -1, Value: p.objects}
	return &Producer{ID: id}, p.Call(&openwire.ProducerInfo{ProducerID: id})
}

// Message returns the producer's next message, which is persistent.
func (p *Producer) Message(to openwire.Destination, body []byte) *openwire.Message {
	p.Sequence++
	return &openwire.Message{
		BodyType: openwire.BodyBytes, Content: body, Persistent: true, Priority: 4, Destination: to,
		ProducerID: p.ID, MessageID: openwire.MessageID{ProducerID: p.ID, ProducerSequenceID: p.Sequence},
	}
}

// Subscribe opens a consumer.
func (p *Peer) Subscribe(from openwire.Destination, prefetch int32) (openwire.ConsumerID, error) {
	p.objects++
	id := openwire.ConsumerID{ConnectionID: p.ID, SessionID: -1, Value: p.objects}
	return id, p.Call(&openwire.ConsumerInfo{ConsumerID: id, Destination: from, PrefetchSize: prefetch})
}

// Receive returns the next command, which must be a delivery.
func (p *Peer) Receive() (*openwire.MessageDispatch, error) {
	cmd, err := p.Next()
	if err != nil {
		return nil, err
	}
	if failure, ok := cmd.(*openwire.ConnectionError); ok {
		return nil, Exception{failure.Exception}
	}
	dispatch, ok := cmd.(*openwire.MessageDispatch)
	if !ok {
		return nil, fmt.Errorf("expected a delivery, got %T", cmd)
	}
	return dispatch, nil
}

// Ack returns the acknowledgement of one delivery.
func Ack(d *openwire.MessageDispatch, kind openwire.AckType) *openwire.MessageAck {
	return new(conn.Ack(d, kind))
}

// Queue names a queue.
func Queue(name string) openwire.Destination {
	return openwire.Destination{Kind: openwire.Queue, Name: name}
}
