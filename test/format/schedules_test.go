package format_test

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// These specimens keep their state in a message's properties, where the census does not look.
// They are found both a moment and years after they were written.

func (c *client) scheduleOf(m *openwire.Message) (api.Schedule, bool) {
	c.t.Helper()
	page := get[api.SchedulePage](c.t, c.broker, "/schedules")
	if page.Next != "" {
		c.t.Fatal("the schedule has outgrown one page")
	}
	i := slices.IndexFunc(page.Items, func(s api.Schedule) bool { return s.Message.Destination == "queue://"+m.Destination.Name })
	if i < 0 {
		return api.Schedule{}, false
	}
	return page.Items[i], true
}

// wantScheduled requires the schedule to hold a message until a century after it arrived.
func (c *client) wantScheduled(m *openwire.Message) api.Message {
	c.t.Helper()
	got, ok := c.scheduleOf(m)
	if wait := got.Due.Sub(got.Message.Arrival); !ok || wait < century || wait > century+time.Hour || got.Message.BodyBytes != len(m.Content) {
		c.t.Errorf("the schedule has %+v", got)
	}
	c.want(m.Destination)
	return got.Message
}

// wantDeliveries waits for copies of a scheduled message, which name their job, and returns the last.
func (c *client) wantDeliveries(m *openwire.Message, copies int) (got *openwire.Message) {
	c.t.Helper()
	id := c.subscribe(openwire.ConsumerInfo{Destination: m.Destination})
	for range copies {
		got = c.receive().Message
		if job := c.property(got, "scheduledJobId").Text(); job != m.MessageID.String() || !bytes.Equal(got.Content, m.Content) {
			c.t.Errorf("got %q of the job %q", got.Content, job)
		}
	}
	c.call(&openwire.RemoveInfo{ObjectID: id})
	return got
}

// scheduled has a message that is far from due, and one that falls due while no broker runs.
func scheduled(c *client) steps {
	far := c.with(c.message(c.queue(".far"), "far"), "AMQ_SCHEDULED_DELAY", primitive.Long(century.Milliseconds()))
	near := c.with(c.message(c.queue(".near"), "near"), "AMQ_SCHEDULED_DELAY", primitive.Long(2000))
	// In the schedule, these two say only how long it lives once it is due.
	near.Timestamp = 1_000_000_000_000
	near.Expiration = near.Timestamp + 2*century.Milliseconds()
	return steps{
		write: func() { c.send(far, near) },
		find: func() {
			c.wantScheduled(far)
			c.order(http.MethodDelete, "/schedules/"+url.PathEscape(far.MessageID.String()), http.StatusNoContent)
			if _, ok := c.scheduleOf(far); ok {
				c.t.Error("its id does not cancel it")
			}
			if got := c.wantDeliveries(near, 1); got.Timestamp <= near.Timestamp || got.Expiration-got.Timestamp != 2*century.Milliseconds() {
				c.t.Errorf("it lives from %d to %d", got.Timestamp, got.Expiration)
			}
		},
	}
}

// repeat returns a message that is delivered at once, and then again each second.
func (c *client) repeat(times int32) *openwire.Message {
	m := c.with(c.message(c.queue(""), "again"), "AMQ_SCHEDULED_PERIOD", primitive.Long(1000))
	return c.with(m, "AMQ_SCHEDULED_REPEAT", primitive.Int(times))
}

// repeating is stored part of the way through its count, and must come three times in all.
func repeating(c *client) steps {
	m := c.repeat(2)
	return steps{
		write: func() { c.send(m); c.wantDeliveries(m, 1) },
		find: func() {
			c.wantDeliveries(m, 3)
			left, ok := c.scheduleOf(m)
			if depth := get[api.Destination](c.t, c.broker, "/queues/"+c.name).Depth; ok || depth != 3 {
				c.t.Errorf("it came %d times, and the schedule has %+v", depth, left)
			}
		},
	}
}

func endless(c *client) steps {
	m := c.repeat(-1)
	return steps{
		write: func() { c.send(m) },
		find: func() {
			// Further copies may come at any time, so this subscription is left open.
			c.subscribe(openwire.ConsumerInfo{Destination: m.Destination})
			for range 3 {
				c.receive()
			}
			if _, ok := c.scheduleOf(m); !ok {
				c.t.Error("it has left the schedule")
			}
		},
	}
}

// minutely is overdue in every archive, so what yearly will do in a later year is tried from the start.
func minutely(c *client) steps {
	return cron(c, "* * * * *", func(t time.Time) time.Time { return t.Truncate(time.Minute).Add(time.Minute) })
}

func yearly(c *client) steps {
	return cron(c, "30 4 2 7 *", func(t time.Time) time.Time {
		next := time.Date(t.UTC().Year(), time.July, 2, 4, 30, 0, 0, time.UTC)
		if !next.After(t) {
			return next.AddDate(1, 0, 0)
		}
		return next
	})
}

// cron must wait for its next time, and have been delivered if one has passed. next returns the first after a time.
func cron(c *client, text string, next func(time.Time) time.Time) steps {
	m := c.with(c.message(c.queue(""), text), "AMQ_SCHEDULED_CRON", primitive.String(text))
	return steps{
		write: func() { c.send(m) },
		find: func() {
			start := time.Now()
			got, ok := c.scheduleOf(m)
			for ; ok && got.Due.Before(start) && time.Since(start) < time.Minute; got, ok = c.scheduleOf(m) {
				time.Sleep(10 * time.Millisecond)
			}
			first := next(got.Message.Arrival)
			switch {
			case !ok || got.Due.Before(start):
				c.t.Errorf("the schedule has %+v", got)
			case got.Due.Equal(first):
			case !got.Due.Equal(next(got.Due.Add(-time.Second))) || got.Due.After(next(time.Now())):
				c.t.Errorf("it is next due at %v", got.Due)
			default:
				c.subscribe(openwire.ConsumerInfo{Destination: m.Destination})
				if got := c.receive().Message; !bytes.Equal(got.Content, m.Content) {
					c.t.Errorf("got %q", got.Content)
				}
			}
		},
	}
}
