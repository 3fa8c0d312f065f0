package jolokia

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/admin/monitor"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/model"
)

// attributes holds numbers, strings, booleans, and further maps and lists of them, as JSON does.
type attributes = map[string]any

// bean is one of ActiveMQ's management beans. Its attributes are worked out only if it is read.
type bean struct {
	name   objectName
	class  *class
	target target
	read   func() (attributes, error)
}

// deferred is an attribute that lists beans, and so is worked out only if it is wanted.
type deferred func() ([]any, error)

// values reads the bean, with those of its deferred attributes that are wanted. No names means all.
func (b bean) values(wanted []string) (attributes, error) {
	all, err := b.read()
	for name, value := range all {
		if get, ok := value.(deferred); ok && err == nil && (len(wanted) == 0 || slices.Contains(wanted, name)) {
			all[name], err = get()
		}
	}
	return all, err
}

// registry finds beans for one HTTP request, which asks the broker for each listing at most once between operations.
type registry struct {
	ctx          context.Context
	source       Source
	node         monitor.Node
	broker       objectName
	overview     func() (inspect.Overview, error)
	destinations func() ([]inspect.DestinationStatus, error)
	subscribers  func() (*subscribers, error)
	// spentBytes is the memory of the answer that is being built.
	spentBytes int64
}

func newRegistry(ctx context.Context, source Source) *registry {
	node := source.Node()
	r := &registry{
		ctx: ctx, source: source, node: node,
		broker: objectName{domain: "org.apache.activemq", keys: []nameKey{{"type", "Broker"}, {"brokerName", encodePart(node.Name)}}},
	}
	r.forgetListings()
	return r
}

func (r *registry) forgetListings() {
	r.overview = sync.OnceValues(func() (inspect.Overview, error) { return r.source.Overview(r.ctx) })
	r.destinations = sync.OnceValues(func() ([]inspect.DestinationStatus, error) { return monitor.SortedDestinations(r.ctx, r.source) })
	r.subscribers = sync.OnceValues(r.listSubscribers)
}

var destinationTypes = map[model.DestinationKind]string{
	model.Queue: "Queue", model.Topic: "Topic", model.TempQueue: "TempQueue", model.TempTopic: "TempTopic",
}

func (r *registry) find(pattern objectName) ([]bean, error) {
	found := slices.DeleteFunc([]bean{
		{name: r.broker, class: brokerClass, read: r.brokerAttributes},
		{name: r.broker.with(nameKey{"service", "Health"}), class: healthClass, read: r.healthAttributes},
	}, func(b bean) bool { return !pattern.matches(b.name) })
	candidates, err := r.candidates(pattern)
	for i := range candidates {
		if err := r.ctx.Err(); err != nil {
			return nil, err
		}
		d := &candidates[i]
		if name := r.nameOf(d.Name); pattern.matches(name) {
			b := bean{name, topicClass, target{destination: d.Name}, func() (attributes, error) { return r.destinationAttributes(d), nil }}
			if d.Name.IsQueue() {
				b.class = queueClass
			}
			if err := r.spend(beanBytes); err != nil {
				return nil, err
			}
			found = append(found, b)
		}
	}
	if _, endpoint := pattern.get("endpoint"); err != nil || !endpoint && !pattern.open || !glob(pattern.domain, r.broker.domain) {
		return found, err
	}
	subscribers, err := r.subscribers()
	if err != nil {
		return nil, err
	}
	for _, s := range subscribers.all {
		if err := r.ctx.Err(); err != nil {
			return nil, err
		}
		if pattern.matches(s.name) {
			if err := r.spend(beanBytes); err != nil {
				return nil, err
			}
			found = append(found, s.bean())
		}
	}
	return found, nil
}

// candidates avoids listing every destination for a name that spells out one, as an autoscaler's does.
func (r *registry) candidates(pattern objectName) ([]inspect.DestinationStatus, error) {
	name, named := pattern.get("destinationName")
	if _, endpoint := pattern.get("endpoint"); endpoint || !named && !pattern.open || !glob(pattern.domain, r.broker.domain) {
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

func percent(part, whole int64) int {
	return int(100 * float64(part) / float64(whole))
}

func (r *registry) destinationAttributes(d *inspect.DestinationStatus) attributes {
	a := attributes{
		"Name":             d.Name.Name,
		"QueueSize":        d.Depth,
		"StoreMessageSize": d.Bytes,
		"EnqueueCount":     d.Enqueued,
		"DequeueCount":     d.Dequeued,
		"DispatchCount":    d.Dispatched,
		"ExpiredCount":     d.Expired,
		"InFlightCount":    int64(d.Unsettled),
		"ConsumerCount":    int64(d.Consumers),
		"ProducerCount":    int64(d.Producers),
		"Subscriptions":    r.subscribersOf(d.Name),
		// Monitors watch this because ActiveMQ blocks senders at 100. In KeelMQ the quota blocks senders, so report the quota's use.
		"MemoryPercentUsage": int(100 * d.QuotaUsed()),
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
	for _, d := range destinations {
		if d.Name.IsQueue() {
			depth += d.Depth
		}
	}
	maps.Copy(a, attributes{
		"CurrentConnectionsCount": o.Connections,
		"TotalConsumerCount":      int64(o.Consumers),
		"TotalProducerCount":      int64(o.Producers),
		"TotalEnqueueCount":       o.Enqueued,
		"TotalDequeueCount":       o.Dequeued,
		"TotalMessageCount":       depth,
		"MemoryLimit":             int64(o.Limits.CacheBytes),
		"MemoryPercentUsage":      percent(int64(o.CacheBytes), int64(o.Limits.CacheBytes)),
		"Queues":                  r.destinationNames(destinations, model.Queue),
		"Topics":                  r.destinationNames(destinations, model.Topic),
		"TemporaryQueues":         r.destinationNames(destinations, model.TempQueue),
		"TemporaryTopics":         r.destinationNames(destinations, model.TempTopic),

		"QueueSubscribers":                r.subscriberNames(model.Queue, false, true),
		"TopicSubscribers":                r.subscriberNames(model.Topic, false, true),
		"TemporaryQueueSubscribers":       r.subscriberNames(model.TempQueue, false, true),
		"TemporaryTopicSubscribers":       r.subscriberNames(model.TempTopic, false, true),
		"DurableTopicSubscribers":         r.subscriberNames(model.Topic, true, true),
		"InactiveDurableTopicSubscribers": r.subscriberNames(model.Topic, true, false),
	})
	return a, nil
}

// destinationNames is an attribute that lists the destinations of one kind.
func (r *registry) destinationNames(destinations []inspect.DestinationStatus, kind model.DestinationKind) deferred {
	return func() (names []any, err error) {
		names = []any{}
		for i := 0; i < len(destinations) && err == nil; i++ {
			if d := destinations[i].Name; d.Kind == kind {
				names, err = r.appendName(names, r.nameOf(d))
			}
		}
		return names, err
	}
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
