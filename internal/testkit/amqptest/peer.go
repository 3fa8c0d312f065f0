// Package amqptest is a bare AMQP client for tests. It does nothing by itself: a test grants each credit and gives each outcome.
package amqptest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/codec/amqp"
)

// patience bounds each read and write.
const patience = 30 * time.Second

// Peer is a connection with one session, on channel 0. One goroutine at a time may use it.
type Peer struct {
	Socket net.Conn
	// Opened is the broker's open frame, and Mechanisms its offer for SASL.
	Opened     *amqp.Open
	Mechanisms []string
	// Window is the incoming window that the next flow announces.
	Window uint32
	// Backlog has the frames that have been read, and that nothing has waited for.
	Backlog []Frame

	frames                                           *amqp.Reader
	framesSent, framesRead, nextDelivery, nextHandle uint32
	coordinator                                      *Link
}

// Frame is a frame from the broker.
type Frame struct {
	Channel uint16
	Body    amqp.Performative
	Payload []byte
}

// Options is what a peer says as it connects. The zero value logs in as anonymous.
type Options struct {
	User, Password, ContainerID string
	// Mechanism is PLAIN if there is a user, and otherwise ANONYMOUS. With "none", the peer skips SASL.
	Mechanism                         string
	Desired                           []string
	MaxFrameBytes, IdleMillis, Window uint32
}

// ErrLogin is SASL's refusal, which has no text of its own.
var ErrLogin = errors.New("SASL refuses the user name or the password")

// Dial connects, and begins the session. The caller closes the peer even after an error.
func Dial(address string, o Options) (*Peer, error) {
	socket, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return &Peer{}, err
	}
	return Open(socket, o)
}

// Open is Dial on a socket that is connected already.
func Open(socket net.Conn, o Options) (*Peer, error) {
	p := &Peer{Socket: socket, frames: amqp.NewReader(socket, nil), Window: cmp.Or(o.Window, 1<<30)}
	if o.Mechanism != "none" {
		if err := p.logIn(o); err != nil {
			return p, err
		}
	}
	err := p.exchangeHeaders(amqp.ProtocolHeader)
	if err == nil {
		err = p.Write(&amqp.Open{
			ContainerID: cmp.Or(o.ContainerID, rand.Text()), MaxFrameBytes: cmp.Or(o.MaxFrameBytes, amqp.MaxFrameBytes),
			ChannelMax: 255, IdleMillis: o.IdleMillis, Desired: o.Desired,
		}, &amqp.Begin{IncomingWindow: p.Window, OutgoingWindow: 1 << 30, HandleMax: 1 << 15})
	}
	if err == nil {
		p.Opened, err = Await[*amqp.Open](p, nil)
	}
	if err == nil {
		_, err = Await[*amqp.Begin](p, nil)
	}
	return p, err
}

func (p *Peer) exchangeHeaders(header string) error {
	if err := p.WriteBytes([]byte(header)); err != nil {
		return err
	}
	got, err := p.frames.ReadProtocolHeader()
	if err == nil && got != header {
		err = fmt.Errorf("the broker answered the header %q with %q", header, got)
	}
	return err
}

func (p *Peer) logIn(o Options) error {
	chosen := &amqp.SASLInit{Mechanism: cmp.Or(o.Mechanism, "ANONYMOUS")}
	if o.User != "" {
		chosen = &amqp.SASLInit{Mechanism: cmp.Or(o.Mechanism, "PLAIN"), Response: "\x00" + o.User + "\x00" + o.Password}
	}
	if err := cmp.Or(p.exchangeHeaders(amqp.SASLProtocolHeader), p.WriteBytes(amqp.AppendFrame(nil, amqp.SASLType, 0, chosen, nil))); err != nil {
		return err
	}
	offer, err := Await[*amqp.SASLMechanisms](p, nil)
	if err != nil {
		return err
	}
	p.Mechanisms = offer.Names
	outcome, err := Await[*amqp.SASLOutcome](p, nil)
	if err == nil && outcome.Code != amqp.SASLOK {
		err = ErrLogin
	}
	return err
}

// HangUp closes the socket without a close frame.
func (p *Peer) HangUp() {
	if p.Socket != nil {
		_ = p.Socket.Close() // a test may hang up twice
	}
}

// Close says goodbye, waits for the answer and hangs up.
func (p *Peer) Close() error {
	defer p.HangUp()
	if err := p.Write(&amqp.Close{}); err != nil {
		return err
	}
	_, err := Await[*amqp.Close](p, nil)
	return err
}

func (p *Peer) WriteBytes(b []byte) error {
	if err := p.Socket.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := p.Socket.Write(b)
	return err
}

// Write sends frames without payloads on channel 0, all in one write.
func (p *Peer) Write(bodies ...amqp.Performative) error {
	var frames []byte
	for _, body := range bodies {
		frames = amqp.AppendFrame(frames, amqp.AMQPType, 0, body, nil)
	}
	return p.WriteBytes(frames)
}

// Read returns the next frame from the socket. Its Body is nil if the frame is empty.
func (p *Peer) Read() (Frame, error) {
	if err := p.Socket.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return Frame{}, err
	}
	f, err := p.frames.Next()
	if err != nil || len(f.Body) == 0 {
		return Frame{}, err
	}
	kind, fields, payload, err := amqp.SplitBody(f.Body)
	if err != nil {
		return Frame{}, err
	}
	if kind == amqp.TransferFrame {
		p.framesRead++
	}
	body, err := amqp.Decode(kind, fields)
	return Frame{f.Channel, body, bytes.Clone(payload)}, err
}

// Ending is the error of a detach, an end or a close from the broker.
type Ending struct {
	Frame amqp.Descriptor
	Cause *amqp.Error
}

func (e Ending) Error() string { return fmt.Sprintf("%v with %v", e.Frame, e.Cause) }
func (e Ending) Unwrap() error { return e.Cause }

func endingOf(body amqp.Performative) (e Ending) {
	switch body := body.(type) {
	case *amqp.Detach:
		return Ending{amqp.DetachFrame, body.Error}
	case *amqp.End:
		return Ending{amqp.EndFrame, body.Error}
	case *amqp.Close:
		return Ending{amqp.CloseFrame, body.Error}
	}
	return e
}

// awaitFrame returns the first frame that matches, from the backlog or the socket. Any frame with an error ends the wait, as an Ending.
func (p *Peer) awaitFrame(matches func(Frame) bool) (Frame, error) {
	if i := slices.IndexFunc(p.Backlog, matches); i >= 0 {
		f := p.Backlog[i]
		p.Backlog = slices.Delete(p.Backlog, i, i+1)
		return f, nil
	}
	for {
		f, err := p.Read()
		if e := endingOf(f.Body); e.Cause != nil {
			return f, e
		} else if err != nil || matches(f) {
			return f, err
		} else if f.Body != nil {
			p.Backlog = append(p.Backlog, f)
		}
	}
}

// Await returns the first P that matches. matches may be nil.
func Await[P amqp.Performative](p *Peer, matches func(P) bool) (P, error) {
	f, err := p.awaitFrame(func(f Frame) bool {
		body, ok := f.Body.(P)
		return ok && (matches == nil || matches(body))
	})
	body, _ := f.Body.(P)
	return body, err
}

// Flow returns a flow with the session's state.
func (p *Peer) Flow() *amqp.Flow {
	return &amqp.Flow{NextIncomingID: amqp.Some(p.framesRead), IncomingWindow: p.Window, NextOutgoingID: p.framesSent, OutgoingWindow: 1 << 30}
}

// Sync waits until the broker has handled all that the peer has written. It begins and ends a session on the last channel.
func (p *Peer) Sync() error {
	frames := amqp.AppendFrame(nil, amqp.AMQPType, 255, &amqp.Begin{}, nil)
	if err := p.WriteBytes(amqp.AppendFrame(frames, amqp.AMQPType, 255, &amqp.End{}, nil)); err != nil {
		return err
	}
	for range 2 {
		if _, err := p.awaitFrame(func(f Frame) bool { return f.Channel == 255 }); err != nil {
			return err
		}
	}
	return nil
}
