package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/tools/workload"
)

const bodyBytes = 1024

// A shape is a workload for the Go clients.
type shape struct {
	name                         string
	senders, inFlight, consumers int
	separate                     bool
}

var (
	oneWaiting  = shape{name: "1, waiting for each", senders: 1, inFlight: 1, consumers: 1}
	manyWaiting = shape{name: "32, waiting for each", senders: 32, inFlight: 1, consumers: 1}
	pipelined   = shape{name: "1, with 1,000 in flight", senders: 1, inFlight: 1000, consumers: 1}
	natsShapes  = []shape{oneWaiting, manyWaiting, pipelined}

	// javaShapes match the Java harness's workloads of the same names.
	javaShapes = []shape{
		{name: "durable-1", senders: 1, inFlight: 1, consumers: 1, separate: true},
		{name: "durable-32", senders: 32, inFlight: 1, consumers: 4, separate: true},
	}
)

// A goDriver runs each round on new connections. A fault fails the round that has it.
type goDriver struct {
	shape     shape
	open      func(context.Context) (queue workload.Queue, closeQueue func(context.Context) error, err error)
	perSecond float64 // in the last round
}

// entrant runs the shape through KeelMQ's Go client.
func (shape shape) entrant(system string, l launch) entrant {
	return entrant{system, func(ctx context.Context, f *farm) (driver, error) {
		addresses, err := l.listening(ctx, f)
		url := "failover:(tcp://" + strings.Join(addresses, ",tcp://") + ")"
		return &goDriver{shape: shape, open: func(ctx context.Context) (workload.Queue, func(context.Context) error, error) {
			queue := &workload.OpenWire{URL: url, Logger: slog.New(slog.DiscardHandler), Separate: shape.separate}
			return queue, queue.Close, retry(ctx, queue.Open)
		}}, err
	}}
}

// round sends as many messages as the last round's rate predicts, and times them from the first send to the last delivery.
func (d *goDriver) round(ctx context.Context, length time.Duration) (figures, error) {
	queue, closeQueue, err := d.open(ctx)
	if err != nil {
		return nil, err
	}
	leastMessages := float64(100 + 2*d.shape.senders*d.shape.inFlight)
	r, err := workload.Run(ctx, queue, workload.Config{
		Senders: d.shape.senders, InFlight: d.shape.inFlight, Consumers: d.shape.consumers, BodyBytes: bodyBytes,
		Count: int64(max(d.perSecond*length.Seconds(), leastMessages)), Timeout: patience,
	})
	d.perSecond = r.PerSecond
	closing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return figures{
		messagesKey: float64(r.Checked), rateKey: r.PerSecond, p50Key: r.P50Micros, p99Key: r.P99Micros, "redelivered": float64(r.Redelivered),
	}, errors.Join(err, closeQueue(closing))
}

func (*goDriver) finish(context.Context) (figures, error) { return nil, nil }

func (*goDriver) pid() int { return os.Getpid() }
