package main

import (
	"fmt"
	"math"
)

// A target bounds KeelMQ's figure divided by another. The zero value is no target.
type target struct {
	bound  float64
	atMost bool
}

func atLeast(bound float64) target { return target{bound: bound} }
func atMost(bound float64) target  { return target{bound: bound, atMost: true} }

// targets bound the rate, and the broker's CPU time for each message.
type targets struct{ rate, cpu target }

// Ratios to ActiveMQ differ between processors, so the targets against the floor are the ones that decide.
var javaTargets = []struct {
	workload        string
	floor, activeMQ targets
}{
	{"durable-1", targets{atLeast(0.8), atMost(1.7)}, targets{atLeast(1.5), atMost(0.45)}},
	{"durable-32", targets{atLeast(0.75), atMost(1.8)}, targets{atLeast(2.5), atMost(0.25)}},
	{"durable-tx", targets{}, targets{atLeast(4), atMost(0.2)}},
	{"transient", targets{atLeast(0.8), atMost(1.5)}, targets{atLeast(1.9), atMost(0.35)}},
	{"fanout", targets{atLeast(0.95), atMost(1.5)}, targets{atLeast(1.6), atMost(0.25)}},
}

func javaWorkloadNames() (names []string) {
	for _, w := range javaTargets {
		names = append(names, w.workload)
	}
	return names
}

// clientTargets bound the Go client's rate, divided by the Java client's.
var clientTargets = map[string]target{"durable-1": atLeast(0.95)}

var natsTargets = map[shape]struct {
	against string
	target
}{
	oneWaiting:  {natsAlways, atLeast(2)},
	manyWaiting: {natsDefault, atLeast(1.3)},
	pipelined:   {natsDefault, atLeast(2)},
}

// A goal is one figure of a workload, with its target.
type goal struct {
	label, key string
	target
}

var (
	backlogGoals = []goal{
		{"Fill, messages/s", "fill_msgs_per_s", atLeast(3)},
		{"Drain, messages/s", "drain_msgs_per_s", atLeast(3)},
		{"Peak memory, MiB", "peak_rss_mib", atMost(0.25)},
		{"Restart to first delivery, ms", "restart_to_delivery_ms", atMost(0.2)},
	}
	// deepGoals are against KeelMQ's own shallower backlog.
	deepGoals = []goal{
		{"Fill, messages/s", "fill_msgs_per_s", atLeast(0.7)},
		{"Drain, messages/s", "drain_msgs_per_s", atLeast(0.7)},
		{"Restart to first delivery, ms", "restart_to_delivery_ms", atMost(2)},
	}
	idleGoals = []goal{
		{"Start to listening, ms", "listening_ms", atMost(0.1)},
		{"Memory at rest, MiB", "idle_rss_mib", atMost(0.2)},
		{"Memory with 1,000 connections, MiB", "connected_rss_mib", atMost(0.2)},
	}
)

// judge returns the cells for a ratio and its target. A ratio that misses is rounded away from the bound, so it never
// reads as if it had met it.
func (t target) judge(ours, theirs float64) (ratio, verdict string) {
	value := ours / theirs
	sign, met, away := "≥", value >= t.bound, math.Floor
	if t.atMost {
		sign, met, away = "≤", value <= t.bound, math.Ceil
	}
	switch {
	case t == target{}:
		return times(value), "none"
	case !measured(value):
		return absent, fmt.Sprintf("%s %v: not measured", sign, t.bound)
	case met:
		return times(value), fmt.Sprintf("%s %v: met", sign, t.bound)
	}
	return times(away(value*100) / 100), fmt.Sprintf("%s %v: **missed**", sign, t.bound)
}
