package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/keelmq/keelmq"
)

// The failing message that stalls the rest. A Java listener gets no other message while a failed one waits for its
// redelivery. Here the other messages go ahead, even with one worker.
func poison(ctx context.Context, b *broker) {
	client := b.connect("")
	for _, text := range []string{"bad order", "order 2", "order 3"} {
		check(client.Send(ctx, orders, keelmq.Text(text)))
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	result := make(chan error)
	go func() {
		result <- client.Consume(running, orders, func(_ context.Context, m *keelmq.Message) error {
			fmt.Printf("%s, attempt %d\n", m.Text(), m.Attempt)
			if m.Text() == "bad order" {
				return errors.New("no such customer")
			}
			return nil
		}, keelmq.Retry(2, time.Second, time.Minute))
	}()

	check(client.Receive(ctx, keelmq.Queue("ActiveMQ.DLQ"), func(_ context.Context, m *keelmq.Message) error {
		cause := fmt.Sprint(m.Properties["dlqDeliveryFailureCause"])
		fmt.Printf("dead letter from %v: %s; names the error: %t\n", m.OriginalDestination, m.Text(), strings.Contains(cause, "no such customer"))
		return nil
	}))
	stop()
	check(<-result)
}
