package monitor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/model"
)

// attributes holds numbers, strings, booleans, and further maps and lists of them, as JSON does.
type attributes = map[string]any

// bean is one of ActiveMQ's management beans. Its attributes are worked out only if it is read.
type bean struct {
	name objectName
	read func() (attributes, error)
}

// registry finds beans for one HTTP request, which asks the broker for each listing at most once.
type registry struct {
	ctx          context.Context
	source       Source
	node         Node
	broker       objectName
	overview     func() (inspect.Overview, error)
	destinations func() ([]inspect.DestinationStatus, error)
}

func newRegistry(ctx context.Context, source Source) *registry {
	node := source.Node()
	return &registry{
		ctx: ctx, source: source, node: node,
		broker:       objectName{domain: "org.apache.activemq", keys: []nameKey{{"type", "Broker"}, {"brokerName", encodePart(node.Name)}}},
		overview:     sync.OnceValues(func() (inspect.Overview, error) { return source.Overview(ctx) }),
		destinations: sync.OnceValues(func() ([]inspect.DestinationStatus, error) { return sortedDestinations(ctx, source) }),
	}
}

var destinationTypes = map[model.DestinationKind]string{
	model.Queue: "Queue", model.Topic: "Topic", model.TempQueue: "TempQueue", model.TempTopic: "TempTopic",
}

func (r *registry) find(pattern objectName) ([]bean, error) {
	found := slices.DeleteFunc([]bean{
		{r.broker, r.brokerAttributes},
		{r.broker.with(nameKey{"service", "Health"}), r.healthAttributes},
	}, func(b bean) bool { return !pattern.matches(b.name) })
	candidates, err := r.candidates(pattern)
	for i := range candidates {
		if err := r.ctx.Err(); err != nil {
			return nil, err
		}
		d := &candidates[i]
		if name := r.nameOf(d.Name); pattern.matches(name) {
			found = append(found, bean{name, func() (attributes, error) { return destinationAttributes(d), nil }})
		}
	}
	return found, err
}

// candidates avoids listing every destination for a name that spells out one, as an autoscaler's does.
func (r *registry) candidates(pattern objectName) ([]inspect.DestinationStatus, error) {
	name, named := pattern.get("destinationName")
	if !named && !pattern.open || !glob(pattern.domain, r.broker.domain) {
		return nil, nil
	}
	typeName, _ := pattern.get("destinationType")
	for kind, candidate := range destinationTypes {
		if candidate != typeName || pattern.isPattern() {
			continue
		}
		d, err := r.source.Destination(r.ctx, model.Destination{Kind: kind, Name: name})
		switch {
		case err == nil:
			return []inspect.DestinationStatus{d}, nil
		case strings.ContainsAny(name, "_&"): // perhaps the encoding of another name
		case errors.Is(err, model.ErrNotFound):
			return nil, nil
		default:
			return nil, err
		}
	}
	return r.destinations()
}

func (r *registry) nameOf(d model.Destination) objectName {
	return r.broker.with(nameKey{"destinationType", destinationTypes[d.Kind]}, nameKey{"destinationName", encodePart(d.Name)})
}

func percent(part, whole int64) int64 {
	return int64(100 * float64(part) / float64(whole))
}

func destinationAttributes(d *inspect.DestinationStatus) attributes {
	a := attributes{
		"Name":             d.Name.Name,
		"QueueSize":        d.Depth,
		"StoreMessageSize": d.Bytes,
		"EnqueueCount":     d.Enqueued,
		"DequeueCount":     d.Dequeued,
		"DispatchCount":    d.Dispatched,
		"ExpiredCount":     d.Expired,
		"InFlightCount":    d.Unsettled,
		"ConsumerCount":    d.Consumers,
		"ProducerCount":    d.Producers,
		// Monitors watch this because ActiveMQ blocks senders at 100. In KeelMQ the quota blocks senders, so report the quota's use.
		"MemoryPercentUsage": int64(100 * quotaUsed(d)),
	}
	if d.Name.IsQueue() {
		a["Paused"] = d.Paused
	}
	return a
}

// brokerAttributes has no figures on a follower, which does not know them.
func (r *registry) brokerAttributes() (attributes, error) {
	n, uptime := r.node, time.Since(r.node.Started)
	a := attributes{
		"BrokerName":    n.Name,
		"BrokerId":      n.ID,
		"BrokerVersion": n.Version,
		"Uptime":        uptime.Round(time.Second).String(),
		"UptimeMillis":  uptime.Milliseconds(),
		"Persistent":    true,
		"Slave":         !n.Leader,
	}
	if n.DiskBytes > 0 {
		// ActiveMQ's three stores are one here, and its limit is the disk.
		for _, store := range []string{"Store", "Temp", "JobSchedulerStore"} {
			a[store+"Limit"], a[store+"PercentUsage"] = n.DiskBytes, percent(n.DiskBytes-n.DiskFreeBytes, n.DiskBytes)
		}
	}
	if !n.Leader {
		return a, nil
	}
	o, err := r.overview()
	if err != nil {
		return nil, err
	}
	destinations, err := r.destinations()
	if err != nil {
		return nil, err
	}
	var depth int64
	names := map[model.DestinationKind][]any{model.Queue: {}, model.Topic: {}, model.TempQueue: {}, model.TempTopic: {}}
	for _, d := range destinations {
		names[d.Name.Kind] = append(names[d.Name.Kind], attributes{"objectName": r.nameOf(d.Name).format(true)})
		if d.Name.IsQueue() {
			depth += d.Depth
		}
	}
	maps.Copy(a, attributes{
		"CurrentConnectionsCount": o.Connections,
		"TotalConsumerCount":      o.Consumers,
		"TotalProducerCount":      o.Producers,
		"TotalEnqueueCount":       o.Enqueued,
		"TotalDequeueCount":       o.Dequeued,
		"TotalMessageCount":       depth,
		"MemoryLimit":             o.Limits.CacheBytes,
		"MemoryPercentUsage":      percent(int64(o.CacheBytes), int64(o.Limits.CacheBytes)),
		"Queues":                  names[model.Queue],
		"Topics":                  names[model.Topic],
		"TemporaryQueues":         names[model.TempQueue],
		"TemporaryTopics":         names[model.TempTopic],
	})
	return a, nil
}

func (r *registry) healthAttributes() (attributes, error) {
	problem := r.node.Problem
	if r.node.Stall != nil {
		problem = r.node.Stall.Error()
	}
	if problem == "" && r.node.Leader {
		if o, err := r.overview(); err != nil {
			problem = err.Error()
		} else if o.DiskFull {
			problem = "the disk is full"
		}
	}
	if problem != "" {
		return attributes{"CurrentStatus": "Getting Worried {" + problem + "}"}, nil
	}
	return attributes{"CurrentStatus": "Good"}, nil
}
