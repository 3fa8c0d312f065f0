package device_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// watch connects a persistent subscriber of wills, and demands what has waited for it.
func (r *rig) watch() *client {
	r.t.Helper()
	return r.join("watcher", persistent, 0).subscribe(filterOf("wills", 1)).expect("suback")
}

func TestAWillFollowsEveryEndButADisconnect(t *testing.T) {
	r := newRig(t)
	watcher := r.watch()
	r.join("a", clean.withWill("wills", "polite", 0), 0).disconnect(false)
	r.join("b", clean.withWill("wills", "asked for", 0), 0).disconnect(true)
	r.join("c", clean.withWill("wills", "lost", time.Hour), 0).drop()
	r.join("d", persistent.withWill("wills", "replaced", 0), 0)
	r.join("d", persistent.withWill("wills", "removed", time.Hour), 0).send(message("wills", "back", 1), 1, 1)
	r.do(func(b *broker.Broker) { b.Devices.Lookup("d").Remove() })
	watcher.expect("asked for q1", "lost q1", "replaced q1", "back q1", "removed q1")
	r.expectNothingLeft()
}

func TestADelayedWillWaitsForItsDelayOrItsSession(t *testing.T) {
	r := newRig(t)
	watcher := r.watch()
	r.join("returns", persistent.withWill("wills", "cancelled", time.Minute), 0).drop()
	r.join("starts afresh", persistent.withWill("wills", "fresh", time.Minute), 0).drop()
	r.join("expires", persistent.lasting(20*time.Second).withWill("wills", "expired", time.Minute), 0).drop()
	r.join("stays away", persistent.withWill("wills", "delayed", time.Minute), 0).drop()
	r.Wait(10 * time.Second)
	r.join("returns", persistent, 0)
	r.join("starts afresh", clean, 0)
	watcher.expect("fresh q1").puback("fresh").sync()
	r.crash(5 * time.Second)
	watcher = r.watch()
	r.Wait(6 * time.Second)
	watcher.expect("expired q1")
	r.Wait(38 * time.Second)
	watcher.expect()
	r.Wait(time.Second)
	watcher.expect("delayed q1")
	r.expectNothingLeft()
}

func TestTheNextLeaderPublishesTheWillsOfThoseWhoStayAwayOnce(t *testing.T) {
	for name, end := range map[string]func(*rig){"crash": func(*rig) {}, "stop": func(r *rig) { r.Stop() }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.watch()
			r.join("returns", clean.withWill("wills", "cancelled", 0), 0)
			r.join("clean", clean.withWill("wills", "clean", 0), 0)
			r.join("delayed", persistent.withWill("wills", "delayed", time.Minute), 0)
			end(r)
			r.crash(time.Hour)
			watcher := r.watch()
			r.Wait(29 * time.Second)
			r.join("returns", clean, 0)
			watcher.expect()
			r.Wait(2 * time.Second)
			watcher.expect("clean q1").puback("clean").sync()
			r.crash(0)
			watcher = r.watch()
			r.Wait(31 * time.Second)
			watcher.expect("delayed q1")
			r.expectNothingLeft()
		})
	}
}

func TestAWillNeedsTheRightOfItsUserBothTimes(t *testing.T) {
	denied := denials{"bob write wills": true}
	r := newRig(t, denied.configure)
	r.connect("d", clean.as("bob").withWill("wills", "never", 0)).expect("refused: denied")
	r.join("d", clean.as("ann").withWill("wills", "revoked", 0), 0)
	r.join("e", clean.as("eve").withWill("wills", "not bob's to cancel", 0), 0)
	denied["ann write wills"] = true
	r.crash(0)
	watcher := r.watch()
	r.join("e", clean.as("bob"), 0)
	r.Wait(time.Minute)
	watcher.expect("not bob's to cancel q1").expectDepartures(departure.Rejected, 1)
}

func TestAWillWaitsForRoomOnTheDiskAndLivesFromItsPublication(t *testing.T) {
	r := newRig(t)
	watcher, l := r.watch(), clean.withWill("wills", "gone", 0)
	l.Will.Timestamp = r.Now().UnixMilli()
	l.Will.Expiration = l.Will.Timestamp + 1000
	c := r.join("d", l, 0)
	setFull := func(reason error) {
		r.do(func(b *broker.Broker) {
			b.Disk.SetFull(reason)
			b.PauseCopying(reason != nil)
		})
		r.Wait(5 * time.Second)
	}
	setFull(errors.New("full"))
	c.drop()
	r.Wait(5 * time.Second)
	watcher.expect()
	setFull(nil)
	watcher.expect("gone q1")
}

func TestManyWillsAndSessionsEndInSlices(t *testing.T) {
	const n = 3000
	r := newRig(t)
	r.do(func(b *broker.Broker) {
		for i := range n {
			_, _, err := r.open(b, fmt.Sprint(i), persistent.lasting(30*time.Second).withWill("wills", "gone", 0), &client{rig: r}, func(bool) {})
			r.must(err)
		}
	})
	r.crash(0)
	r.Settle()
	r.Held[sim.Sync] = true
	r.Jump(30 * time.Second)
	if c := r.counts(); c.PublishedWills == 0 || c.PublishedWills+c.Expired > 500 {
		t.Errorf("one slice did %+v", c)
	}
	r.Held[sim.Sync] = false
	r.Wait(time.Second)
	if c := r.counts(); c.PublishedWills != n || c.Expired != n {
		t.Errorf("in the end the counts are %+v", c)
	}
	r.expectNothingLeft()
}

func TestRemovingASessionAfterAFailoverEndsTheDelayOfItsWill(t *testing.T) {
	r := newRig(t)
	r.join("d", persistent.withWill("wills", "gone", time.Hour), 0)
	r.crash(0)
	watcher := r.watch()
	r.do(func(b *broker.Broker) { b.Devices.Lookup("d").Remove() })
	r.Wait(29 * time.Second)
	watcher.expect()
	r.Wait(2 * time.Second)
	watcher.expect("gone q1")
}

func TestACleanStartLongAfterAFailoverPublishesTheDelayedWill(t *testing.T) {
	r := newRig(t)
	r.join("prompt", persistent.withWill("wills", "cut off", time.Hour), 0)
	r.join("late", persistent.withWill("wills", "gone", time.Hour), 0)
	r.crash(0)
	watcher := r.watch()
	r.join("prompt", clean, 0).Wait(time.Minute)
	watcher.expect()
	r.join("late", clean, 0)
	watcher.expect("gone q1")
}
