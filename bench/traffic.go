package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/tools/workload"
)

const bodyBytes = 1024

// A shape is a workload for the Go clients.
type shape struct {
	name                         string
	senders, inFlight, consumers int
	nonPersistent, separate      bool
}

var (
	oneWaiting  = shape{name: "1, waiting for each", senders: 1, inFlight: 1, consumers: 1}
	manyWaiting = shape{name: "32, waiting for each", senders: 32, inFlight: 1, consumers: 1}
	pipelined   = shape{name: "1, with 1,000 in flight", senders: 1, inFlight: 1000, consumers: 1}
	natsShapes  = []shape{oneWaiting, manyWaiting, pipelined}
	natsSystems = []string{natsAlways, natsDefault, keelMQ}

	// javaShapes match the Java harness's workloads of the same names.
	javaShapes = []shape{
		{name: "durable-1", senders: 1, inFlight: 1, consumers: 1, separate: true},
		{name: "durable-32", senders: 32, inFlight: 1, consumers: 4, separate: true},
	}
)

func (s *session) nats(ctx context.Context) error    { return s.againstNATS(ctx, 1) }
func (s *session) cluster(ctx context.Context) error { return s.againstNATS(ctx, 3) }

func (s *session) againstNATS(ctx context.Context, nodes int) error {
	if err := s.prepareNATS(ctx); err != nil {
		return err
	}
	s.results.Method = method(s.runs, s.duration, s.warmup)
	for range s.runs {
		for _, shape := range natsShapes {
			for _, system := range natsSystems {
				var f figures
				var err error
				if system == keelMQ {
					f, err = s.runKeelMQ(ctx, nodes, shape)
				} else {
					f, err = s.runNATS(ctx, nodes, system == natsAlways, shape)
				}
				if err != nil {
					return fmt.Errorf("%s, on %s: %w", shape.name, system, err)
				}
				s.record(shape.name, system, f)
			}
		}
	}
	return nil
}

func (s *session) clients(ctx context.Context) error {
	if err := s.noteJava(ctx); err != nil {
		return err
	}
	s.results.Method = s.javaMethod(s.slowRuns)
	inGo := *s
	inGo.warmup, inGo.duration = time.Duration(s.javaWarmup)*time.Second, time.Duration(s.javaSeconds)*time.Second
	for range s.slowRuns {
		for _, shape := range javaShapes {
			if err := s.load(ctx, map[string]string{"keelmq": javaClient}, "--runs=1", shape.name); err != nil {
				return err
			}
			f, err := inGo.runKeelMQ(ctx, 1, shape)
			if err != nil {
				return fmt.Errorf("%s: %w", shape.name, err)
			}
			s.record(shape.name, goClient, f)
		}
	}
	return nil
}

// runKeelMQ tells the broker only where to listen and to keep its data.
func (s *session) runKeelMQ(ctx context.Context, nodes int, shape shape) (figures, error) {
	return s.inFarm(func(f *farm) (result figures, err error) {
		addresses, err := f.freeAddresses(4 * nodes)
		if err != nil {
			return nil, err
		}
		openWire, stomp, http, peer := addresses, addresses[nodes:], addresses[2*nodes:], addresses[3*nodes:]
		var urls, members []string
		for i := range nodes {
			urls, members = append(urls, "tcp://"+openWire[i]), append(members, nodeName(i)+"="+peer[i])
		}
		for i := range nodes {
			args := []string{"serve", "--data", nodeName(i), "--openwire", openWire[i], "--stomp", stomp[i], "--http", http[i]}
			if nodes > 1 {
				args = append(args, "--node", nodeName(i), "--cluster", strings.Join(members, ","))
			}
			if err := f.start(exec.Command(s.keelmq, args...)); err != nil {
				return nil, err
			}
		}
		queue := &workload.OpenWire{
			URL: "failover:(" + strings.Join(urls, ",") + ")", Logger: slog.New(slog.DiscardHandler),
			NonPersistent: shape.nonPersistent, Separate: shape.separate,
		}
		if err := retry(ctx, queue.Open); err != nil {
			return nil, err
		}
		result, err = s.drive(ctx, f, queue, shape)
		closing, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return result, errors.Join(err, queue.Close(closing))
	})
}

func nodeName(i int) string { return fmt.Sprint("node", i) }

func (s *session) drive(ctx context.Context, f *farm, queue workload.Queue, shape shape) (figures, error) {
	var marks []usage
	var markErr error
	r, err := workload.Run(ctx, queue, workload.Config{
		Senders: shape.senders, InFlight: shape.inFlight, Consumers: shape.consumers, BodyBytes: bodyBytes,
		Warmup: s.warmup, Duration: s.duration, Timeout: patience,
		Mark: func() {
			u, err := f.usage()
			marks, markErr = append(marks, u), errors.Join(markErr, err)
		},
	})
	if err := errors.Join(err, markErr); err != nil {
		return nil, err
	}
	brokers, client := marks[1].brokers-marks[0].brokers, marks[1].client-marks[0].client
	return figures{
		rateKey: r.PerSecond, p50Key: r.P50Micros, p99Key: r.P99Micros, "redelivered": float64(r.Redelivered),
		brokerCPUKey: brokers * 1e6 / float64(r.Messages), clientCPUKey: client * 1e6 / float64(r.Messages),
		noiseKey: max(0, marks[1].machine-marks[0].machine-brokers-client) / r.Seconds,
	}, nil
}

func method(runs int, duration, warmup time.Duration) string {
	return fmt.Sprintf("%s of %v, after a warm-up of %v", runCount(runs), duration, warmup)
}

func runCount(runs int) string {
	if runs == 1 {
		return "One run"
	}
	return fmt.Sprintf("Medians of %d interleaved runs", runs)
}
