package conn

import (
	"context"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Caller receives the broker's answer to a command, on the reading goroutine. err is not nil if the answer
// is an exception. If the connection fails first, Answer is not called.
type Caller interface {
	Answer(reply openwire.Reply, err error)
}

// Request queues a command whose answer goes to caller. It does not wait for room in the write queue.
func (c *Conn) Request(command openwire.Command, caller Caller) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.enqueue(command, caller)
}

// Post queues a command that asks for no answer. If the broker refuses the command, the connection fails.
func (c *Conn) Post(command openwire.Command) error { return c.Request(command, nil) }

// CleanUp queues a command that releases something in the broker, and ignores the outcome. A refusal does
// not matter, and a connection that has failed has released everything.
func (c *Conn) CleanUp(command openwire.Command) { _ = c.Request(command, ignoreAnswer{}) }

type ignoreAnswer struct{}

func (ignoreAnswer) Answer(openwire.Reply, error) {}

type answerChannel chan error

func (a answerChannel) Answer(_ openwire.Reply, err error) { a <- err }

// Call sends a command and waits for its answer, for at most the send timeout.
func (c *Conn) Call(ctx context.Context, command openwire.Command) error {
	return c.exchange(ctx, c.Config.AnswerLimit(), nil, command)
}

// exchange is Call with a limit of its own. prepare, if not nil, runs under mu just before the command is
// queued. If the write queue has room, the command is sent even if ctx has ended. Afterwards the command's
// CommandID is 0 if it was not sent.
func (c *Conn) exchange(ctx context.Context, limit wait.TimeoutError, prepare func() error, command openwire.Command) error {
	timeout := time.After(limit.After)
	await := func(room <-chan struct{}, answer answerChannel) error {
		var err error
		select {
		case <-room:
			return nil
		case err = <-answer:
			return err
		case <-c.ctx.Done():
			err = c.err
		case <-timeout:
			err = c.Unanswered(limit)
		case <-ctx.Done():
			err = c.Unanswered(wait.ContextError(ctx))
		}
		if len(answer) > 0 {
			return <-answer
		}
		return err
	}
	for room := c.Room(); room != nil; room = c.Room() {
		if err := await(room, nil); err != nil {
			return err
		}
	}

	answer := make(answerChannel, 1)
	var err error
	cork := c.Cork()
	c.mu.Lock()
	if prepare != nil {
		err = prepare()
	}
	if err == nil {
		err = c.enqueue(command, answer)
	}
	c.mu.Unlock()
	cork.Release()
	if err != nil {
		command.Head().CommandID = 0
		return err
	}
	defer c.Forget(command.Head().CommandID)
	return await(nil, answer)
}

// InDoubt reports whether the broker may have carried out a command for which Call returned err.
func InDoubt(command openwire.Command, err error) bool {
	return err != nil && command.Head().CommandID != 0 && !IsRefusal(err)
}

// Unanswered returns the error for a wait for the broker that ended for the given reason.
func (c *Conn) Unanswered(reason error) error {
	return fmt.Errorf("%w: %w: %v has not answered", ErrUnreachable, reason, c.Endpoint)
}

// Forget stops waiting for the answer to a command, and returns its Caller or nil.
func (c *Conn) Forget(commandID int32) Caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	caller := c.calls[commandID]
	delete(c.calls, commandID)
	return caller
}
