package session

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// admitMigrated binds a message to its queue, to its durable subscription or to the schedule. That takes the right
// to administer the destination, since the message may name any user as its sender.
func (s *Session) admitMigrated(m *model.Message, tx *model.TxID, forgedOrigin bool) error {
	user, d := s.conn.User, s.broker.Routes.Lookup(m.Destination)
	if forgedOrigin {
		return model.Refuse(model.Denied, "user %q may not write to %.200s, where a replay would put this dead letter", user.Name, m.OriginalDestination)
	}
	switch {
	case tx.MigratesSchedules():
		return s.bindToSchedule(m)
	case d == nil || d.Name.IsTemporary() || model.IsService(d.Name):
		return model.Refuse(model.DestinationInvalid, "a migrated message must go to one queue or topic, and %.200s is not one", m.Destination)
	case d.Queue == nil:
		return s.bindToSubscription(m)
	}
	m.Target = d.Queue.ID
	return user.May(model.Admin, d.Name)
}

func (s *Session) bindToSchedule(m *model.Message) error {
	members, _ := model.AppendMembers(nil, m.Destination) // the right to send to each has been checked
	if slices.ContainsFunc(members, func(d model.Destination) bool { return d.IsTemporary() || model.IsService(d) }) {
		return model.Refuse(model.DestinationInvalid, "a migrated schedule must be for queues and topics, and %.200s is not", m.Destination)
	}
	m.Target = record.ScheduleID
	// A node that reads only format 1 would route the staged message at once.
	return cmp.Or(s.conn.User.MayOperate(model.Admin, m.Destination),
		s.broker.Log.Require(record.Format2, "migrating a scheduled message"), s.broker.Scheduler.CheckMigrated(m))
}

func (s *Session) bindToSubscription(m *model.Message) error {
	clientID, name := model.TextProperty(&m.Header, model.ForClientProperty), model.TextProperty(&m.Header, model.ForSubscriptionProperty)
	if err := cmp.Or(s.conn.User.May(model.Admin, m.Destination), s.broker.Log.Require(record.Format2, "migrating a durable subscription")); err != nil {
		return err
	}
	subscription := s.broker.Routes.Subscription(clientID, name)
	if subscription == nil || !subscription.Wants(m.Destination) {
		return model.Refuse(model.DestinationInvalid, "a migrated message for %.200s must name a durable subscription to it, and %.200q is not one", m.Destination, clientID+":"+name)
	}
	m.Target = subscription.Queue.ID
	m.Properties, _ = primitive.Without(m.Properties, model.ForClientProperty, model.ForSubscriptionProperty) // they have been validated
	return nil
}
