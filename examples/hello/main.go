// Hello sends one message and receives it.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/keelmq/keelmq"
)

func main() {
	url := "tcp://localhost:61616"
	if len(os.Args) > 1 {
		url = os.Args[1]
	}
	if err := hello(context.Background(), url); err != nil {
		log.Fatal(err)
	}
}

func hello(ctx context.Context, url string) error {
	client, err := keelmq.New(url)
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // Send and Receive have reported their own outcomes

	greetings := keelmq.Queue("greetings")
	if err := client.Send(ctx, greetings, keelmq.Text("hello")); err != nil {
		return err
	}
	return client.Receive(ctx, greetings, func(_ context.Context, m *keelmq.Message) error {
		fmt.Println(m.Text())
		return nil // acknowledges the message
	})
}
