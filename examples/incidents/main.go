// Incidents replays five ways in which messaging takes applications down, and shows what the client does in each.
// Each incident has its own file, and runs on its own broker.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/server"
)

var incidents = map[string]func(context.Context, *broker){
	"timeout": timeout, "outage": outage, "backlog": backlog, "poison": poison, "refuse": refuse,
}

var orders = keelmq.Queue("orders")

func main() {
	if len(os.Args) != 2 || incidents[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: incidents timeout|outage|backlog|poison|refuse")
		os.Exit(2)
	}
	replay(incidents[os.Args[1]])
}

func replay(incident func(context.Context, *broker)) {
	dir, err := os.MkdirTemp("", "keelmq-example")
	check(err)
	b := &broker{config: server.Config{DataDir: dir, OpenWire: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}}
	b.start()
	incident(context.Background(), b)
	for _, client := range b.clients {
		check(client.Close())
	}
	b.stop()
	check(os.RemoveAll(dir))
}

type broker struct {
	config  server.Config
	server  *server.Server
	clients []*keelmq.Client
}

func (b *broker) start() {
	var err error
	b.server, err = server.Start(context.Background(), b.config)
	check(err)
	b.config.OpenWire = b.server.OpenWireAddr()
}

func (b *broker) stop() { check(b.server.Close()) }

// connect returns a client with the given URL options.
func (b *broker) connect(query string, options ...keelmq.Option) *keelmq.Client {
	client, err := keelmq.New("failover:(tcp://"+b.config.OpenWire+")"+query, options...)
	check(err)
	b.clients = append(b.clients, client)
	return client
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
