package consume

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Whatever handlers do, and whenever the connection is lost, each group is settled in order by one handler
// at a time, every message is settled in the end, and the counts that the bounds rest on return to zero.
func TestBacklogKeepsGroupOrderAndLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBacklog(rapid.Bool().Draw(t, "ordered"), rapid.Bool().Draw(t, "byPriority"))
		maxCount, now := rapid.IntRange(1, 5).Draw(t, "maxCount"), time.Unix(1, 0)
		current := new(subscription)
		var unsettled []*Delivery // of the current subscription, in order of arrival
		var running [][]*Delivery
		related := func(x, y *Delivery) bool {
			return b.ordered || x.Message.GroupID != "" && x.Message.GroupID == y.Message.GroupID
		}
		take := func() bool {
			queue := &b.retries
			if queue.len() == 0 {
				queue = &b.fresh
			}
			if queue.len() == 0 {
				return false
			}
			batch := b.take(nil, queue, maxCount, 1<<20)
			for i, d := range batch {
				if d.sub != current || d.due.After(now) || len(batch) > maxCount || d.maxBatch > 0 && len(batch) > d.maxBatch {
					t.Fatalf("took %+v in a batch of %d", d, len(batch))
				}
				for _, other := range slices.Concat(running...) {
					if other == d || related(d, other) {
						t.Fatalf("two handlers have the group of message %d", d.order)
					}
				}
				for _, earlier := range unsettled[:slices.Index(unsettled, d)] {
					if related(d, earlier) && !slices.Contains(batch[:i], earlier) {
						t.Fatalf("message %d overtook %d", d.order, earlier.order)
					}
				}
			}
			running = append(running, batch)
			return true
		}
		finish := func(i int, succeeded bool, delay time.Duration) {
			batch := running[i]
			running = slices.Delete(running, i, i+1)
			for _, d := range batch {
				if succeeded || d.sub != current {
					unsettled = slices.DeleteFunc(unsettled, func(other *Delivery) bool { return other == d })
					b.remove(d)
					continue
				}
				if d.maxBatch = (len(batch) + 1) / 2; delay > 0 {
					d.due = now.Add(delay)
				}
				b.putBack(d)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				m := &openwire.Message{GroupID: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "group"), Priority: rapid.Int8Range(0, 2).Draw(t, "priority")}
				d := &Delivery{MessageDispatch: &openwire.MessageDispatch{Message: m}, sub: current, bytes: 7}
				unsettled = append(unsettled, d)
				b.add(d)
			},
			"take": func(*rapid.T) { take() },
			"finish": func(t *rapid.T) {
				if len(running) > 0 {
					finish(rapid.IntRange(0, len(running)-1).Draw(t, "batch"), rapid.Bool().Draw(t, "succeeded"), time.Duration(rapid.IntRange(0, 2).Draw(t, "delay")))
				}
			},
			"tick": func(*rapid.T) {
				now = now.Add(1)
				b.releaseDue(now)
			},
			"lose the connection": func(t *rapid.T) {
				if rapid.IntRange(0, 3).Draw(t, "really") == 3 {
					current, unsettled = new(subscription), nil
					b.reset(slices.Concat(running...))
				}
			},
		})
		now = now.Add(time.Hour)
		for b.releaseDue(now); take() || len(running) > 0; {
			finish(0, true, 0)
		}
		if left := []int{len(unsettled), b.count, b.bytes, b.held(), b.untried, b.untriedBytes, len(b.groups), len(b.tried)}; slices.Max(left) != 0 || slices.Min(left) != 0 {
			t.Fatalf("left over: %v", left)
		}
	})
}

func TestBacklogServesHigherPrioritiesFirstIfAsked(t *testing.T) {
	b := newBacklog(false, true)
	for _, priority := range []int8{4, 9, 4, 0, 9} {
		b.add(&Delivery{MessageDispatch: &openwire.MessageDispatch{Message: &openwire.Message{Priority: priority}}})
	}
	var got []int64
	for _, d := range b.take(nil, &b.fresh, 5, 1) {
		got = append(got, d.order)
	}
	if want := []int64{2, 5, 1, 3, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
