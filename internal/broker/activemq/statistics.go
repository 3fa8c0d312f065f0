package activemq

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

const (
	destinationStatistics  = model.StatisticsPrefix + "Destination"
	brokerStatistics       = model.StatisticsPrefix + "Broker"
	subscriptionStatistics = model.StatisticsPrefix + "Subscription"
	// endWithNull, as a suffix or a property, asks for an empty reply after the last.
	endWithNull = destinationStatistics + ".List.End.With.Null"
)

func (x *extension) Serve(ch *commit.Change, request *model.Message, done func(error)) {
	if request.Destination != model.SchedulerManagement {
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
	b, replies := x.broker, x.statisticsFor(request)
	if len(replies) <= maxShortList {
		for _, figures := range replies {
			x.reply(ch, request, figures())
		}
		ch.AfterCommit(done)
		return
	}
	x.longLists++
	b.Clock.Later(func() {
		clock.InSlices(b.Clock, replies, func(figures func() primitive.Map) int {
			b.Log.Atomic(func(ch *commit.Change) { x.reply(ch, request, figures()) })
			return replyWork
		}, func() {
			if x.longLists--; done != nil {
				b.Log.WhenCommitted(func() { done(nil) })
			}
		})
	})
}

// statisticsFor returns a function for each reply, which gives the figures when the reply is sent.
func (x *extension) statisticsFor(request *model.Message) (replies []func() primitive.Map) {
	b, name := x.broker, request.Destination.Name
	empty := func() primitive.Map { return nil }
	switch {
	case request.ReplyTo.IsZero():
	case strings.HasPrefix(name, destinationStatistics):
		pattern := strings.TrimPrefix(strings.TrimPrefix(name, destinationStatistics), ".")
		pattern, terminated := strings.CutSuffix(pattern, "."+endWithNull)
		for _, d := range b.Routes.Matching(model.Destination{Kind: request.Destination.Kind, Name: pattern}) {
			replies = append(replies, func() primitive.Map { return x.destinationFigures(d) })
		}
		if terminated || model.Property(&request.Header, endWithNull).Kind() != primitive.KindNull {
			replies = append(replies, empty)
		}
	case name == model.DurableStatistics:
		subscriptions := b.Routes.Subscriptions()
		slices.SortFunc(subscriptions, func(a, b *route.Subscription) int { return cmp.Compare(a.Queue.ID, b.Queue.ID) })
		for _, s := range subscriptions {
			replies = append(replies, func() primitive.Map { return subscriptionFigures(s) })
		}
		replies = append(replies, empty)
	case strings.HasPrefix(name, brokerStatistics):
		replies = append(replies, x.brokerFigures)
	case strings.HasPrefix(name, subscriptionStatistics):
		for _, conn := range b.Conns() {
			for _, c := range conn.Consumers() {
				replies = append(replies, func() primitive.Map { return consumerFigures(c) })
			}
		}
	}
	return replies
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

func (x *extension) destinationFigures(d *route.Destination) primitive.Map {
	s := inspect.StatusOf(x.broker, d)
	figures := primitive.Map{
		"destinationName": primitive.String(d.Name.String()),
		"size":            long(s.Depth),
		"enqueueCount":    long(s.Enqueued),
		"dequeueCount":    long(s.Dequeued),
		"dispatchCount":   long(s.Dispatched),
		"expiredCount":    long(s.Expired),
		"inflightCount":   long(s.Unsettled),
		"consumerCount":   long(s.Consumers),
		"producerCount":   long(s.Producers),
	}
	if n := d.Retained(); n > 0 {
		figures["retainedCount"] = long(n)
	}
	return figures
}

func (x *extension) brokerFigures() primitive.Map {
	var depth int64
	for _, d := range x.broker.Routes.All() {
		if d.Queue != nil {
			depth += d.Queue.Depth()
		}
	}
	t, limit := x.broker.Totals(), x.broker.Memory.Cache.Limit
	return primitive.Map{
		"size":               long(depth),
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
	spec := &c.Spec
	return primitive.Map{
		"clientId":            primitive.String(c.Client.Info.ClientID),
		"connectionId":        primitive.String(spec.Handle.Connection),
		"sessionId":           long(spec.Handle.Session),
		"subscriptionId":      long(spec.Handle.Value),
		"destinationName":     primitive.String(spec.Destination.String()),
		"selector":            model.TextOrNull(model.SelectorText(spec.Selector)),
		"dispatchedCounter":   long(c.Delivered()),
		"dispatchedQueueSize": primitive.Int(int32(c.Window().Unsettled)),
		"prefetchSize":        primitive.Int(int32(c.Prefetch())),
		"exclusive":           primitive.Bool(spec.Exclusive),
		"retroactive":         primitive.Bool(spec.Retroactive),
	}
}
