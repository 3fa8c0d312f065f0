package device_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/model"
)

func (r *rig) fillDisk() {
	r.do(func(b *broker.Broker) {
		b.Disk.SetFull(errors.New("the disk is full"))
		b.Disk.SetCopyingPaused(true)
	})
}

func TestACleanSessionGetsRetainedMessagesOnTheLastOfTheDisk(t *testing.T) {
	r := newRig(t)
	r.retain("a", "kept", 1)
	r.fillDisk()
	r.join("d", clean, 0).subscribe(filterOf("#", 1)).expect("suback", "kept q1 retain")
}

func TestSubscribersThatTakeNothingCannotFillTheLastOfTheDisk(t *testing.T) {
	r, large := newRig(t), strings.Repeat("x", 1<<20)
	r.retain("busy", "first", 1)
	r.retain("large", large, 1)
	r.fillDisk()
	var clients []*client
	for i := range 8 {
		clients = append(clients, r.join(fmt.Sprint(i), clean.window(1), 1, "busy", "large"))
	}
	r.Wait(5 * time.Second)
	if held := r.counts().Queued.Bytes; held < 1<<20 || held > 5<<20 {
		t.Errorf("the sessions hold %d bytes", held)
	}
	for i, c := range clients {
		c.puback("first")
		r.Wait(2 * time.Second)
		if _, got := c.deliveries[large]; !got {
			t.Fatalf("client %d has not got the large message", i)
		}
		c.puback(large)
	}
}

func TestAnAbsentClientGetsNoPublishRefused(t *testing.T) {
	for _, timeout := range []time.Duration{3 * time.Second, model.DefaultPolicy().FullTimeout} {
		t.Run(timeout.String(), func(t *testing.T) {
			r := newRig(t, withPolicy(func(p *model.Policy) { p.MaxMessages, p.FullTimeout = 2, timeout }))
			leaving, p := r.join("d", persistent.window(1), 1, "a"), r.join("p", clean, 0)
			r.publish("a", 1, "1", "2")
			p.send(message("a", "3", 1), 1, 1).send(message("a", "4", 1), 1, 2)
			r.Wait(2 * time.Second)
			leaving.puback("1").drop()
			r.Wait(29 * time.Second)
			p.expect("stored 3")
			r.Wait(2 * time.Second)
			p.expect("stored 4")
			r.expectDepartures(departure.SessionFull, 1)
		})
	}
}

func TestPublishersWaitOnlyUntilAnAbsentSessionStalls(t *testing.T) {
	r := newRig(t, withPolicy(func(p *model.Policy) { p.MaxMessages = 1 }))
	r.join("d", persistent, 1, "a").drop()
	r.publish("a", 1, "1")
	r.Wait(25 * time.Second)
	p := r.join("p", clean, 0).send(message("a", "2", 1), 1, 1).expect()
	r.Wait(6 * time.Second)
	p.expect("stored 2")
}

func TestABriefAbsenceLosesNothingAndGetsNothingRefused(t *testing.T) {
	r := newRig(t, withPolicy(func(p *model.Policy) { p.MaxMessages, p.FullTimeout = 1, 3*time.Second }))
	r.join("d", persistent, 1, "a").drop()
	r.publish("a", 1, "1")
	p := r.join("p", clean, 0).send(message("a", "2", 1), 1, 1).send(message("a", "3", 1), 1, 2)
	r.Wait(20 * time.Second)
	back := r.connect("d", persistent)
	for _, payload := range []string{"1", "2"} {
		back.puback(payload)
		r.Wait(time.Second)
	}
	back.expect("present", "1 q1", "2 q1", "3 q1")
	p.expect("stored 2", "stored 3")
}
