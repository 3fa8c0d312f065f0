package rights

import "github.com/keelmq/keelmq/internal/model"

// Summary is a user's rights in outline, so that the console offers only what the user may do.
type Summary struct {
	Powers []model.Power
	// EveryQueue is what the user may do with all queues, and SomeQueue with at least one.
	EveryQueue, EveryTopic, SomeQueue, SomeTopic model.Actions
}

// surveyable is a model.Access that can tell whether a right is granted anywhere.
type surveyable interface {
	AllowsSome(who *model.Principal, action model.Action, kind model.DestinationKind) bool
}

// Summary returns nil if everyone may do everything.
func (u User) Summary() *Summary {
	if !u.Checked() {
		return nil
	}
	access, knows := u.checker.Access.(surveyable)
	some := func(kind model.DestinationKind) model.Actions {
		return model.ActionsWhere(func(action model.Action) bool { return !knows || access.AllowsSome(u.who, action, kind) })
	}
	s := &Summary{EveryQueue: u.Over(model.EveryQueue), EveryTopic: u.Over(model.EveryTopic), SomeQueue: some(model.Queue), SomeTopic: some(model.Topic)}
	for _, p := range model.Powers {
		if u.MayExercise(p) == nil {
			s.Powers = append(s.Powers, p)
		}
	}
	return s
}

// Over returns what the user may do with a destination as an operator. It returns no action if the broker has no users.
func (u User) Over(d model.Destination) model.Actions {
	if !u.Checked() {
		return 0
	}
	return model.ActionsWhere(func(action model.Action) bool {
		// An administrator of every queue may not see the messages of another user's temporary destination.
		return u.operates(action, d, action != model.Browse && action != model.Read)
	})
}

// operates is MayOperate without the cost of a refusal.
func (u User) operates(action model.Action, d model.Destination, asAdministrator bool) bool {
	var space [1]model.Destination
	members, err := model.AppendMembers(space[:0], d)
	for _, member := range members {
		if !u.Allowed(action, member) && (!asAdministrator || !member.IsTemporary() || !u.Allowed(model.Admin, model.EveryQueue)) {
			return false
		}
	}
	return err == nil
}
