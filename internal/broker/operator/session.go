package operator

import "github.com/keelmq/keelmq/internal/model"

// RemoveSession ends an MQTT session with its connection and its messages. The user must own the session,
// and could then also end it with a clean start, or else administer every topic.
func (o *Operator) RemoveSession(clientID string, done func(error)) {
	s, denial := o.broker.Devices.Lookup(clientID), o.user.MayOperate(model.Admin, model.EveryTopic)
	switch {
	case denial != nil && (s == nil || s.Owner() == "" || s.Owner() != o.user.Name):
		done(denial)
	case s == nil:
		done(model.NotFound("MQTT session %.100q", clientID))
	default:
		s.Remove()
		o.confirm(nil, done)
	}
}
