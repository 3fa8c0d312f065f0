// Package keelmq is a client for KeelMQ and ActiveMQ, over OpenWire.
//
//	client, err := keelmq.New("failover:(tcp://a:61616,tcp://b:61616)?timeout=500")
//	if err != nil {
//		return err
//	}
//	defer client.Close()
//
//	orders := keelmq.Queue("orders")
//	err = client.Send(ctx, orders, keelmq.Text("hello"))
//
//	err = client.Consume(ctx, orders, func(ctx context.Context, m *keelmq.Message) error {
//		return store(ctx, m.Text()) // nil acknowledges; an error or a panic does not
//	}, keelmq.Workers(10))
//
// It keeps three promises:
//
//   - It never hangs. Every call ends with its context or with a timeout that has a default. Only the
//     wait for a message on an empty queue has no default timeout.
//   - It never loses. A send returns nil only when the broker has stored the message, and a message is
//     acknowledged only after its handler has returned nil.
//   - It never bloats. Its memory is bounded in bytes, however long the backlog or slow the handler.
//
// Delivery is at least once: after a failure a message can come again, with Redelivered set.
//
// The manual, with the timeouts and the URL options, is docs/client.md in the repository.
package keelmq
