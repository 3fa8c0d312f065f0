package activemq

import (
	"cmp"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/rights"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/broker/schedule"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// This file answers the requests of "keelmq migrate" to model.MigrationService.

func (x *extension) checkMigration(request *model.Message) error {
	b, h := x.broker, &request.Header
	switch action := model.TextProperty(h, model.MigrationAction); {
	case request.Destination != model.MigrationService:
		return model.Refuse(model.DestinationInvalid, "%s is the broker's own, and takes no messages", request.Destination)
	case request.ReplyTo.IsZero():
		return model.Refuse(model.MessageInvalid, "a request to %s needs a reply-to", request.Destination)
	case action == model.Hello, action == model.ListSubscriptions, action == model.RemoveEmptySubscription:
		return x.checkStatistics()
	case action == model.CreateSubscription:
		// The subscription's messages could not follow.
		return b.Log.Require(record.Format2, "migrating a durable subscription")
	case action == model.ParkSchedule && b.Disk.CopyingPaused():
		return model.Refuse(model.LimitReached, "the broker's disk has no room to take a message out of the schedule: consume or purge messages, or free some space")
	case action == model.ListSchedules, action == model.ParkSchedule:
		return cmp.Or(b.Requester(request).May(model.Admin, model.SchedulerManagement), b.Scheduler.CheckRoomForScan())
	default:
		return model.Refuse(model.MessageInvalid, "%s does not know the action %.100q", request.Destination, action)
	}
}

// serveMigration confirms a request after its last reply. done is nil for a request in a transaction.
func (x *extension) serveMigration(ch *commit.Change, request *model.Message, done func(error)) {
	h, user := &request.Header, x.broker.Requester(request)
	var err error
	switch model.TextProperty(h, model.MigrationAction) {
	case model.Hello:
		x.reply(ch, request, primitive.Map{})
	case model.ListSubscriptions:
		x.sendStatistics(ch, request, done)
		return
	case model.CreateSubscription:
		err = createSubscription(user, h)
	case model.RemoveEmptySubscription:
		err = x.removeEmptySubscription(ch, user, request)
	case model.ListSchedules, model.ParkSchedule:
		scan := x.migrationScan(user, request)
		if done != nil {
			scan.Done = func() { done(nil) }
		}
		x.broker.Scheduler.Scan(scan)
		return
	}
	if model.NeedsAudit(err) {
		x.broker.Audit.Record(x.senderOf(request).Event(model.AuditMigrate, "", "").Ended(err))
	}
	switch {
	case done == nil:
	case err != nil:
		done(err)
	default:
		// An earlier request may have made the same change a moment ago.
		ch.WaitForLog()
		ch.AfterCommit(done)
	}
}

func (x *extension) subscriptionNamedBy(h *model.Header) *route.Subscription {
	return x.broker.Routes.Subscription(model.TextProperty(h, "clientId"), model.TextProperty(h, "name"))
}

// subscriptionsToMigrate answers model.ListSubscriptions. A user who may not move a subscription learns only that it exists.
func (x *extension) subscriptionsToMigrate(request *model.Message) replies {
	var all []*route.Subscription
	if model.TextProperty(&request.Header, "name") == "" {
		all = x.broker.Routes.Subscriptions()
	} else if s := x.subscriptionNamedBy(&request.Header); s != nil {
		all = append(all, s)
	}
	return repliesAbout(all, func(s *route.Subscription) primitive.Map {
		if x.broker.Requester(request).MayMigrate(s) != nil {
			return primitive.Map{}
		}
		row := s.Row()
		return primitive.Map{
			"clientId": primitive.String(row.ClientID), "name": primitive.String(row.Name), "topic": primitive.String(row.Topic.Name),
			"selector": primitive.String(row.Selector), "noLocal": primitive.Bool(row.NoLocal), "user": primitive.String(row.User),
			"depth": long(s.Queue.Depth()), "online": primitive.Bool(s.Holder() != nil), "eitherWay": primitive.Bool(row.EitherWay),
			"shared": primitive.Bool(row.Sharing != model.Unshared),
		}
	}, false)
}

func createSubscription(user rights.User, h *model.Header) error {
	row := record.SubscriptionRow{
		ClientID: model.TextProperty(h, "clientId"), Name: model.TextProperty(h, "name"), NoLocal: model.Property(h, "noLocal").Bool(),
		Topic: model.Destination{Kind: model.Topic, Name: model.TextProperty(h, "topic")},
	}
	if user.Checked() {
		row.User = model.TextProperty(h, "user")
	}
	// Only an administrator gets to have a selector parsed under the lock.
	if err := user.MayOperate(model.Admin, row.Topic); err != nil {
		return err
	}
	parse := selector.Parse
	if model.Property(h, "eitherWay").Bool() {
		parse = selector.ParseEitherWay
	}
	sel, err := parse(model.TextProperty(h, "selector"))
	if err != nil {
		return model.Refuse(model.Refused, "the selector cannot be read: %v", err)
	}
	return user.CreateSubscription(row, sel)
}

func (x *extension) removeEmptySubscription(ch *commit.Change, user rights.User, request *model.Message) error {
	if s := x.subscriptionNamedBy(&request.Header); s != nil {
		if err := cmp.Or(user.MayMigrate(s), user.MayChange(s)); err != nil || s.Queue.Depth() > 0 {
			return err
		}
		x.broker.Audit.Record(x.senderOf(request).Event(model.AuditUnsubscribe, s.Queue.String(), s.Holding()+", after its migration"))
		s.Remove()
	}
	x.reply(ch, request, primitive.Map{})
	return nil
}

func (x *extension) migrationScan(user rights.User, request *model.Message) *schedule.Scan {
	b, h := x.broker, &request.Header
	mayMove := func(m *model.Message) bool {
		return user.MayTake(m.Destination) == nil && user.MayOperate(model.Admin, m.Destination) == nil
	}
	if model.TextProperty(h, model.MigrationAction) == model.ListSchedules {
		return &schedule.Scan{To: schedule.EndOfTime, Filter: isJob, Each: func(ch *commit.Change, e record.Entry) {
			figures := primitive.Map{}
			if m := e.Message; mayMove(m) {
				figures = primitive.Map{
					"id": primitive.String(schedule.JobID(&m.Header)), "due": long(e.Due),
					"destination": primitive.String(m.Destination.String()), "repeats": primitive.Bool(b.Scheduler.Repeats(m)),
				}
			}
			x.reply(ch, request, figures)
		}}
	}
	id, last := model.TextProperty(h, "id"), schedule.EndOfTime.Due-1
	dueAt := func(name string) int64 { return min(max(model.Property(h, name).Int64(), 0), last) }
	return &schedule.Scan{
		From: record.Place{Due: dueAt("from")}, To: record.Place{Due: dueAt("to") + 1},
		Filter: func(h *model.Header, p model.Position) bool { return isJob(h, p) && schedule.JobID(h) == id },
		Each: func(ch *commit.Change, e record.Entry) {
			if !e.Unlogged && mayMove(e.Message) {
				b.Scheduler.Park(ch, e)
			}
		},
	}
}
