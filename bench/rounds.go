package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"syscall"
	"time"
)

// messagesKey is the number of messages that a round moved, which is what its CPU time is divided by.
const messagesKey = "messages"

// An entrant is one system in a comparison: how to start its broker, and how to connect a client to that.
type entrant struct {
	system string
	start  func(context.Context, *farm) (driver, error)
}

// A driver is a client that runs one workload on one broker.
type driver interface {
	// round runs traffic for about the given time, and returns when all of it has arrived.
	round(context.Context, time.Duration) (figures, error)
	// finish disconnects, and returns the counts of any faults that the rounds did not fail on.
	finish(context.Context) (figures, error)
	// pid is the client's process.
	pid() int
}

// A contender is an entrant that is running.
type contender struct {
	driver
	system string
	farm   *farm
}

// interleave measures one workload on several systems. A machine's speed drifts by more than the differences of
// interest, so all the brokers run at once and take turns in short rounds. The first entrant gets firstWarmup, which
// is how a JVM gets its longer warm-up.
func (s *session) interleave(ctx context.Context, workload string, firstWarmup time.Duration, entrants []entrant) (err error) {
	var all []contender
	for i, e := range entrants {
		log.Printf("%s: %s, %s: warming up", s.results.Section, workload, e.system)
		f, startErr := s.newFarm()
		if startErr != nil {
			return startErr
		}
		defer func() { err = f.remove(err) }()
		warmup := s.warmup
		if i == 0 {
			warmup = max(warmup, firstWarmup)
		}
		d, startErr := e.start(ctx, f)
		for began := time.Now(); startErr == nil && time.Since(began) < warmup; {
			_, startErr = d.round(ctx, s.round)
		}
		if startErr != nil {
			return fmt.Errorf("%s, on %s: %w", workload, e.system, startErr)
		}
		all = append(all, contender{d, e.system, f})
	}
	log.Printf("%s: %s: %d rounds each", s.results.Section, workload, s.rounds)
	for range s.rounds {
		if err := s.cycle(ctx, workload, all); err != nil {
			return fmt.Errorf("%s: %w", workload, err)
		}
	}
	for _, c := range all {
		faults, err := c.finish(ctx)
		if err != nil {
			return fmt.Errorf("%s, on %s: %w", workload, c.system, err)
		}
		if len(faults) > 0 {
			s.results.add(workload, c.system, faults)
		}
		for _, key := range faultKeys {
			if faults[key] > 0 {
				return fmt.Errorf("%s, on %s: %.0f %s", workload, c.system, faults[key], key)
			}
		}
	}
	return nil
}

// cycle gives each contender one round, in a random order. A broker is charged for all the CPU that it uses during the
// cycle, so work that it puts off until after its round still counts.
func (s *session) cycle(ctx context.Context, workload string, all []contender) error {
	began := time.Now()
	var machine, ours float64
	brokers := make([]float64, len(all))
	// read adds the readings of CPU seconds with the given sign, so two calls leave their difference.
	read := func(sign float64) error {
		seconds, err := machineCPUSeconds()
		machine += sign * seconds
		for i, c := range all {
			seconds, farmErr := cpuSeconds(c.farm.pids()...)
			brokers[i], err = brokers[i]+sign*seconds, errors.Join(err, farmErr)
		}
		return err
	}
	if err := read(-1); err != nil {
		return err
	}
	rounds := make([]figures, len(all))
	for _, i := range rand.Perm(len(all)) {
		c := all[i]
		syscall.Sync() // or this round would pay for what the last one left unsynced
		before, beforeErr := cpuSeconds(c.pid())
		f, err := c.round(ctx, s.round)
		after, afterErr := cpuSeconds(c.pid())
		if err := errors.Join(err, beforeErr, afterErr); err != nil {
			return fmt.Errorf("on %s: %w", c.system, err)
		}
		f[clientCPUKey] = (after - before) * 1e6 / f[messagesKey]
		rounds[i], ours = f, ours+after-before
	}
	if err := read(1); err != nil {
		return err
	}
	for _, seconds := range brokers {
		ours += seconds
	}
	for i, f := range rounds {
		f[brokerCPUKey], f[noiseKey] = brokers[i]*1e6/f[messagesKey], max(0, machine-ours)/time.Since(began).Seconds()
		s.results.add(workload, all[i].system, f)
	}
	return nil
}

// roundsMethod describes interleave for the report.
func (s *session) roundsMethod(firstWarmup time.Duration) string {
	text := fmt.Sprintf("%d interleaved rounds of %v, after a warm-up of %v for each broker", s.rounds, s.round, s.warmup)
	if firstWarmup > s.warmup {
		text += fmt.Sprintf(" and %v for Java", firstWarmup)
	}
	return text
}
