package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/keelmq/keelmq/internal/tools/workload"
)

// The systems of the section amqp, besides KeelMQ over AMQP.
const (
	rabbitMQ       = "RabbitMQ"
	keelMQOpenWire = "KeelMQ, OpenWire"
)

// linkCredit is the window of KeelMQ's Go client too.
const linkCredit = 1000

var amqpTargets = []struct {
	shape
	rabbitMQ targets
	// openWireCPU bounds the broker's CPU time, divided by that for the same load over OpenWire.
	openWireCPU target
}{
	{oneWaiting, targets{atLeast(1.5), atMost(0.5)}, atMost(1.3)},
	{pipelined, targets{atLeast(2), atMost(0.5)}, atMost(1.3)},
}

func (s *session) amqp(ctx context.Context) error {
	if _, err := exec.LookPath("rabbitmq-server"); err != nil {
		return fmt.Errorf("this section needs RabbitMQ 4, such as conda-forge's rabbitmq-server: %w", err)
	}
	client, err := output(ctx, "go", "list", "-C", filepath.Join(s.root, "bench"), "-m", "-f", "{{.Version}}", "github.com/Azure/go-amqp")
	if err != nil {
		return err
	}
	s.results.Software, s.results.Method = append(s.results.Software, "go-amqp "+client), s.roundsMethod(0)
	for _, t := range amqpTargets {
		entrants := []entrant{s.rabbitEntrant(t.shape), s.amqpEntrant(t.shape), t.entrant(keelMQOpenWire, launchKeelMQ(s.keelmq, 1))}
		if err := s.interleave(ctx, t.name, 0, entrants); err != nil {
			return err
		}
	}
	return nil
}

func (p *report) amqp(r *results) {
	p.paragraph("## AMQP against RabbitMQ's quorum queues, through go-amqp")
	rate := [][]string{{"Messages/s", keelMQ, rabbitMQ, "÷ RabbitMQ", "Target"}}
	cpu := [][]string{{"Broker CPU per message, µs", keelMQ, rabbitMQ, keelMQOpenWire, "÷ RabbitMQ", "Target", "÷ OpenWire", "Target"}}
	client := [][]string{{"p99 of a send / client CPU per message, µs", keelMQ, rabbitMQ, keelMQOpenWire}}
	for _, t := range amqpTargets {
		rate = append(rate, slices.Concat(means(r, t.name, rateKey, keelMQ, rabbitMQ), t.rabbitMQ.rate.cells(r, t.name, rateKey, keelMQ, rabbitMQ)))
		cpu = append(cpu, slices.Concat(means(r, t.name, brokerCPUKey, keelMQ, rabbitMQ, keelMQOpenWire),
			t.rabbitMQ.cpu.cells(r, t.name, brokerCPUKey, keelMQ, rabbitMQ), t.openWireCPU.cells(r, t.name, brokerCPUKey, keelMQ, keelMQOpenWire)))
		row := []string{t.name}
		for _, system := range client[0][1:] {
			row = append(row, number(r.median(t.name, system, p99Key))+" / "+number(r.mean(t.name, system, clientCPUKey)))
		}
		client = append(client, row)
	}
	p.table(rate)
	p.table(cpu)
	p.table(client)
}

func (s *session) amqpEntrant(shape shape) entrant {
	return entrant{keelMQ, func(_ context.Context, f *farm) (driver, error) {
		at, err := f.freeAddresses(4)
		if err != nil {
			return nil, err
		}
		err = f.start(exec.Command(s.keelmq, "serve", "--data", "data", "--amqp", at[0], "--openwire", at[1], "--stomp", at[2], "--http", at[3]))
		return amqpDriver(shape, at[0], "queue://"+streamName), err
	}}
}

func (s *session) rabbitEntrant(shape shape) entrant {
	return entrant{rabbitMQ, func(ctx context.Context, f *farm) (driver, error) {
		at, err := f.freeAddresses(3)
		if err != nil {
			return nil, err
		}
		launcher := exec.Command(filepath.Join(s.root, "test", "interop", "rabbitmq"), "data", port(at[1]), port(at[2]))
		if err := f.start(launcher, "AMQP_PORT="+port(at[0])); err != nil {
			return nil, err
		}
		queue := &amqpQueue{server: at[0], address: "/queues/" + streamName}
		if err := retry(ctx, queue.open); err != nil {
			return nil, err
		}
		defer queue.close()
		if version := fmt.Sprint("RabbitMQ ", queue.connections[0].Properties()["version"]); !slices.Contains(s.results.Software, version) {
			s.results.Software = append(s.results.Software, version)
		}
		return amqpDriver(shape, queue.server, queue.address), queue.declareQuorumQueue(ctx)
	}}
}

func amqpDriver(shape shape, server, address string) *goDriver {
	return &goDriver{shape: shape, open: func(ctx context.Context) (workload.Queue, func(context.Context) error, error) {
		queue := &amqpQueue{server: server, address: address}
		return queue, func(context.Context) error { queue.close(); return nil }, retry(ctx, queue.open)
	}}
}

// amqpQueue is a queue of any AMQP 1.0 broker. As with KeelMQ's client, sends and deliveries have a connection each.
type amqpQueue struct {
	server, address    string
	connections        []*amqp.Conn
	sending, consuming *amqp.Session
}

func (q *amqpQueue) open(ctx context.Context) (err error) {
	q.close()
	if q.sending, err = q.connect(ctx); err == nil {
		q.consuming, err = q.connect(ctx)
	}
	return err
}

func (q *amqpQueue) connect(ctx context.Context) (*amqp.Session, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", q.server)
	if err != nil {
		return nil, err
	}
	// Without a host name, RabbitMQ uses its default virtual host.
	connection, err := amqp.NewConn(ctx, socket, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	q.connections = append(q.connections, connection)
	return connection.NewSession(ctx, nil)
}

func (q *amqpQueue) close() {
	for _, connection := range q.connections {
		_ = connection.Close() // the round has been checked
	}
	q.connections = nil
}

// declareQuorumQueue uses RabbitMQ's management requests, which go over a pair of links with one name.
func (q *amqpQueue) declareQuorumQueue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	const node, name = "/management", "management"
	paired, settled := map[string]any{"paired": true}, new(amqp.SenderSettleModeSettled)
	// The link for answers comes first, so that it has credit by the time of the request.
	answers, err := q.sending.NewReceiver(ctx, node, &amqp.ReceiverOptions{Name: name, TargetAddress: node, Properties: paired, RequestedSenderSettleMode: settled})
	if err != nil {
		return err
	}
	requests, err := q.sending.NewSender(ctx, node, &amqp.SenderOptions{Name: name, SourceAddress: node, Properties: paired, SettlementMode: settled})
	if err != nil {
		return err
	}
	err = requests.Send(ctx, &amqp.Message{
		Properties: &amqp.MessageProperties{MessageID: "declare", To: &q.address, Subject: new("PUT"), ReplyTo: new("$me")},
		Value:      map[string]any{"durable": true, "arguments": map[string]any{"x-queue-type": "quorum"}},
	}, nil)
	if err != nil {
		return err
	}
	answer, err := answers.Receive(ctx, nil)
	if err != nil {
		return err
	}
	if queue, _ := answer.Value.(map[string]any); queue["type"] != "quorum" {
		return fmt.Errorf("RabbitMQ has made no quorum queue: %v", answer.Value)
	}
	return nil
}

func (q *amqpQueue) Sender(ctx context.Context) (workload.Sender, error) {
	link, err := q.sending.NewSender(ctx, q.address, &amqp.SenderOptions{SettlementMode: new(amqp.SenderSettleModeUnsettled)})
	return amqpSender{link}, err
}

type amqpSender struct{ link *amqp.Sender }

func (s amqpSender) Send(ctx context.Context, body []byte) error {
	confirmation, err := s.SendAsync(ctx, body)
	if err != nil {
		return err
	}
	return confirmation.Wait(ctx)
}

func (s amqpSender) SendAsync(ctx context.Context, body []byte) (workload.Confirmation, error) {
	receipt, err := s.link.SendWithReceipt(ctx, &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{body}}, nil)
	return &amqpReceipt{receipt}, err
}

type amqpReceipt struct{ receipt amqp.SendReceipt }

func (r *amqpReceipt) Wait(ctx context.Context) error {
	state, err := r.receipt.Wait(ctx)
	if _, accepted := state.(*amqp.StateAccepted); err == nil && !accepted {
		return fmt.Errorf("the broker has not accepted a message: %v", state)
	}
	return err
}

func (q *amqpQueue) Consume(ctx context.Context, subscribed func(), handle func([]byte, bool)) error {
	link, err := q.consuming.NewReceiver(ctx, q.address, &amqp.ReceiverOptions{Credit: linkCredit})
	if err != nil {
		return err
	}
	subscribed()
	// The last message is handled before it is accepted, and by then ctx may have ended.
	settling, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(patience, cancel) })
	for {
		m, err := link.Receive(ctx, nil)
		if err != nil && ctx.Err() != nil {
			return link.Close(settling)
		} else if err != nil {
			return err
		}
		handle(m.GetData(), m.Header != nil && m.Header.DeliveryCount > 0)
		if err := link.AcceptMessage(settling, m); err != nil {
			return err
		}
	}
}

// Remaining sends an empty message, and counts those that come out before it.
func (q *amqpQueue) Remaining(ctx context.Context) (left int64, err error) {
	sender, err := q.Sender(ctx)
	if err == nil {
		err = sender.Send(ctx, nil)
	}
	if err != nil {
		return 0, err
	}
	consuming, stop := context.WithCancel(ctx)
	defer stop()
	err = q.Consume(consuming, func() {}, func(body []byte, _ bool) {
		if len(body) == 0 {
			stop()
		} else {
			left++
		}
	})
	return left, cmp.Or(err, ctx.Err())
}
