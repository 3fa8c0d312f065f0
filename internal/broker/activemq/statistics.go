package activemq

import (
	"context"
	"strings"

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
	// maxShortSearch is how many steps the search for destinations takes there.
	maxShortSearch = 4 * maxShortList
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

// replies is the answer to a request for statistics. figures gives those of one reply, at the time when the reply is sent.
type replies struct {
	count   int
	figures func(i int) primitive.Map
	// terminated adds an empty reply after the last.
	terminated bool
	// needOldest is the destinations whose oldest message must be looked up first.
	needOldest []*route.Destination
}

func repliesAbout[T any](things []T, figures func(T) primitive.Map, terminated bool) replies {
	return replies{count: len(things), figures: func(i int) primitive.Map { return figures(things[i]) }, terminated: terminated}
}

// sendNext reports false if no reply was left. sent counts the replies.
func (r *replies) sendNext(sent *int, send func(primitive.Map)) bool {
	switch {
	case *sent < r.count:
		send(r.figures(*sent))
	case *sent == r.count && r.terminated:
		send(nil)
	default:
		return false
	}
	*sent++
	return true
}

// sendStatistics confirms the request after its last reply.
func (x *extension) sendStatistics(ch *commit.Change, request *model.Message, done func(error)) {
	b, sent := x.broker, 0
	gather, result := x.statisticsFor(request)
	more := true
	for steps := 0; more && steps < maxShortSearch; steps++ {
		more = gather()
	}
	if r := result(); !more && r.count <= maxShortList && len(r.needOldest) == 0 {
		for more = true; more; {
			more = r.sendNext(&sent, func(figures primitive.Map) { x.reply(ch, request, figures) })
		}
		ch.AfterCommit(done)
		return
	}
	x.longLists++
	send := func(figures primitive.Map) { b.Log.Atomic(func(ch *commit.Change) { x.reply(ch, request, figures) }) }
	finish := func() {
		if x.longLists--; done != nil {
			b.Log.WhenCommitted(func() { done(nil) })
		}
	}
	b.Clock.Later(func() {
		b.Clock.Repeat(gather, 0, func() {
			r := result()
			inspect.New(context.Background(), b, model.Principal{}).FindOldest(r.needOldest, func() {
				b.Clock.Repeat(func() bool { return r.sendNext(&sent, send) }, replyWork, finish)
			})
		})
	})
}

// statisticsFor returns a step that gathers what the request asks about. Once that has reported false, result has the replies.
func (x *extension) statisticsFor(request *model.Message) (gather func() (more bool), result func() replies) {
	if name := request.Destination.Name; request.ReplyTo.IsZero() || !strings.HasPrefix(name, model.DestinationStatistics) {
		r := x.otherStatistics(request)
		return func() bool { return false }, func() replies { return r }
	}
	pattern, terminated := model.StatisticsPattern(request.Destination)
	terminated = terminated || model.Property(&request.Header, model.EndWithNull).Kind() != primitive.KindNull
	oldest := model.Property(&request.Header, withOldest).Kind() != primitive.KindNull
	var found []*route.Destination
	search := x.broker.Routes.Search([]model.Destination{pattern}, func(d *route.Destination) int {
		found = append(found, d)
		return 0
	})
	return search.Step, func() replies {
		r := repliesAbout(found, func(d *route.Destination) primitive.Map { return x.destinationFigures(d, oldest) }, terminated)
		if oldest {
			r.needOldest = found
		}
		return r
	}
}

// otherStatistics only copies pointers, however long the list is.
func (x *extension) otherStatistics(request *model.Message) replies {
	switch b, name := x.broker, request.Destination.Name; {
	case request.ReplyTo.IsZero():
	case request.Destination == model.MigrationService:
		return x.subscriptionsToMigrate(request)
	case name == model.DurableStatistics:
		return repliesAbout(b.Routes.Subscriptions(), subscriptionFigures, true)
	case strings.HasPrefix(name, model.BrokerStatistics):
		return replies{count: 1, figures: func(int) primitive.Map { return x.brokerFigures() }}
	case strings.HasPrefix(name, model.SubscriptionStatistics):
		var consumers []*consumer.Consumer
		for _, conn := range b.Conns() {
			consumers = append(consumers, conn.Consumers()...)
		}
		return repliesAbout(consumers, consumerFigures, false)
	}
	return replies{}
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
