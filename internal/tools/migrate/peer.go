package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
)

// A peer is the source or the target of a migration, over one connection.
//
// All the work happens on the caller's goroutine. The connection's reader hands over one command at a time,
// and a method that waits for an answer passes the deliveries that arrive first to their consumers. So
// messages never pile up in memory: they wait in the socket's buffers.
type peer struct {
	broker  *brokerurl.Config
	name    string
	conn    *conn.Conn
	timeout time.Duration

	// What the broker has said without being asked.
	info     *openwire.BrokerInfo
	keelMQ   bool
	durables *openwire.BrokerSubscriptionInfo

	// greeted is set once KeelMQ has shown that it has the migration service.
	greeted bool
	// producer and replies are opened when first needed. onReply gets the messages of replies.
	producer openwire.ProducerID
	replies  openwire.Destination
	onReply  func(*openwire.Message)
	// The broker's clock read clock at some moment between clockAfter and clockBefore.
	clock                   int64
	clockAfter, clockBefore time.Time

	ctx     context.Context // ends, with the cause, when the connection does
	fail    context.CancelCauseFunc
	watcher sync.WaitGroup
	in      chan openwire.Command

	pending   map[int32]func(openwire.Reply) error
	consumers map[int64]func(*openwire.MessageDispatch) error
}

// idPrefix starts the ids of a migration's connections.
const idPrefix = model.MigrationConnectionPrefix

// lostError is a failure that a new connection may cure.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

// refusal is an exception from a broker.
type refusal struct {
	by *peer
	*openwire.Throwable
}

func (r refusal) Error() string {
	return fmt.Sprintf("%s refused: %s", r.by.name, r.by.broker.Redact(r.Message))
}

// cannot returns a refusal for something that the broker does not allow, although it has not said so.
func (c *peer) cannot(reason string) error { return refusal{c, &openwire.Throwable{Message: reason}} }

// dial connects to the first address that answers. It does not log in.
func dial(ctx context.Context, b *brokerurl.Config, timeout time.Duration) (*peer, error) {
	var failures []error
	for _, e := range b.Endpoints {
		c := &peer{
			broker: b, name: e.String(), timeout: timeout, in: make(chan openwire.Command, 1),
			pending: map[int32]func(openwire.Reply) error{}, consumers: map[int64]func(*openwire.MessageDispatch) error{},
		}
		c.ctx, c.fail = context.WithCancelCause(ctx)
		dialCtx, cancel := context.WithTimeout(ctx, timeout)
		var err error
		c.conn, err = conn.Dial(dialCtx, b, &e, new(conn.Identity), c.handOver)
		if cancel(); err != nil {
			c.fail(err)
			failures = append(failures, fmt.Errorf("cannot reach %s: %w", c.name, err))
			continue
		}
		c.watcher.Go(c.watch)
		if err = c.await(func() bool { return c.info != nil }); err == nil {
			return c, nil
		}
		c.drop()
		failures = append(failures, err)
	}
	return nil, lostError{errors.Join(failures...)}
}

// watch ends the peer's context when the connection fails, and the connection when the context ends.
func (c *peer) watch() {
	select {
	case <-c.conn.Done():
		_ = c.connError(c.conn.Err()) // whoever waits next gets the error from the context
	case <-c.ctx.Done():
	}
	c.conn.Abort(context.Cause(c.ctx))
}

// handOver passes a command from the connection's reader to step.
func (c *peer) handOver(command openwire.Command) {
	select {
	case c.in <- command:
	case <-c.ctx.Done():
	}
}

// Answer is called by the connection's reader.
func (c *peer) Answer(reply openwire.Reply, _ error) { c.handOver(reply) }

var errClientIDInUse = errors.New("the client id is in use")

// logIn uses the connection's id as the client id, unless it is given one.
func (c *peer) logIn(tag, clientID string) error {
	id := openwire.ConnectionID(idPrefix + tag + "-" + rand.Text()[:12])
	if clientID == "" {
		clientID = string(id)
	}
	c.conn.ID = id
	_, err := c.call(&openwire.ConnectionInfo{
		ConnectionID: id, ClientID: clientID, UserName: c.broker.User, Password: c.broker.Password, ClientMaster: true,
	})
	if r, ok := errors.AsType[refusal](err); ok && r.JavaxClass() == openwire.ClassInvalidClientID {
		return errClientIDInUse
	}
	if err != nil {
		return err
	}
	return c.request(c.conn.SessionInfo(), c.check)
}

// keelMQID must match the whole id: ActiveMQ's is "ID:", its machine's name, and then "-PORT-TIME-N:N".
var keelMQID = regexp.MustCompile(`^ID:keelmq-[0-9a-f]{16}$`)

// lose gives the connection up, and returns a lostError unless the peer had already failed for another reason.
func (c *peer) lose(cause error) error {
	c.fail(lostError{fmt.Errorf("lost the connection to %s: %w", c.name, cause)})
	return context.Cause(c.ctx)
}

// connError translates an error of the connection.
func (c *peer) connError(err error) error {
	lost, ok := errors.AsType[*conn.LostError](err)
	if !ok {
		return fmt.Errorf("cannot send to %s: %w", c.name, err)
	}
	if _, large := errors.AsType[*openwire.FrameTooLargeError](lost.Cause); large {
		c.fail(fmt.Errorf("%s holds a larger message than its URL allows (%w): add wireFormat.maxFrameSize to the URL", c.name, lost.Cause))
	}
	return c.lose(lost.Cause)
}

// request sends a command, and waits only for room in the write queue. answered, if not nil, is called by a later wait.
func (c *peer) request(command openwire.Command, answered func(openwire.Reply) error) (err error) {
	if room := c.conn.Room(); room != nil {
		select {
		case <-room:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
	if answered == nil {
		err = c.conn.Post(command)
	} else if err = c.conn.Request(command, c); err == nil {
		c.pending[command.Head().CommandID] = answered
	}
	if err != nil {
		return c.connError(err)
	}
	return nil
}

// check turns an exception into an error.
func (c *peer) check(reply openwire.Reply) error {
	if e, ok := reply.(*openwire.ExceptionResponse); ok {
		return refusal{c, cmp.Or(e.Exception, &openwire.Throwable{Message: "no reason was given"})}
	}
	return nil
}

// call sends a command and waits for its answer.
func (c *peer) call(command openwire.Command) (reply openwire.Reply, err error) {
	if err := c.request(command, func(r openwire.Reply) error { reply = r; return nil }); err != nil {
		return nil, err
	}
	if err := c.await(func() bool { return reply != nil }); err != nil {
		return nil, err
	}
	return reply, c.check(reply)
}

// callAll is call for each command in turn, up to the first that fails.
func (c *peer) callAll(commands ...openwire.Command) error {
	for _, command := range commands {
		if _, err := c.call(command); err != nil {
			return err
		}
	}
	return nil
}

// awaitAnswers waits for the answer to every request.
func (c *peer) awaitAnswers() error { return c.await(func() bool { return len(c.pending) == 0 }) }

// await handles what arrives until done reports true. It gives up on a broker that sends nothing for the timeout.
func (c *peer) await(done func() bool) error {
	for !done() {
		arrived, err := c.step(c.timeout)
		if err != nil {
			return err
		}
		if !arrived {
			return c.lose(fmt.Errorf("no answer in %v: it may be full, or stuck", c.timeout))
		}
	}
	return nil
}

// step handles the next answer or delivery, if one arrives in time.
func (c *peer) step(patience time.Duration) (arrived bool, err error) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for {
		var command openwire.Command
		select {
		case command = <-c.in:
		case <-timer.C:
			return false, nil
		case <-c.ctx.Done():
			// The broker may have sent a refusal just before the connection ended.
			if len(c.in) == 0 {
				return false, context.Cause(c.ctx)
			}
			command = <-c.in
		}
		switch command := command.(type) {
		case *openwire.BrokerInfo:
			c.info, c.keelMQ = command, keelMQID.MatchString(string(command.BrokerID))
			return true, nil
		case *openwire.BrokerSubscriptionInfo:
			c.durables = command
			return true, nil
		case *openwire.MessageDispatch:
			if consume := c.consumers[command.ConsumerID.Value]; consume != nil {
				return true, consume(command)
			}
		case openwire.Reply:
			if answered := c.pending[command.RequestID()]; answered != nil {
				delete(c.pending, command.RequestID())
				return true, answered(command)
			}
		}
	}
}

// subscribe opens a consumer and gives it an id.
func (c *peer) subscribe(info *openwire.ConsumerInfo, consume func(*openwire.MessageDispatch) error) error {
	info.ConsumerID = c.conn.NewConsumerID()
	c.consumers[info.ConsumerID.Value] = consume
	_, err := c.call(info)
	return err
}

// unsubscribe closes a consumer. What it has not acknowledged returns to the queue, and is not flagged as redelivered.
func (c *peer) unsubscribe(id openwire.ConsumerID) error {
	delete(c.consumers, id.Value)
	_, err := c.call(&openwire.RemoveInfo{ObjectID: id, LastDeliveredSequenceID: openwire.LastDeliveredNone})
	return err
}

// addProducer opens a producer, which also creates its destination if it has one.
func (c *peer) addProducer(to openwire.Destination) (openwire.ProducerID, error) {
	id := c.conn.NewProducerID()
	_, err := c.call(&openwire.ProducerInfo{ProducerID: id, Destination: to})
	return id, err
}

// sender returns the connection's producer for any destination.
func (c *peer) sender() (id openwire.ProducerID, err error) {
	if c.producer == id {
		if id, err = c.addProducer(openwire.Destination{}); err != nil {
			return id, err
		}
		c.producer = id
	}
	return c.producer, nil
}

func (c *peer) newMessage(from openwire.ProducerID, to openwire.Destination) *openwire.Message {
	return &openwire.Message{
		ProducerID: from, MessageID: openwire.MessageID{ProducerID: from, ProducerSequenceID: c.conn.NextID()}, Destination: to, Priority: model.DefaultPriority,
	}
}

// earliest and latest bound the time on the broker's clock, in Unix milliseconds. They are valid after an ask.
func (c *peer) earliest() int64 { return c.clock + time.Since(c.clockBefore).Milliseconds() }
func (c *peer) latest() int64   { return c.clock + time.Since(c.clockAfter).Milliseconds() + 2 }

func ackOf(d *openwire.MessageDispatch, kind openwire.AckType) *openwire.MessageAck {
	return new(conn.Ack(d, kind))
}

// logoutTimeout bounds the wait for a broker to confirm a logout.
const logoutTimeout = 2 * time.Second

// close logs out, which rolls back what is not prepared and frees the client id.
func (c *peer) close() {
	defer c.drop()
	if c.conn.ID == "" || c.ctx.Err() != nil {
		return
	}
	defer time.AfterFunc(logoutTimeout, func() { c.fail(context.DeadlineExceeded) }).Stop()
	clear(c.pending)
	clear(c.consumers)
	if _, err := c.call(&openwire.RemoveInfo{ObjectID: c.conn.ID, LastDeliveredSequenceID: openwire.LastDeliveredNone}); err == nil {
		c.conn.Shutdown(c.ctx)
	}
}

// drop hangs up without logging out, as a killed process would.
func (c *peer) drop() {
	c.fail(context.Canceled)
	c.watcher.Wait()
}
