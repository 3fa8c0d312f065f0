package main

import (
	"context"
	"errors"
	"slices"
)

// This file has the sections that are measured in interleaved rounds.

func (s *session) java(ctx context.Context) error {
	return s.javaWorkloads(ctx, func(j *jvm, workload string) []entrant {
		return []entrant{
			j.entrant(activeMQ, workload, s.launchActiveMQ),
			j.entrant(floor, workload, s.launchFloor),
			j.entrant(keelMQ, workload, launchKeelMQ(s.keelmq, 1)),
		}
	})
}

func (s *session) compare(ctx context.Context) error {
	if len(s.baselines) == 0 {
		return errors.New("name another binary with --baseline")
	}
	return s.javaWorkloads(ctx, func(j *jvm, workload string) []entrant {
		entrants := []entrant{j.entrant(floor, workload, s.launchFloor), j.entrant(keelMQ, workload, launchKeelMQ(s.keelmq, 1))}
		for _, binary := range s.baselines {
			entrants = append(entrants, j.entrant(binary, workload, launchKeelMQ(binary, 1)))
		}
		return entrants
	})
}

// javaWorkloads gives each workload new brokers and a new client.
func (s *session) javaWorkloads(ctx context.Context, entrants func(j *jvm, workload string) []entrant) error {
	if err := s.noteJava(ctx); err != nil {
		return err
	}
	s.results.Method = s.roundsMethod(s.javaWarmup)
	for _, workload := range s.workloads {
		err := s.withJVM(ctx, func(j *jvm) error { return s.interleave(ctx, workload, s.javaWarmup, entrants(j, workload)) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) clients(ctx context.Context) error {
	if err := s.noteJava(ctx); err != nil {
		return err
	}
	s.results.Method = s.roundsMethod(s.javaWarmup)
	for _, shape := range javaShapes {
		if !slices.Contains(s.workloads, shape.name) {
			continue
		}
		broker := launchKeelMQ(s.keelmq, 1)
		err := s.withJVM(ctx, func(j *jvm) error {
			return s.interleave(ctx, shape.name, s.javaWarmup, []entrant{j.entrant(javaClient, shape.name, broker), shape.entrant(goClient, broker)})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) nats(ctx context.Context) error    { return s.againstNATS(ctx, 1) }
func (s *session) cluster(ctx context.Context) error { return s.againstNATS(ctx, 3) }

func (s *session) againstNATS(ctx context.Context, nodes int) error {
	if err := s.prepareNATS(ctx); err != nil {
		return err
	}
	s.results.Method = s.roundsMethod(0)
	for _, shape := range natsShapes {
		entrants := []entrant{
			s.natsEntrant(natsAlways, nodes, shape), s.natsEntrant(natsDefault, nodes, shape), shape.entrant(keelMQ, launchKeelMQ(s.keelmq, nodes)),
		}
		if nodes == 1 {
			entrants = append(entrants, shape.entrant(floor, s.launchFloor))
		}
		if err := s.interleave(ctx, shape.name, 0, entrants); err != nil {
			return err
		}
	}
	return nil
}
