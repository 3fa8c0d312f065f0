package core

import (
	"cmp"

	"github.com/keelmq/keelmq/internal/record"
)

// MayBackUp succeeds for a user who administers everything. It answers once all
// that has been accepted so far is committed.
func (o *Operator) MayBackUp(done func(error)) {
	o.confirm(cmp.Or(o.may(Admin, everyQueue), o.may(Admin, record.Destination{Kind: record.Topic, Name: ">"})), done)
}
