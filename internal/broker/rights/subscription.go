package rights

import (
	"cmp"

	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// CreateSubscription makes a durable subscription ahead of its subscriber, unless just that subscription exists.
// It never replaces one. sel is the row's selector, parsed. Without row.User, the first user who subscribes becomes the owner.
func (u User) CreateSubscription(row record.SubscriptionRow, sel *selector.Selector) error {
	routes := u.checker.Routes
	topics, err := model.AppendMembers(nil, row.Topic)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		if topic.Kind != model.Topic || model.IsService(topic) {
			return model.Refuse(model.DestinationInvalid, "a durable subscription needs a topic, and %.200s is not one", topic)
		}
		if err := u.May(model.Admin, topic); err != nil {
			return err
		}
		if row.User != "" && !u.checker.Client(u.checker.Named(row.User), row.ClientID).Granted(model.Read, topic) {
			return model.Refuse(model.Refused, "the owner %.100q is not a user who may read %s", row.User, topic)
		}
	}
	if err := cmp.Or(checkPart("the client id", row.ClientID), checkPart("the subscription's name", row.Name)); err != nil {
		return err
	}
	if err := routes.CheckSharing(row.Sharing, row.NoLocal); err != nil {
		return err
	}
	if row.User != "" {
		if !u.Checked() {
			return model.Refuse(model.Refused, "the broker has no users, so a subscription has no owner")
		}
		if err := routes.Log.Require(record.Format2, "a subscription's owner"); err != nil {
			return err
		}
	}
	row.Selector, row.EitherWay = model.SelectorText(sel), sel.EitherWay()
	if old := routes.Subscription(row.ClientID, row.Name); old != nil {
		return keepSubscription(old, row)
	}
	if row.EitherWay {
		if err := routes.Log.Require(record.Format2, "a selector ahead of its subscriber"); err != nil {
			return err
		}
	}
	if err := routes.CheckLimit(); err != nil {
		return err
	}
	for _, topic := range topics {
		if !model.HasWildcard(topic) {
			if _, err := routes.Find(topic); err != nil {
				return err
			}
		}
	}
	s := routes.AddSubscription(row, topics, sel, nil)
	s.Leave() // the time for which the subscription is offline starts now
	s.Save()
	return nil
}

func checkPart(what, text string) error {
	if text == "" {
		return model.Refuse(model.Refused, "%s is empty", what)
	}
	return model.CheckName(model.Refused, what, text)
}

// keepSubscription accepts an existing subscription in place of a new one, and gives it the owner if it has none.
func keepSubscription(old *route.Subscription, row record.SubscriptionRow) error {
	switch has := old.Row(); {
	case !old.IsDefinedAs(&row):
		return model.Refuse(model.Refused, "%s exists with another topic, selector, noLocal or sharing: remove it first", old.Queue)
	case row.User == "" || has.User == row.User:
	case has.User != "":
		return model.Refuse(model.Refused, "%s exists with another owner: remove it first", old.Queue)
	default:
		row.Connection = has.Connection
		old.Resume(old.Holder(), row)
	}
	return nil
}

// MayMigrate returns a refusal unless the user may move a subscription's messages: that takes the
// rights to read and to administer its topics.
func (u User) MayMigrate(s *route.Subscription) error {
	return cmp.Or(u.MayTake(s.Row().Topic), u.MayOperate(model.Admin, s.Row().Topic))
}
