package keelmq

import (
	"context"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A caller is told the broker's answer, on the reading goroutine. It hears nothing if the conn fails.
type caller interface{ answer(err error) }

// request queues a command whose answer goes to waiting.
func (c *conn) request(command openwire.Command, waiting caller) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.enqueue(command, waiting)
}

// post queues a command that wants no answer. If the broker refuses it, the conn fails.
func (c *conn) post(command openwire.Command) error { return c.request(command, nil) }

// tidy queues a command that releases something. It does not matter if the broker refuses it, or if
// the conn has failed, which releases everything.
func (c *conn) tidy(command openwire.Command) { _ = c.request(command, nobody{}) }

type nobody struct{}

func (nobody) answer(error) {}

type answerChannel chan error

func (a answerChannel) answer(err error) { a <- err }

// call sends a command and waits for its answer, for at most the send timeout.
func (c *conn) call(ctx context.Context, command openwire.Command) error {
	return c.exchange(ctx, c.link.client.answerLimit(), nil, command)
}

// exchange is call with another limit. prepare, if not nil, runs with mu held just before the command is
// queued. A command that finds room is sent even if ctx has ended; its CommandID then is not 0.
func (c *conn) exchange(ctx context.Context, limit timeoutError, prepare func() error, command openwire.Command) error {
	timeout := time.After(limit.after)
	wait := func(room <-chan struct{}, answer answerChannel) error {
		var err error
		select {
		case <-room:
			return nil
		case err = <-answer:
			return err
		case <-c.ctx.Done():
			err = c.err
		case <-timeout:
			err = c.unanswered(limit)
		case <-ctx.Done():
			err = c.unanswered(contextError(ctx))
		}
		if len(answer) > 0 {
			return <-answer
		}
		return err
	}
	for room := c.room(); room != nil; room = c.room() {
		if err := wait(room, nil); err != nil {
			return err
		}
	}

	answer := make(answerChannel, 1)
	var err error
	c.mu.Lock()
	if prepare != nil {
		err = prepare()
	}
	if err == nil {
		err = c.enqueue(command, answer)
	}
	c.mu.Unlock()
	if err != nil {
		command.Head().CommandID = 0
		return err
	}
	defer c.forget(command.Head().CommandID)
	return wait(nil, answer)
}

// inDoubt reports whether the broker may have carried out a command for which exchange returned err.
func inDoubt(command openwire.Command, err error) bool {
	return err != nil && command.Head().CommandID != 0 && !isRefusal(err)
}

func (c *conn) unanswered(reason error) error {
	return fmt.Errorf("%w: %w: %v has not answered", ErrUnreachable, reason, c.endpoint)
}

func (c *conn) answer(commandID int32, err error) {
	if waiting := c.forget(commandID); waiting != nil {
		waiting.answer(err)
	}
}

// forget stops waiting for the answer to a command.
func (c *conn) forget(commandID int32) caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := c.calls[commandID]
	delete(c.calls, commandID)
	return waiting
}
