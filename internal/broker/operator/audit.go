package operator

import (
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// From tells the audit trail where the operator's orders come from.
func (o *Operator) From(address, via string) *Operator {
	o.actor.Address, o.actor.Via = address, via
	return o
}

// audit records an order that is refused with err, or that is about to be carried out. The caller passes on the error that audit returns.
func (o *Operator) audit(action model.AuditAction, target, detail string, err error) error {
	o.broker.Audit.Record(o.actor.Event(action, target, detail).Ended(err))
	return model.Audited(err)
}

// record is audit for an order that is about to be carried out.
func (o *Operator) record(action model.AuditAction, target, detail string) {
	o.broker.Audit.Record(o.actor.Event(action, target, detail))
}

// refused is audit for an order whose success is recorded elsewhere.
func (o *Operator) refused(action model.AuditAction, target string, err error) error {
	if err == nil {
		return nil
	}
	return o.audit(action, target, "", err)
}

// Trail is the audit trail, oldest first. Stored is false if it ends with the leader's term.
type Trail struct {
	Entries []*record.AuditRow
	Stored  bool
}

// Trail answers once the entries that it returns have committed.
func (o *Operator) Trail(done func(Trail, error)) {
	if err := o.user.MayExercise(model.AuditPower); err != nil {
		done(Trail{}, err)
		return
	}
	trail := Trail{o.broker.Audit.Entries(), o.broker.Audit.Stored()}
	o.broker.Log.WhenCommitted(func() { done(trail, nil) })
}
