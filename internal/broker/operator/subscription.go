package operator

import (
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Subscription describes a durable subscription to create. Selector and Owner may be unset.
type Subscription struct {
	ClientID, Name string
	Topic          model.Destination
	Selector       *selector.Selector
	NoLocal        bool
	Owner          string
	// Shared lets several consumers have the subscription at once.
	Shared bool
}

// Subscribe creates a durable subscription, unless just that subscription exists.
func (o *Operator) Subscribe(s Subscription, done func(error)) {
	row := record.SubscriptionRow{ClientID: s.ClientID, Name: s.Name, Topic: s.Topic, NoLocal: s.NoLocal, User: s.Owner}
	if s.Shared {
		row.Sharing = model.SharedDurable
	}
	err := o.user.CreateSubscription(row, s.Selector)
	o.confirm(o.audit(model.AuditCreate, "durable subscription "+s.ClientID+":"+s.Name, "to "+s.Topic.String(), err), done)
}
