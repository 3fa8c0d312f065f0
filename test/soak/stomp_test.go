//go:build interop && linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/stomp"
)

// stompClient speaks STOMP 1.2. Its methods take headers as names and values in turn.
type stompClient struct {
	book   *ledger
	socket net.Conn
	// answers has the frames that somebody waits for, and is closed with the socket.
	answers chan *stomp.Frame
	// subscription is the id of the last one.
	subscription string
}

func (c *stompClient) connect(_ context.Context, addr, clientID string) (err error) {
	if c.socket, err = net.DialTimeout("tcp", addr, patience); err != nil {
		return err
	}
	c.answers = make(chan *stomp.Frame, 2)
	go c.read()
	if err := c.call("CONNECT", "", "accept-version", "1.2", "client-id", clientID, "heart-beat", "0,1000"); err != nil {
		c.hangUp()
		return err
	}
	return nil
}

func (c *stompClient) read() {
	defer close(c.answers)
	d := stomp.NewDecoder(c.socket, 4<<20)
	d.Version = stomp.V12
	for {
		f, err := d.Decode()
		if err != nil {
			return
		}
		// A write fails only with the socket, which the next read finds. An ACK that follows its UNSUBSCRIBE gets an ERROR that nobody awaits.
		switch id, subscription := f.Get("ack"), f.Get("subscription"); {
		case subscription == "answers" || f.Get("receipt-id") != "":
			c.answers <- f
		case subscription == "transacted":
			c.book.arrived(string(f.Body))
			_ = errors.Join(c.post("BEGIN", "", "transaction", id), c.post("ACK", "", "id", id, "transaction", id), c.post("COMMIT", "", "transaction", id))
		case f.Command == "MESSAGE":
			c.book.arrived(string(f.Body))
			_ = c.post("ACK", "", "id", id)
		}
	}
}

func (c *stompClient) post(command, body string, headers ...string) error {
	f := &stomp.Frame{Command: command}
	for pair := range slices.Chunk(headers, 2) {
		if pair[1] != "" {
			f.Add(pair[0], pair[1])
		}
	}
	if err := c.socket.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := c.socket.Write(append(append(stomp.AppendHead(nil, f, stomp.V12), body...), 0))
	return err
}

func (c *stompClient) call(command, body string, headers ...string) error {
	if err := c.post(command, body, append(headers, "receipt", "r")...); err != nil {
		return err
	}
	return c.awaitAnswer()
}

func (c *stompClient) awaitAnswer() error {
	select {
	case f := <-c.answers:
		if f == nil {
			return net.ErrClosed
		} else if f.Command == "ERROR" {
			return errors.New(f.Get("message"))
		}
		return nil
	case <-time.After(patience):
		return errors.New("no answer")
	}
}

// stompName turns queue://work into /queue/work.
func stompName(name string) string { return "/" + strings.Replace(name, "://", "/", 1) }

func stompHeaders(m message) []string {
	headers := []string{"destination", stompName(m.to), "tag", m.tag, "persistent", strconv.FormatBool(!m.nonPersistent)}
	if m.ttl > 0 {
		headers = append(headers, "expires", fmt.Sprint(time.Now().Add(m.ttl).UnixMilli()))
	}
	if m.delay > 0 {
		headers = append(headers, "AMQ_SCHEDULED_DELAY", fmt.Sprint(m.delay.Milliseconds()))
	}
	if m.keyed {
		headers = append(headers, "_AMQ_DUPL_ID", m.label)
	}
	return headers
}

func (c *stompClient) send(m message) error { return c.call("SEND", m.body(), stompHeaders(m)...) }

func (c *stompClient) transact(commit bool, messages []message) error {
	err, end := c.post("BEGIN", "", "transaction", "t"), "ABORT"
	for _, m := range messages {
		err = errors.Join(err, c.post("SEND", m.body(), append(stompHeaders(m), "transaction", "t")...))
	}
	if commit {
		end = "COMMIT"
	}
	return errors.Join(err, c.call(end, "", "transaction", "t"))
}

func (c *stompClient) listen(s source) error {
	if c.subscription = "plain"; s.transacted {
		c.subscription = "transacted"
	}
	return c.call("SUBSCRIBE", "", "id", c.subscription, "destination", stompName(s.from), "selector", s.selector(),
		"activemq.subscriptionName", s.durable, "ack", "client-individual", "activemq.prefetchSize", "10")
}

func (c *stompClient) stopListening() error { return c.call("UNSUBSCRIBE", "", "id", c.subscription) }

func (c *stompClient) unsubscribe(durable string) error {
	return c.call("UNSUBSCRIBE", "", "activemq.subscriptionName", durable)
}

func (c *stompClient) ask() error {
	const answers = "/temp-queue/answers"
	return errors.Join(
		c.call("SUBSCRIBE", "", "id", "answers", "destination", answers),
		c.post("SEND", "?", "destination", stompName(questions), "reply-to", answers),
		c.awaitAnswer(),
	)
}

func (c *stompClient) close() error {
	defer c.hangUp()
	return c.call("DISCONNECT", "")
}

func (c *stompClient) hangUp() {
	c.socket.Close()
	for range c.answers {
	}
}
