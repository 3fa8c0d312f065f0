package activemq

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// withOldest, as a property, asks for the figure firstMessageTimestamp.
const withOldest = model.DestinationStatistics + ".Include.First.Message.Timestamp"

func (x *extension) Serve(ch *commit.Change, request *model.Message, done func(error)) {
	if request.Destination == model.MigrationService {
		x.serveMigration(ch, request, done)
	} else if request.Destination != model.SchedulerManagement {
		x.sendStatistics(ch, request, done)
	} else if scan := x.scanFor(request); scan != nil {
		// The request is confirmed once the scan has ended.
		if done != nil {
			scan.Done = func() { done(nil) }
		}
		x.broker.Scheduler.Scan(scan)
	} else {
		ch.AfterCommit(done)
	}
}

const (
	// maxShortList is the most replies that a request gets within its own locked call.
	maxShortList = 64
	// maxLongLists is how many longer lists may be under way.
	maxLongLists = 16
	// replyWork is what one reply counts for in a slice.
	replyWork = 15
)

func (x *extension) checkStatistics() error {
	if x.longLists >= maxLongLists {
		return model.Refuse(model.LimitReached, "the broker is answering %d requests for long lists of statistics: ask again when one has ended", maxLongLists)
	}
	return nil
}

// sendStatistics confirms the request after its last reply.
func (x *extension) sendStatistics(ch *commit.Change, request *model.Message, done func(error)) {
	b := x.broker
	replies, needOldest := x.statisticsFor(request)
	if len(replies) <= maxShortList && len(needOldest) == 0 {
		for _, figures := range replies {
			x.reply(ch, request, figures())
		}
		ch.AfterCommit(done)
		return
	}
	x.longLists++
	sendReplies := func() {
		clock.InSlices(b.Clock, replies, func(figures func() primitive.Map) int {
			b.Log.Atomic(func(ch *commit.Change) { x.reply(ch, request, figures()) })
			return replyWork
		}, func() {
			if x.longLists--; done != nil {
				b.Log.WhenCommitted(func() { done(nil) })
			}
		})
	}
	b.Clock.Later(func() { inspect.New(context.Background(), b, model.Principal{}).FindOldest(needOldest, sendReplies) })
}

// statisticsFor returns a function for each reply, which gives the figures when the reply is sent.
// It also returns the destinations whose oldest message must be looked up first.
func (x *extension) statisticsFor(request *model.Message) (replies []func() primitive.Map, needOldest []*route.Destination) {
	b, name := x.broker, request.Destination.Name
	empty := func() primitive.Map { return nil }
	switch {
	case request.ReplyTo.IsZero():
	case strings.HasPrefix(name, model.DestinationStatistics):
		pattern, terminated := model.StatisticsPattern(request.Destination)
		oldest := model.Property(&request.Header, withOldest).Kind() != primitive.KindNull
		for _, d := range b.Routes.Matching(pattern) {
			if replies = append(replies, func() primitive.Map { return x.destinationFigures(d, oldest) }); oldest {
				needOldest = append(needOldest, d)
			}
		}
		if terminated || model.Property(&request.Header, model.EndWithNull).Kind() != primitive.KindNull {
			replies = append(replies, empty)
		}
	case request.Destination == model.MigrationService:
		replies = x.subscriptionsToMigrate(request)
	case name == model.DurableStatistics:
		subscriptions := b.Routes.Subscriptions()
		slices.SortFunc(subscriptions, func(a, b *route.Subscription) int { return cmp.Compare(a.Queue.ID, b.Queue.ID) })
		for _, s := range subscriptions {
			replies = append(replies, func() primitive.Map { return subscriptionFigures(s) })
		}
		replies = append(replies, empty)
	case strings.HasPrefix(name, model.BrokerStatistics):
		replies = append(replies, x.brokerFigures)
	case strings.HasPrefix(name, model.SubscriptionStatistics):
		for _, conn := range b.Conns() {
			for _, c := range conn.Consumers() {
				replies = append(replies, func() primitive.Map { return consumerFigures(c) })
			}
		}
	}
	return replies, needOldest
}

// reply sends a map message, or an empty one if figures is nil.
func (x *extension) reply(ch *commit.Change, request *model.Message, figures primitive.Map) {
	b := x.broker
	m := &model.Message{Header: model.Header{
		ID: b.Log.NextMessageID(), Destination: request.ReplyTo, CorrelationID: request.CorrelationID,
		Type: advisoryType, Timestamp: b.Clock.Now(), Arrival: b.Clock.Now(), Priority: model.DefaultPriority, Body: model.MapBody,
	}}
	if figures != nil {
		figures["brokerName"], figures["brokerId"] = primitive.String(b.Config.BrokerName), primitive.String(b.Config.BrokerID)
		m.Content = encodeMap(figures)
	}
	b.Routes.Deposit(ch, m, &commit.Body{})
}

func long[T int | int64 | uint64](n T) primitive.Value { return primitive.Long(int64(n)) }

// addWaits adds ActiveMQ's enqueue times, which run from a message's arrival to its dispatch.
func addWaits(figures primitive.Map, w queue.Waits) {
	figures["averageEnqueueTime"] = primitive.Double(w.AverageMillis())
	figures["minEnqueueTime"], figures["maxEnqueueTime"] = primitive.Double(float64(w.MinMillis)), primitive.Double(float64(w.MaxMillis))
}

// averageSize is that of the messages enqueued in this term. If there are none, it is that of the messages held.
func averageSize(enqueued, enqueuedBytes uint64, held queue.Amount) primitive.Value {
	if enqueued > 0 {
		return long(enqueuedBytes / enqueued)
	}
	return long(held.Bytes / max(held.Messages, 1))
}

func (x *extension) destinationFigures(d *route.Destination, withOldest bool) primitive.Map {
	s := inspect.StatusOf(x.broker, d)
	var cached queue.Amount
	var waits queue.Waits
	for _, q := range d.Queues() {
		cached = cached.Plus(q.Cached())
		waits.Add(q.Waits())
	}
	// Monitors watch the memory because ActiveMQ blocks senders when it is full. In KeelMQ the quota blocks senders.
	usage, limit := cached.Bytes, int64(x.broker.Memory.Cache.Limit)
	if s.MaxBytes > 0 {
		usage, limit = s.Bytes, s.MaxBytes
	}
	figures := primitive.Map{
		"destinationName":    primitive.String(d.Name.String()),
		"size":               long(s.Depth),
		"enqueueCount":       long(s.Enqueued),
		"dequeueCount":       long(s.Dequeued),
		"dispatchCount":      long(s.Dispatched),
		"expiredCount":       long(s.Expired),
		"inflightCount":      long(s.Unsettled),
		"consumerCount":      long(s.Consumers),
		"producerCount":      long(s.Producers),
		"averageMessageSize": averageSize(s.Enqueued, d.EnqueuedBytes(), queue.Amount{Messages: s.Depth, Bytes: s.Bytes}),
		"messagesCached":     long(cached.Messages),
		"memoryUsage":        long(usage),
		"memoryLimit":        long(limit),
		"memoryPercentUsage": primitive.Int(int32(100 * s.QuotaUsed())),
	}
	if addWaits(figures, waits); withOldest && s.OldestArrival != 0 {
		figures["firstMessageTimestamp"] = long(s.OldestArrival)
	}
	if n := d.Retained(); n > 0 {
		figures["retainedCount"] = long(n)
	}
	return figures
}

func (x *extension) brokerFigures() primitive.Map {
	b := x.broker
	var named, cached queue.Amount
	var storedBytes int64
	for _, q := range b.Queues.All() {
		if storedBytes, cached = storedBytes+q.Bytes(), cached.Plus(q.Cached()); q.Kind == queue.Named && !q.Deleted() {
			named = named.Plus(queue.Amount{Messages: q.Depth(), Bytes: q.Bytes()})
		}
	}
	t, limit := b.Totals(), b.Memory.Cache.Limit
	figures := primitive.Map{
		"size":               long(named.Messages),
		"averageMessageSize": averageSize(t.Enqueued, b.Routes.EnqueuedBytes(), named),
		"messagesCached":     long(cached.Messages),
		"enqueueCount":       long(t.Enqueued),
		"dequeueCount":       long(t.Dequeued),
		"dispatchCount":      long(t.Dispatched),
		"expiredCount":       long(t.Expired),
		"inflightCount":      long(t.Unsettled),
		"consumerCount":      long(t.Consumers),
		"producerCount":      long(t.Producers),
		"memoryUsage":        long(t.CacheBytes),
		"memoryLimit":        long(limit),
		"memoryPercentUsage": primitive.Int(int32(100 * t.CacheBytes / limit)),
	}
	addWaits(figures, b.Queues.Waits())
	if free, known := b.Disk.FreeBytes(); known {
		// ActiveMQ's two stores are one here. The limit is the usage at which sends wait.
		storeLimit := max(storedBytes+free, 1)
		percent := primitive.Int(int32(100 * float64(storeLimit-free) / float64(storeLimit)))
		for _, store := range []string{"store", "temp"} {
			figures[store+"Usage"], figures[store+"Limit"], figures[store+"PercentUsage"] = long(storedBytes), long(storeLimit), percent
		}
	}
	return figures
}

func subscriptionFigures(s *route.Subscription) primitive.Map {
	row := s.Row()
	return primitive.Map{
		"clientId":         primitive.String(row.ClientID),
		"subscriptionName": primitive.String(row.Name),
		"topic":            primitive.String(row.Topic.Name),
		"size":             long(s.Queue.Depth()),
	}
}

func consumerFigures(c *consumer.Consumer) primitive.Map {
	spec, window := &c.Spec, c.Window()
	return primitive.Map{
		"clientId":                   primitive.String(c.Client.Info.ClientID),
		"connectionId":               primitive.String(spec.Handle.Connection),
		"sessionId":                  long(spec.Handle.Session),
		"subscriptionId":             long(spec.Handle.Value),
		"destinationName":            primitive.String(spec.Destination.String()),
		"selector":                   model.TextOrNull(model.SelectorText(spec.Selector)),
		"dispatchedCounter":          long(c.Delivered()),
		"dispatchedQueueSize":        primitive.Int(int32(window.Unsettled)),
		"enqueueCounter":             long(c.Delivered() + uint64(c.Pending())),
		"dequeueCounter":             long(c.Delivered() - uint64(window.Unsettled)),
		"slowConsumer":               primitive.Bool(!window.Open && window.Unsettled > 0),
		"maximumPendingMessageLimit": primitive.Int(int32(spec.MaxPending)),
		"prefetchSize":               primitive.Int(int32(c.Prefetch())),
		"exclusive":                  primitive.Bool(spec.Exclusive),
		"retroactive":                primitive.Bool(spec.Retroactive),
	}
}
