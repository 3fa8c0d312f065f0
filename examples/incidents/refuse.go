package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/keelmq/keelmq"
)

// The acknowledgement that the application cannot refuse. A JmsTemplate acknowledges before its caller has
// seen the message. Receive acknowledges only if its handler returns nil.
func refuse(ctx context.Context, b *broker) {
	client := b.connect("")
	check(client.Send(ctx, orders, keelmq.Text("order 1")))
	check(client.Send(ctx, orders, keelmq.Text("order 2")))

	for _, verdict := range []error{errors.New("the database is down"), nil, nil} {
		err := client.Receive(ctx, orders, func(_ context.Context, m *keelmq.Message) error {
			fmt.Printf("%s, redelivered %t: ", m.Text(), m.Redelivered)
			return verdict
		})
		fmt.Println(err)
	}
}
