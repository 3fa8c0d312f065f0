package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/keelmq/keelmq/internal/tools/workload"
)

const (
	streamName = "bench"
	// pullMessages is the window of KeelMQ's client. JetStream may have twice that unacknowledged, so that a pull
	// does not wait for the acknowledgements of the one before.
	pullMessages  = 1000
	maxAckPending = 2 * pullMessages
)

func (s *session) prepareNATS(ctx context.Context) (err error) {
	const server = "github.com/nats-io/nats-server/v2"
	module := filepath.Join(s.root, "bench")
	version, err := output(ctx, "go", "list", "-C", module, "-m", "-f", "{{.Version}}", server)
	if err != nil {
		return err
	}
	s.results.Software = append(s.results.Software, "nats-server "+version, "nats.go v"+nats.Version)
	if s.natsServer == "" {
		s.natsServer, err = s.build(ctx, module, server, "nats-server")
	}
	return err
}

func (s *session) natsEntrant(system string, nodes int, shape shape) entrant {
	return entrant{system, func(_ context.Context, f *farm) (driver, error) {
		addresses, err := f.freeAddresses(2 * nodes)
		if err != nil {
			return nil, err
		}
		routes := addresses[nodes:]
		queue := &jetStream{addresses: map[string]string{}}
		for i := range nodes {
			name := nodeName(i)
			queue.addresses[name] = addresses[i]
			config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream {\nstore_dir: %s\n", name, addresses[i], name)
			if system == natsAlways {
				config += "sync_interval: always\n"
			}
			config += "}\n"
			if nodes > 1 {
				config += fmt.Sprintf("cluster {\nname: bench\nlisten: %q\nroutes: [\"nats://%s\"]\n}\n", routes[i], strings.Join(routes, `", "nats://`))
			}
			if err := os.WriteFile(filepath.Join(f.dir, name+".conf"), []byte(config), 0o644); err != nil {
				return nil, err
			}
			if err := f.start(exec.Command(s.natsServer, "--config", name+".conf")); err != nil {
				return nil, err
			}
		}
		return &goDriver{shape: shape, open: func(ctx context.Context) (workload.Queue, func(context.Context) error, error) {
			return queue, func(context.Context) error { queue.close(); return nil }, retry(ctx, queue.open)
		}}, nil
	}}
}

// jetStream is a work-queue stream on file storage, with a durable pull consumer. As with KeelMQ's client, sends and
// deliveries have a connection each, straight to the node that leads.
type jetStream struct {
	addresses   map[string]string // by the server's name
	connections []*nats.Conn

	sending, consuming jetstream.JetStream
	stream             jetstream.Stream
	consumer           jetstream.Consumer
}

// open finds the stream and its consumer as they are, if an earlier round has made them.
func (j *jetStream) open(ctx context.Context) error {
	j.close()
	admin, err := j.connect(nil)
	if err != nil {
		return err
	}
	j.stream, err = admin.CreateStream(ctx, jetstream.StreamConfig{
		Name: streamName, Retention: jetstream.WorkQueuePolicy, Storage: jetstream.FileStorage, Replicas: len(j.addresses),
	})
	if err != nil {
		return err
	}
	consumer, err := j.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: streamName, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: maxAckPending,
	})
	if err != nil {
		return err
	}
	if j.sending, err = j.connect(j.stream.CachedInfo().Cluster); err != nil {
		return err
	}
	if j.consuming, err = j.connect(consumer.CachedInfo().Cluster); err != nil {
		return err
	}
	j.consumer, err = j.consuming.Consumer(ctx, streamName, streamName)
	return err
}

// connect reaches the leader of a group, or the first node if there is no group.
func (j *jetStream) connect(group *jetstream.ClusterInfo) (jetstream.JetStream, error) {
	name := nodeName(0)
	if group != nil {
		name = group.Leader
	}
	address, known := j.addresses[name]
	if !known {
		return nil, fmt.Errorf("JetStream's leader is %q, which is none of its nodes", name)
	}
	connection, err := nats.Connect("nats://"+address, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	j.connections = append(j.connections, connection)
	return jetstream.New(connection, jetstream.WithDefaultTimeout(patience))
}

func (j *jetStream) close() {
	for _, connection := range j.connections {
		connection.Close()
	}
	j.connections = nil
}

func (j *jetStream) Sender(context.Context) (workload.Sender, error) { return j, nil }

func (j *jetStream) Send(ctx context.Context, body []byte) error {
	_, err := j.sending.Publish(ctx, streamName, body)
	return err
}

func (j *jetStream) SendAsync(_ context.Context, body []byte) (workload.Confirmation, error) {
	future, err := j.sending.PublishAsync(streamName, body)
	return publication{future}, err
}

type publication struct{ jetstream.PubAckFuture }

func (p publication) Wait(ctx context.Context) error {
	select {
	case <-p.Ok():
		return nil
	case err := <-p.Err():
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Consume reports no message as redelivered: finding out would cost JetStream a parse of each, and it repeats one
// only after 30 s.
func (j *jetStream) Consume(ctx context.Context, subscribed func(), handle func([]byte, bool)) error {
	consuming, err := j.consumer.Consume(func(m jetstream.Msg) {
		handle(m.Data(), false)
		_ = m.Ack() // Remaining finds a message whose acknowledgement failed
	}, jetstream.PullMaxMessages(pullMessages))
	if err != nil {
		return err
	}
	subscribed()
	<-ctx.Done()
	closed := consuming.Closed()
	consuming.Stop()
	select {
	case <-closed:
		return j.consuming.Conn().FlushTimeout(patience)
	case <-time.After(patience):
		return fmt.Errorf("JetStream's consumer did not stop within %v", patience)
	}
}

// Remaining gives JetStream time, since it removes messages some while after their acknowledgements.
func (j *jetStream) Remaining(ctx context.Context) (int64, error) {
	for deadline := time.Now().Add(patience / 2); ; time.Sleep(20 * time.Millisecond) {
		info, err := j.stream.Info(ctx)
		if err != nil {
			return 0, err
		}
		if info.State.Msgs == 0 || time.Now().After(deadline) {
			return int64(info.State.Msgs), nil
		}
	}
}
