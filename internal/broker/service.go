package broker

import (
	"cmp"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// A message to one of ActiveMQ's service destinations is a request to the broker.
const (
	statisticsPrefix       = "ActiveMQ.Statistics."
	destinationStatistics  = statisticsPrefix + "Destination"
	brokerStatistics       = statisticsPrefix + "Broker"
	subscriptionStatistics = statisticsPrefix + "Subscription"
	// endWithNull, as a suffix or a property, asks for an empty reply after the last.
	endWithNull = destinationStatistics + ".List.End.With.Null"
)

var schedulerManagement = record.Destination{Kind: record.Topic, Name: "ActiveMQ.Scheduler.Management"}

func isService(d record.Destination) bool {
	return d == schedulerManagement || !d.IsTemporary() && strings.HasPrefix(d.Name, statisticsPrefix) && !strings.Contains(d.Name, ",")
}

func (c *Core) answerService(request *record.Message) {
	name := request.Destination.Name
	switch {
	case request.Destination == schedulerManagement && isRedeliveryAction(schedulerAction(request)):
		c.manageRedeliveries(request)
	case request.Destination == schedulerManagement:
		c.manageSchedule(request)
	case request.ReplyTo.IsZero():
	case strings.HasPrefix(name, destinationStatistics):
		pattern := strings.TrimPrefix(strings.TrimPrefix(name, destinationStatistics), ".")
		pattern, terminated := strings.CutSuffix(pattern, "."+endWithNull)
		for _, d := range c.matching(record.Destination{Kind: request.Destination.Kind, Name: pattern}) {
			c.reply(request, c.destinationFigures(d))
		}
		if terminated || property(&request.Header, endWithNull).Kind() != primitive.KindNull {
			c.reply(request, nil)
		}
	case name == DurableStatistics:
		c.listDurable(request)
	case strings.HasPrefix(name, brokerStatistics):
		c.reply(request, c.brokerFigures())
	case strings.HasPrefix(name, subscriptionStatistics):
		for _, conn := range c.conns.items {
			for _, consumer := range conn.consumers.items {
				c.reply(request, consumer.figures())
			}
		}
	}
}

func (c *Core) reply(request *record.Message, figures primitive.Map) {
	m := &record.Message{Header: record.Header{
		ID: c.nextMessageID(), Destination: request.ReplyTo, CorrelationID: request.CorrelationID,
		Type: advisoryType, Timestamp: c.now, Arrival: c.now, Priority: defaultPriority, Body: record.MapBody,
	}}
	if figures != nil {
		figures["brokerName"], figures["brokerId"] = primitive.String(c.cfg.BrokerName), primitive.String(c.cfg.BrokerID)
		m.Content = encodeMap(figures)
	}
	c.deposit(m, &body{})
}

func long[T int | int64 | uint64](n T) primitive.Value { return primitive.Long(int64(n)) }

func (c *Core) destinationFigures(d *destination) primitive.Map {
	s := c.statusOf(d)
	figures := primitive.Map{
		"destinationName": primitive.String(d.name.String()),
		"size":            long(s.Depth),
		"enqueueCount":    long(s.Enqueued),
		"dequeueCount":    long(s.Dequeued),
		"dispatchCount":   long(s.Dispatched),
		"expiredCount":    long(s.Expired),
		"inflightCount":   long(s.Unsettled),
		"consumerCount":   long(s.Consumers),
		"producerCount":   long(s.Producers),
	}
	if d.retained != nil {
		figures["retainedCount"] = long(1)
	}
	return figures
}

func (c *Core) brokerFigures() primitive.Map {
	var depth int64
	for _, d := range c.destinations.items {
		if d.queue != nil {
			depth += d.queue.depth
		}
	}
	t, limit := &c.totals, c.cfg.Limits.CacheBytes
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

func (consumer *Consumer) figures() primitive.Map {
	spec := &consumer.spec
	return primitive.Map{
		"clientId":            primitive.String(consumer.conn.info.ClientID),
		"connectionId":        primitive.String(spec.Handle.Connection),
		"sessionId":           long(spec.Handle.Session),
		"subscriptionId":      long(spec.Handle.Value),
		"destinationName":     primitive.String(spec.Destination.String()),
		"selector":            optional(selectorText(spec.Selector)),
		"dispatchedCounter":   long(consumer.unsettled.nextSerial),
		"dispatchedQueueSize": primitive.Int(int32(consumer.unsettled.live)),
		"prefetchSize":        primitive.Int(int32(consumer.prefetch)),
		"exclusive":           primitive.Bool(spec.Exclusive),
		"retroactive":         primitive.Bool(spec.Retroactive),
	}
}

// manageSchedule browses or removes scheduled messages, by ActiveMQ's properties.
func (c *Core) manageSchedule(request *record.Message) {
	text := func(name string) string { return textOf(property(&request.Header, name)) }
	scan := &scheduleScan{
		to: endOfTime,
		// A redelivery is not a job: removing it would lose a queued message.
		filter: func(h *record.Header, _ record.Position) bool { return h.Target == 0 },
		each:   func(e record.Entry) { c.unschedule(e, ReasonDeleted) },
	}
	// Both ends were validated on arrival. One that is missing leaves that end open.
	scan.from.Due, _ = wholeNumber(request, "ACTION_START_TIME", 0, endOfTime.Due)
	if text("ACTION_END_TIME") != "" {
		end, _ := wholeNumber(request, "ACTION_END_TIME", 0, endOfTime.Due)
		scan.to.Due = min(end, endOfTime.Due-1) + 1
	}
	switch text("AMQ_SCHEDULER_ACTION") {
	case "REMOVEALL":
	case "REMOVE":
		id := text(jobProperty)
		scan.filter = func(h *record.Header, _ record.Position) bool {
			return h.Target == 0 && textOf(property(h, jobProperty)) == id
		}
	case "BROWSE":
		if request.ReplyTo.IsZero() {
			return
		}
		requester := &Conn{core: c, info: ConnInfo{User: request.UserID}}
		scan.each = func(e record.Entry) {
			m := e.Message
			if requester.maySee(m.Destination) != nil {
				return
			}
			if c.diskFull != nil {
				c.depart(request.ReplyTo, nil, ReasonDiskFull)
				return
			}
			m.ID, m.OriginalDestination, m.Destination, m.Persistent = c.nextMessageID(), m.Destination, request.ReplyTo, false
			c.deposit(m, &body{})
		}
	default:
		return
	}
	c.scanSchedule(scan)
}

func schedulerAction(request *record.Message) string {
	return textOf(property(&request.Header, "AMQ_SCHEDULER_ACTION"))
}

// maxScheduleScans bounds the requests that wait to browse or remove schedules.
const maxScheduleScans = 10_000

func (c *Core) validateScheduleRequest(request *record.Message) error {
	if len(c.schedule.scans) >= maxScheduleScans {
		return Refuse(LimitReached, "%d requests to the scheduler are waiting: try again later", maxScheduleScans)
	}
	switch action := schedulerAction(request); action {
	case "BROWSE", "REMOVE", "REMOVEALL", ListRedeliveries, ReleaseRedeliveries:
	default:
		return Refuse(MessageInvalid, "AMQ_SCHEDULER_ACTION is %.100q: expected BROWSE, REMOVE or REMOVEALL", action)
	}
	if schedulerAction(request) == ReleaseRedeliveries && c.copies.paused {
		return Refuse(LimitReached, "the broker's disk has no room to put these messages back in their queues: consume or purge messages, or free some space")
	}
	// A range that cannot be read must not turn into all of time.
	_, startErr := wholeNumber(request, "ACTION_START_TIME", 0, endOfTime.Due)
	_, endErr := wholeNumber(request, "ACTION_END_TIME", 0, endOfTime.Due)
	return cmp.Or(startErr, endErr)
}
