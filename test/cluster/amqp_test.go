//go:build interop && linux

package cluster

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/Azure/go-amqp"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
)

// amqpTimeout is how long an AMQP client waits for a node before it tries another. A frozen node accepts sockets, and says nothing.
const amqpTimeout = 4 * time.Second

// amqpRoutes is where each AMQP producer's messages must end up. AMQP's clients consume the places whose names start with "amqp".
var amqpRoutes = map[string]string{"amqp": "kept", "amqp-ahead": "amqp.work", "amqp-publisher": "amqp.news", "amqp-sharer": "amqp.shared"}

// startAMQP adds clients that reconnect by themselves, as go-amqp's users must. Unlike OpenWire's clients, they never send a message again.
func (w *workload) startAMQP() {
	w.keep("amqp.work", &place{consumed: true})
	w.keep("amqp.news", &place{consumed: true})
	w.keep("amqp.shared", &place{consumed: true, unordered: true})
	// A receiver may be back before the broker has seen its old socket close. If both got messages, the order would be lost.
	w.amqpConsumes("worker", "amqp.work", "queue://amqp.work?consumer.exclusive=true", amqp.ReceiverOptions{})
	durable := amqp.ReceiverOptions{Name: "all", SourceDurability: amqp.DurabilityUnsettledState, SourceExpiryPolicy: amqp.ExpiryPolicyNever}
	w.amqpConsumes("reader-amqp", "amqp.news", "topic://amqp.news", durable)
	durable.SourceCapabilities = []string{"shared", "global"}
	w.amqpConsumes("sharer-1", "amqp.shared", "topic://amqp.shared", durable)
	w.amqpConsumes("sharer-2", "amqp.shared", "topic://amqp.shared", durable)

	w.amqpSends("amqp", "queue://kept", 1, sendPause)
	w.amqpSends("amqp-ahead", "queue://amqp.work", 8, 8*sendPause)
	w.amqpSends("amqp-publisher", "topic://amqp.news", 1, 4*sendPause)
	w.amqpSends("amqp-sharer", "topic://amqp.shared", 1, 4*sendPause)
	w.amqpCommits("amqp-tx", "kept", "kept.too", "kept")
}

// finishAMQP follows the end of the sends, and gives the receivers time to get what was accepted. The checker names whatever is still missing.
func (w *workload) finishAMQP() {
	for deadline, missing := time.Now().Add(patience), true; missing && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		missing = false
		w.locked(func() {
			for _, l := range w.check()[lost] {
				to := w.places[amqpRoutes[l.producer]]
				missing = missing || to != nil && to.consumed
			}
		})
	}
}

// amqpVisits calls use with a session on one node after another, until ctx ends.
func (w *workload) amqpVisits(ctx context.Context, container string, use func(*amqp.Session) error) {
	for i := 0; ctx.Err() == nil; i++ {
		err := amqpVisit(ctx, w.cluster.nodes[i%len(w.cluster.nodes)], container, use)
		// The broker may end a connection, but must refuse no link, except a subscription that the client's old socket still has.
		if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Condition != amqp.ErrCondResourceLocked && !errors.As(err, new(*amqp.ConnError)) {
			w.t.Errorf("%s: %v", container, err)
			return
		}
		time.Sleep(4 * sendPause)
	}
}

func amqpVisit(ctx context.Context, n *node, container string, use func(*amqp.Session) error) error {
	ctx, cancel := context.WithTimeout(ctx, amqpTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", n.ip+":"+amqpPort)
	if err != nil {
		return err
	}
	// There is no close frame, since that would tell the broker that the unsettled messages were never seen.
	defer socket.Close()
	conn, err := amqp.NewConn(ctx, socket, &amqp.ConnOptions{ContainerID: container, IdleTimeout: amqpTimeout, WriteTimeout: amqpTimeout})
	if err != nil {
		return err
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		return err
	}
	return use(session)
}

// amqpSends starts numbered sends, in bursts that are in flight together.
func (w *workload) amqpSends(producer, address string, burst int, pause time.Duration) {
	w.expect(producer, amqpRoutes[producer])
	number := 0
	sendBurst := func(link *amqp.Sender) (failure error) {
		ctx, cancel := context.WithTimeout(w.ctx, amqpTimeout)
		defer cancel()
		began, receipts := time.Now(), make([]amqp.SendReceipt, 0, burst)
		for failure == nil && len(receipts) < burst {
			m := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Value: label{producer, number, 0}.String() + padding}
			number++
			var receipt amqp.SendReceipt
			if receipt, failure = link.SendWithReceipt(ctx, m, nil); failure != nil {
				defer func() { w.noteSend(producer, unknown, began, time.Now()) }()
			} else {
				receipts = append(receipts, receipt)
			}
		}
		for _, receipt := range receipts {
			state, err := receipt.Wait(ctx)
			result := unknown
			switch state.(type) {
			case *amqp.StateAccepted:
				result = confirmed
			case *amqp.StateRejected:
				result = refused
			}
			failure = errors.Join(failure, err)
			w.noteSend(producer, result, began, time.Now())
		}
		return failure
	}
	w.running.Go(func() {
		defer w.locked(func() { delete(w.producing, producer) })
		w.amqpVisits(w.sending, producer, func(session *amqp.Session) error {
			ctx, cancel := context.WithTimeout(w.ctx, amqpTimeout)
			defer cancel()
			link, err := session.NewSender(ctx, address, nil)
			for ; err == nil && w.sending.Err() == nil; time.Sleep(pause) {
				err = sendBurst(link)
			}
			return err
		})
	})
}

// amqpCommits starts numbered transactions over several queues, and rolls back every fifth. go-amqp has no transactions.
func (w *workload) amqpCommits(producer string, queues ...string) {
	w.expect(producer, queues...)
	number := 0
	transact := func(p *amqptest.Peer, relay *amqptest.Link) (err error) {
		began, commit, result := time.Now(), number%5 != 4, refused
		relay.TxID, err = p.Declare()
		// Like Qpid JMS, do not wait for the outcomes of the sends.
		for part := 0; part < len(queues) && err == nil; part++ {
			m := amqptest.Message{Text: label{producer, number, part}.String() + padding, Properties: wire.Properties{To: queues[part]}}
			_, err = relay.Post(m.Encode(), false)
		}
		if err == nil {
			err = p.Discharge(relay.TxID, commit)
			_, rejected := err.(*wire.Error) //nolint:errorlint // a wrapped one has ended the connection, and says nothing of the commit
			if commit && err == nil {
				result = confirmed
			} else if commit && !rejected {
				result = unknown
			}
		}
		number, p.Backlog = number+1, nil
		w.noteSend(producer, result, began, time.Now())
		return err
	}
	visit := func(n *node) {
		socket, err := net.DialTimeout("tcp", n.ip+":"+amqpPort, amqpTimeout)
		if err != nil {
			return
		}
		defer socket.Close()
		hangUp := time.AfterFunc(amqpTimeout, func() { socket.Close() })
		defer hangUp.Stop()
		p, err := amqptest.Open(socket, amqptest.Options{})
		var relay *amqptest.Link
		if err == nil {
			relay, err = p.Sender("")
		}
		for ; err == nil && w.sending.Err() == nil; time.Sleep(4 * sendPause) {
			hangUp.Reset(amqpTimeout)
			err = transact(p, relay)
		}
	}
	w.running.Go(func() {
		defer w.locked(func() { delete(w.producing, producer) })
		for i := 0; w.sending.Err() == nil; i++ {
			visit(w.cluster.nodes[i%len(w.cluster.nodes)])
			time.Sleep(4 * sendPause)
		}
	})
}

// amqpConsumes returns once the broker has attached the receiver for the first time.
func (w *workload) amqpConsumes(container, name, address string, options amqp.ReceiverOptions) {
	subscribed := make(chan struct{})
	attached := sync.OnceFunc(func() { close(subscribed) })
	options.Credit = 50
	w.running.Go(func() {
		w.amqpVisits(w.ctx, container, func(session *amqp.Session) error {
			ctx, cancel := context.WithTimeout(w.ctx, amqpTimeout)
			defer cancel()
			link, err := session.NewReceiver(ctx, address, &options)
			for err == nil {
				attached()
				var m *amqp.Message
				if m, err = link.Receive(w.ctx, nil); err == nil {
					body, _ := m.Value.(string)
					w.noteDelivery(name, body, m.Header != nil && m.Header.DeliveryCount > 0)
					err = link.AcceptMessage(w.ctx, m)
				}
			}
			return err
		})
	})
	select {
	case <-subscribed:
	case <-time.After(patience):
		w.t.Fatalf("no subscription to %s", address)
	}
}
