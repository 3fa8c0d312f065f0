package stomp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/broker/activemq"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
)

// answer is a frame's place among the receipts and errors, which go out in the order of their frames.
type answer struct {
	frame int64
	// ready is set once the frame has taken effect or failed. reply is nil if the client is not to be told.
	ready bool
	reply *wire.Frame
	// then, if set, is called once the reply is in the outbox.
	then func()
}

const (
	// maxAnswers is how many answers may wait for an earlier one before the connection stops handling frames.
	maxAnswers = 16384
	// maxReceiptBytes bounds the memory of the answers that wait, since only their number is limited.
	maxReceiptBytes = 1024
)

// receipt is a frame's number on its connection, and the receipt that the frame asked for, if any.
type receipt struct {
	frame int64
	id    string
	asked bool
}

func receiptOf(f *wire.Frame, number int64) receipt {
	id, asked := f.Lookup("receipt")
	return receipt{number, id, asked}
}

func (c *connection) findAnswer(r receipt) (index int, found bool) {
	return slices.BinarySearchFunc(c.answers, r.frame, func(a answer, frame int64) int { return cmp.Compare(a.frame, frame) })
}

// answerFor returns the frame's entry in c.answers, and adds one if there is none. The pointer is valid until c.answers changes.
func (c *connection) answerFor(r receipt) *answer {
	i, found := c.findAnswer(r)
	if !found {
		c.answers = slices.Insert(c.answers, i, answer{frame: r.frame})
	}
	return &c.answers[i]
}

// finish tells the client how a frame went, if it asked or if it failed.
func (c *connection) finish(r receipt, err error) {
	if c.lastFrame > 0 && r.frame > c.lastFrame {
		return
	}
	i, placed := c.findAnswer(r)
	switch {
	case err != nil:
		*c.answerFor(r) = answer{frame: r.frame, ready: true, reply: errorFrame(err, r)}
	case placed && r.asked:
		c.answers[i].ready, c.answers[i].reply = true, &wire.Frame{Command: "RECEIPT", Headers: []wire.Header{{Name: "receipt-id", Value: r.id}}}
	case placed:
		c.answers[i].ready = true
	}
	if len(c.answers) >= maxAnswers {
		c.Resume()
	}
	for len(c.answers) > 0 && c.answers[0].ready {
		a := c.answers[0]
		c.answers[0], c.answers = answer{}, c.answers[1:]
		if a.reply != nil {
			c.answer(a.reply)
		}
		if a.frame == c.lastFrame {
			c.EndAfterRefusal()
		}
		if a.then != nil {
			a.then()
		}
	}
	if len(c.answers) == 0 && c.allAnswered != nil {
		close(c.allAnswered)
		c.allAnswered = nil
	}
}

// confirm is finish, once the connection's changes so far have taken effect and are committed.
func (c *connection) confirm(r receipt, err error) {
	if err == nil && r.asked {
		c.Session.ConfirmAcks(func() { c.finish(r, nil) })
	} else {
		c.finish(r, err)
	}
}

func (c *connection) answer(f *wire.Frame) { c.Answer(outgoing{frame: f}) }

func errorFrame(err error, r receipt) *wire.Frame {
	text := fmt.Sprintf("%.1000s", strings.ReplaceAll(activemq.Text(err), "\x00", ""))
	f := &wire.Frame{Command: "ERROR", Body: []byte(wellFormed(text) + "\n")}
	f.Add("message", text)
	f.Add("content-type", "text/plain")
	if r.asked {
		f.Add("receipt-id", r.id)
	}
	return f
}
