package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/keelmq/keelmq"
)

// The timeout that does not fire. With this URL and the broker down, a Spring JmsTemplate blocks for ever,
// because Java does not apply the timeout to opening the connection.
func timeout(ctx context.Context, b *broker) {
	b.stop()
	client := b.connect("?timeout=500")

	began := time.Now()
	err := client.Send(ctx, orders, keelmq.Text("order 1"))
	log.Printf("after %v: %v", time.Since(began).Round(time.Millisecond), err)
	fmt.Println("unreachable:", errors.Is(err, keelmq.ErrUnreachable))
	fmt.Println("perhaps stored:", errors.Is(err, keelmq.ErrOutcomeUnknown))

	b.start()
	for errors.Is(err, keelmq.ErrUnreachable) && !errors.Is(err, keelmq.ErrOutcomeUnknown) {
		err = client.Send(ctx, orders, keelmq.Text("order 1")) // safe to repeat: it was not stored
	}
	check(err)
	fmt.Println("stored by the same client once the broker was back")
}
