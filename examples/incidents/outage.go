package main

import (
	"context"
	"fmt"
	"log"

	"github.com/keelmq/keelmq"
)

// The listener that stays dead. Consume needs no exception listener and no retry thread.
func outage(ctx context.Context, b *broker) {
	b.stop()
	client := b.connect("", keelmq.WithHooks(keelmq.Hooks{Health: func(h keelmq.Health) {
		log.Println("connected:", h.Connected)
	}}))

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	prices := keelmq.Topic("prices")
	subscribed, received, result := make(chan bool, 10), make(chan string), make(chan error)
	go func() {
		result <- client.Consume(ctx, prices, func(_ context.Context, m *keelmq.Message) error {
			received <- m.Text()
			return nil
		}, keelmq.OnSubscribed(func() { subscribed <- true }))
	}()

	for i, price := range []string{"41", "42"} {
		if i > 0 {
			b.stop()
		}
		fmt.Println("the broker is down")
		b.start()
		<-subscribed
		check(client.Send(ctx, prices, keelmq.Text(price)))
		fmt.Println("the broker is up, and the consumer got", <-received)
	}
	stop()
	fmt.Println("Consume returned", <-result)
}
