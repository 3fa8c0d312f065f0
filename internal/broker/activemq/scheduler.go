package activemq

import (
	"cmp"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/schedule"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// A request to the topic model.SchedulerManagement browses or removes scheduled messages. It has these properties.
const (
	actionProperty = "AMQ_SCHEDULER_ACTION"
	startProperty  = "ACTION_START_TIME"
	endProperty    = "ACTION_END_TIME"
)

func (x *extension) CheckRequest(request *model.Message) error {
	if request.Destination == model.MigrationService || request.Destination == model.ParkedSchedules {
		return x.checkMigration(request)
	}
	if request.Destination != model.SchedulerManagement {
		return x.checkStatistics()
	}
	if err := x.broker.Scheduler.CheckRoomForScan(); err != nil {
		return err
	}
	switch action := model.TextProperty(&request.Header, actionProperty); action {
	case "BROWSE", "REMOVE", "REMOVEALL", model.ListRedeliveries:
	case model.ReleaseRedeliveries:
		if x.broker.Disk.CopyingPaused() {
			return model.Refuse(model.LimitReached, "the broker's disk has no room to put these messages back in their queues: consume or purge messages, or free some space")
		}
	default:
		return model.Refuse(model.MessageInvalid, "%s is %.100q: expected BROWSE, REMOVE or REMOVEALL", actionProperty, action)
	}
	// A range that cannot be read must not turn into all of time.
	_, _, err := rangeOf(&request.Header)
	return err
}

// rangeOf leaves an end of the range open if the request does not give it.
func rangeOf(h *model.Header) (from, to record.Place, err error) {
	last := schedule.EndOfTime.Due
	start, startErr := model.NumberProperty(h, startProperty, 0, last)
	end, endErr := model.NumberProperty(h, endProperty, 0, last)
	if model.TextProperty(h, endProperty) == "" {
		end = last
	}
	return record.Place{Due: start}, record.Place{Due: min(end, last-1) + 1}, cmp.Or(startErr, endErr)
}

func describeRange(from, to record.Place) string {
	format := func(due int64) string { return time.UnixMilli(due).UTC().Format(time.RFC3339) }
	text := "all"
	if from.Due > 0 {
		text += " from " + format(from.Due)
	}
	if to.Due < schedule.EndOfTime.Due {
		text += " until " + format(to.Due-1)
	}
	return text
}

// repliesPerSlice is how many entries one locked call answers with.
const repliesPerSlice = clock.SliceWork / (1 + replyWork)

func isJob(h *model.Header, _ model.Position) bool        { return h.Target == 0 }
func isRedelivery(h *model.Header, _ model.Position) bool { return h.Target != 0 }

// scanFor returns the scan that carries out a checked request, or nil if there is nothing to do.
func (x *extension) scanFor(request *model.Message) *schedule.Scan {
	b, h := x.broker, &request.Header
	from, to, _ := rangeOf(h)
	remove := func(ch *commit.Change, e record.Entry) {
		b.Scheduler.Remove(ch, e, e.Message.Destination, departure.Deleted)
	}
	switch action := model.TextProperty(h, actionProperty); {
	case action == "REMOVEALL":
		b.Audit.Record(x.senderOf(request).Event(model.AuditUnschedule, "schedules", describeRange(from, to)))
		return &schedule.Scan{From: from, To: to, Filter: isJob, Each: remove}
	case action == "REMOVE":
		id := model.TextProperty(h, schedule.JobProperty)
		b.Audit.Record(x.senderOf(request).Event(model.AuditUnschedule, "schedule "+id, ""))
		return &schedule.Scan{From: from, To: to, Each: remove, Filter: func(h *model.Header, p model.Position) bool {
			return isJob(h, p) && schedule.JobID(h) == id
		}}
	case action == model.ReleaseRedeliveries:
		b.Audit.RecordRepeated(x.senderOf(request).Event(model.AuditMigrate, "schedules", "released waiting redeliveries early"))
		return x.releaseRedeliveries(model.TextProperty(h, "queue"), model.TextProperty(h, "topic"))
	case request.ReplyTo.IsZero():
		return nil
	case action == model.ListRedeliveries:
		return &schedule.Scan{To: schedule.EndOfTime, Filter: isRedelivery, MaxEntries: repliesPerSlice, Each: func(ch *commit.Change, e record.Entry) {
			if q := b.Queues.ByID(e.Message.Target); q != nil && !q.Deleted() {
				x.reply(ch, request, primitive.Map{"destinationName": primitive.String(q.String())})
			}
		}}
	}
	return &schedule.Scan{From: from, To: to, Filter: isJob, MaxEntries: repliesPerSlice, Each: func(ch *commit.Change, e record.Entry) {
		x.sendCopy(ch, request, e.Message)
	}}
}

// sendCopy answers BROWSE with one scheduled message, if the request's sender may see it.
func (x *extension) sendCopy(ch *commit.Change, request, m *model.Message) {
	switch b := x.broker; {
	case b.Requester(request).MaySee(m.Destination) != nil:
	case b.Disk.Full() != nil:
		b.Departures.Depart(request.ReplyTo, nil, departure.DiskFull)
	default:
		m.ID, m.OriginalDestination, m.Destination, m.Persistent = b.Log.NextMessageID(), m.Destination, request.ReplyTo, false
		b.Routes.Deposit(ch, m, &commit.Body{})
	}
}

func (x *extension) releaseRedeliveries(queues, topics string) *schedule.Scan {
	// The filter runs without the lock, so it gets a set of its own.
	b, chosen := x.broker, map[model.QueueID]bool{}
	choose := func(q *queue.Queue) (work int) {
		if s := b.Routes.SubscriptionOf(q); s != nil && q.Kind == queue.Durable {
			if topics != "" && model.Covers(topics, s.Topics()[0].Name) {
				chosen[q.ID] = true
			}
		} else if q.Kind == queue.Named && q.Name.Kind == model.Queue && model.Covers(queues, q.Name.Name) {
			chosen[q.ID] = true
		}
		return 0
	}
	return &schedule.Scan{
		To: schedule.EndOfTime, Each: b.Scheduler.Fire,
		Prepare: func(done func()) { clock.InSlices(b.Clock, b.Queues.All(), choose, done) },
		Filter:  func(h *model.Header, _ model.Position) bool { return chosen[h.Target] },
	}
}
