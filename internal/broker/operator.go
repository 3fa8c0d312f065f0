package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// Operator looks at the broker and changes it, for one request and with one
// user's rights. It is no client: it shows in no listing and no advisory.
//
// A method that takes a function calls it once, in this turn or a later one, unless
// the request is abandoned first. Long work goes a slice per turn.
type Operator struct {
	core *Core
	ctx  context.Context
	// conn lends the operator a connection's rights and requests. Core does not know of it.
	conn *Conn
}

// Operator returns the user's view. Reading is abandoned when ctx ends.
func (c *Core) Operator(ctx context.Context, user string) *Operator {
	return &Operator{core: c, ctx: ctx, conn: &Conn{core: c, info: ConnInfo{User: user}}}
}

// ErrNotFound marks the refusal of an operator who names something that does not exist.
var ErrNotFound = errors.New("does not exist")

func notFound(format string, args ...any) error {
	return fmt.Errorf("%s %w", fmt.Sprintf(format, args...), ErrNotFound)
}

// may is Conn.may for every member of a composite. Whoever has a right over all
// queues also has it over other users' temporary destinations, but does not see their messages.
func (o *Operator) may(action Action, d record.Destination) error {
	if o.core.cfg.Access == nil {
		return nil
	}
	members, err := appendMembers(nil, d)
	for _, member := range members {
		if err == nil && (!member.IsTemporary() || !o.conn.allowed(action, everyQueue)) {
			err = o.conn.may(action, member)
		}
	}
	return err
}

var temporaryKinds = map[record.DestinationKind]record.DestinationKind{record.Queue: record.TempQueue, record.Topic: record.TempTopic}

// Resolve takes a queue or topic that does not exist for the temporary one of that name.
func (o *Operator) Resolve(name record.Destination) record.Destination {
	temporary := record.Destination{Kind: temporaryKinds[name.Kind], Name: name.Name}
	if o.core.byName[name] == nil && o.core.byName[temporary] != nil {
		return temporary
	}
	return name
}

func (o *Operator) find(action Action, name record.Destination) (*destination, error) {
	name = o.Resolve(name)
	if err := o.may(action, name); err != nil {
		return nil, err
	}
	if d := o.core.byName[name]; d != nil {
		return d, nil
	}
	return nil, notFound("%s", name)
}

func (o *Operator) findQueue(action Action, name string) (*destination, error) {
	return o.find(action, record.Destination{Kind: record.Queue, Name: name})
}

// findMessages is findQueue for a request that shows what the messages contain.
func (o *Operator) findMessages(queue string) (*destination, error) {
	d, err := o.findQueue(Read, queue)
	if err != nil {
		return nil, err
	}
	return d, o.conn.maySee(d.name)
}

// turnWork is about how many things an operator looks at in one turn.
const turnWork = 2048

// inTurns visits items, which may cease to exist on the way. visit returns how many
// further things it looked at.
func inTurns[T any](o *Operator, items []T, visit func(T) int, done func()) {
	for work := 0; len(items) > 0 && work < turnWork; items = items[1:] {
		work += 1 + visit(items[0])
	}
	switch c := o.core; {
	case len(items) == 0:
		done()
	case o.ctx.Err() == nil:
		c.timers.set(&timer{fire: func() { inTurns(o, items, visit, done) }}, c.uptime+1)
	}
}

var everyTopic = record.Destination{Kind: record.Topic, Name: ">"}

// MayAdministerAll succeeds for a user who administers everything. It answers once all
// that has been accepted so far is committed.
func (o *Operator) MayAdministerAll(done func(error)) {
	o.confirm(cmp.Or(o.may(Admin, everyQueue), o.may(Admin, everyTopic)), done)
}

// MayBackUp is MayAdministerAll for a user who may also read everything.
func (o *Operator) MayBackUp(done func(error)) {
	if err := cmp.Or(o.may(Read, everyQueue), o.may(Read, everyTopic)); err != nil {
		done(err)
		return
	}
	o.MayAdministerAll(done)
}
