package workload

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/rawdial"
)

// OpenWire is a [Queue] on KeelMQ or ActiveMQ, through the Go client. Its name is random, so it holds nobody's messages.
type OpenWire struct {
	URL           string
	TLS           *tls.Config // may be nil
	Logger        *slog.Logger
	NonPersistent bool
	// Separate gives every sender and consumer a client of its own, as if each were a program.
	Separate bool

	queue keelmq.Destination

	mu      sync.Mutex
	clients []*keelmq.Client
}

// Open reaches the broker. If it succeeds, call Close.
func (o *OpenWire) Open(ctx context.Context) error {
	o.queue = keelmq.Queue("keelmq.bench." + rand.Text())
	_, err := o.connect(ctx)
	return err
}

func (o *OpenWire) connect(ctx context.Context) (*keelmq.Client, error) {
	options := []keelmq.Option{keelmq.WithLogger(o.Logger)}
	if o.TLS != nil {
		options = append(options, keelmq.WithTLS(o.TLS))
	}
	client, err := keelmq.New(o.URL, options...)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.clients = append(o.clients, client)
	return client, nil
}

func (o *OpenWire) client(ctx context.Context) (*keelmq.Client, error) {
	if o.Separate {
		return o.connect(ctx)
	}
	return o.clients[0], nil
}

func (o *OpenWire) Sender(ctx context.Context) (Sender, error) {
	client, err := o.client(ctx)
	if err != nil {
		return nil, err
	}
	message := keelmq.Bytes(nil)
	message.NonPersistent = o.NonPersistent
	return &openWireSender{client, o.queue, message}, nil
}

func (o *OpenWire) Consume(ctx context.Context, subscribed func(), handle func([]byte, bool)) error {
	client, err := o.client(ctx)
	if err != nil {
		return err
	}
	return client.Consume(ctx, o.queue, func(_ context.Context, m *keelmq.Message) error {
		handle(m.Body, m.Redelivered)
		return nil
	}, keelmq.OnSubscribed(subscribed))
}

func (o *OpenWire) Remaining(ctx context.Context) (count int64, err error) {
	for _, err := range o.clients[0].Browse(ctx, o.queue) {
		if err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}

// Close disconnects, and removes the queue with whatever a failed run has left in it.
func (o *OpenWire) Close(ctx context.Context) error {
	var closing sync.WaitGroup
	for _, client := range o.clients {
		closing.Go(func() { _ = client.Close() }) // Run has reported any send that is unconfirmed
	}
	closing.Wait()
	broker, err := rawdial.Parse(o.URL, o.TLS)
	if err != nil {
		return err
	}
	var failures []error
	for _, endpoint := range broker.Endpoints {
		if err = o.remove(ctx, broker, endpoint); err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", endpoint.Name, err))
	}
	return fmt.Errorf("remove %v: %w", o.queue, errors.Join(failures...))
}

// remove speaks OpenWire itself, because the client has no call that removes a queue.
func (o *OpenWire) remove(ctx context.Context, broker rawdial.Broker, endpoint rawdial.Endpoint) error {
	stream, err := endpoint.Dial(ctx)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = stream.Close() }) // only an answer counts

	id := openwire.ConnectionID("ID:keelmq-bench-" + rand.Text())
	header := func(id int32) openwire.Header { return openwire.Header{CommandID: id, ResponseRequired: true} }
	queue := openwire.Destination{Kind: openwire.Queue, Name: o.queue.Name()}
	encoder := openwire.NewEncoder(stream.Terms.Format)
	for _, command := range []openwire.Command{
		&openwire.ConnectionInfo{Header: header(1), ConnectionID: id, ClientID: string(id), UserName: broker.User, Password: broker.Password},
		&openwire.DestinationInfo{Header: header(2), ConnectionID: id, Destination: queue, Operation: openwire.DestinationRemove},
		&openwire.RemoveInfo{Header: header(3), ObjectID: id},
	} {
		frame, err := encoder.Append(nil, command)
		if err != nil {
			return err
		}
		if _, err := stream.Write(frame); err != nil {
			return err
		}
		if err := awaitReply(stream.Decoder); err != nil {
			return err
		}
	}
	frame, err := encoder.Append(nil, &openwire.ShutdownInfo{})
	if err == nil {
		_, _ = stream.Write(frame) // it only spares the broker's log a warning
	}
	return err
}

func awaitReply(decoder *openwire.Decoder) error {
	for {
		command, err := decoder.Decode()
		if err != nil {
			return err
		}
		switch command := command.(type) {
		case *openwire.ExceptionResponse:
			if command.Exception == nil {
				return errors.New("the broker refused")
			}
			return errors.New(command.Exception.Message)
		case openwire.Reply:
			return nil
		}
	}
}

type openWireSender struct {
	client  *keelmq.Client
	queue   keelmq.Destination
	message *keelmq.Message
}

func (s *openWireSender) Send(ctx context.Context, body []byte) error {
	s.message.Body = body
	return s.client.Send(ctx, s.queue, s.message)
}

func (s *openWireSender) SendAsync(ctx context.Context, body []byte) (Confirmation, error) {
	s.message.Body = body
	return s.client.SendAsync(ctx, s.queue, s.message)
}
