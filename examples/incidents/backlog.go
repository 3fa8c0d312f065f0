package main

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq"
)

// The consumer that runs out of memory. A listener that hands messages to a thread pool acknowledges them
// early and queues them without bound. Workers takes only what it can soon handle.
func backlog(ctx context.Context, b *broker) {
	const sent = 2000
	client := b.connect("")
	var confirmations []*keelmq.Confirmation
	for range sent {
		confirmation, err := client.SendAsync(ctx, orders, keelmq.Text("an order"))
		check(err)
		confirmations = append(confirmations, confirmation)
	}
	for _, confirmation := range confirmations {
		check(confirmation.Wait(ctx))
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	var handled atomic.Int64
	check(client.Consume(running, orders, func(context.Context, *keelmq.Message) error {
		time.Sleep(50 * time.Millisecond) // a slow database
		if handled.Add(1) == 50 {
			stop()
		}
		return nil
	}, keelmq.Workers(10)))

	queued, flagged := int64(0), 0
	for m, err := range client.Browse(ctx, orders) {
		check(err)
		if queued++; m.Redelivered {
			flagged++
		}
	}
	log.Printf("%d handled and %d still queued", handled.Load(), queued)
	fmt.Println("lost:", sent-handled.Load()-queued)
	fmt.Println("attempts used by stopping:", flagged)
}
