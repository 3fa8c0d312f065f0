package device_test

import (
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/model"
)

// eachBreak runs a test once with a lost socket, and once with a crash.
func eachBreak(t *testing.T, test func(t *testing.T, r *rig, cut func(*client))) {
	t.Run("socket", func(t *testing.T) { test(t, newRig(t), (*client).drop) })
	t.Run("crash", func(t *testing.T) {
		r := newRig(t)
		test(t, r, func(*client) { r.crash(0) })
	})
}

func (c *client) expectIDsOf(earlier *client, payloads ...string) *client {
	c.t.Helper()
	for _, payload := range payloads {
		if got, want := c.idOf(payload), earlier.idOf(payload); got != want || got == 0 {
			c.t.Errorf("%s came again under id %d, and had %d", payload, got, want)
		}
	}
	return c
}

// skipPositions makes the next message's packet id collide with that of an earlier message.
func (r *rig) skipPositions(n int) {
	r.Call(func(b *broker.Broker) {
		for range n {
			b.Log.NextPosition()
		}
	})
}

func TestResendsHaveTheirOriginalPacketIDs(t *testing.T) {
	eachBreak(t, func(t *testing.T, r *rig, cut func(*client)) {
		c, p := r.join("d", persistent, 2, "a"), r.join("p", clean, 0)
		p.send(message("a", "one", 1), 1, 1)
		r.skipPositions(59998)
		p.send(message("a", "collides", 1), 1, 2).send(message("a", "two", 2), 2, 3).send(message("a", "received", 2), 2, 4)
		c.expect("one q1", "collides q1", "two q2", "received q2").pubrec("received").expect(c.pubrel("received"))
		if id := c.idOf("collides"); id < 60000 {
			t.Fatalf("the message that was to collide has id %d", id)
		}
		cut(c)
		again := r.connect("d", persistent).expect("present", c.pubrel("received"), "one q1 dup", "collides q1 dup", "two q2 dup")
		again.expectIDsOf(c, "one", "collides", "two").puback("one", "collides").pubrec("two").expect(c.pubrel("two"))
		again.pubcomp(c.idOf("received")).pubcomp(c.idOf("two")).sync()
		cut(again)
		r.connect("d", persistent).expect("present")
		r.expectNothingLeft()
	})
}

func TestARepeatedQoS2PublishIsRoutedOnce(t *testing.T) {
	eachBreak(t, func(_ *testing.T, r *rig, cut func(*client)) {
		r.join("reader", persistent, 1, "a").drop()
		p := r.join("p", persistent, 0).send(message("a", "once", 2), 2, 7).expect("stored once")
		cut(p)
		p = r.connect("p", persistent).send(message("a", "once", 2), 2, 7).release(7).expect("present", "stored once", "pubcomp true")
		cut(p)
		r.connect("p", persistent).release(7).send(message("a", "next", 2), 2, 7).expect("present", "pubcomp false", "stored next")
		r.connect("reader", persistent).expect("present", "once q1", "next q1")
		r.expectNothingLeft()
	})
}

func TestARepeatOfAPublishThatWaitsForRoomIsRoutedOnce(t *testing.T) {
	r := newRig(t, withPolicy(func(p *model.Policy) { p.MaxMessages = 1 }))
	reader, p := r.join("reader", persistent, 1, "a"), r.join("p", persistent, 0)
	r.publish("a", 1, "first")
	p.send(message("a", "once", 2), 2, 7).send(message("a", "once", 2), 2, 7).expect()
	reader.puback("first").puback("once").expect("first q1", "once q1")
	p.expect("stored once", "stored once")
}

func TestAnswersKeepTheOrderOfThePublishes(t *testing.T) {
	r := newRig(t, denials{"ann write no": true}.configure)
	r.join("reader", persistent, 1, "a")
	p := r.join("p", clean.as("ann"), 0)
	r.do(func(*broker.Broker) {
		p.device.Publish(message("a", "", 1), 1, 1, p.answer("1"))
		p.device.Publish(message("no", "", 2), 2, 2, p.answer("2"))
		p.device.Refuse(model.Refuse(model.LimitReached, "too long"), p.answer("3"))
		p.device.Publish(message("nobody", "", 1), 1, 4, p.answer("4"))
	})
	p.expect("1", "2 refused: denied", "3 refused: limit", "4").release(2).expect("pubcomp false")
}

func TestReceiveMaximumCountsUntilPubcomp(t *testing.T) {
	for name, l := range map[string]login{"clean": clean, "persistent": persistent} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c := r.join("d", l.window(2), 2, "a")
			r.publish("a", 2, "1")
			r.publish("a", 0, "free")
			r.publish("a", 1, "2", "3")
			r.publish("a", 0, "behind")
			c.expect("1 q2", "free q0", "2 q1").pubrec("1").expect(c.pubrel("1")).pubcomp(c.idOf("1")).expect("3 q1")
			r.do(func(*broker.Broker) {
				if id := c.idOf("2"); c.device.Completed(id) || c.device.Received(id, false) || c.device.Acknowledge(c.idOf("1"), false) {
					t.Error("the broker took an answer that no delivery waits for")
				}
				c.device.Acknowledge(c.idOf("2"), true)
			})
			c.expect("behind q0").expectDepartures(departure.Rejected, 1)
			r.expectNothingLeft()
		})
	}
}

func TestAMessageThatWasSentAtQoS2NoLongerExpires(t *testing.T) {
	eachBreak(t, func(_ *testing.T, r *rig, cut func(*client)) {
		c := r.join("d", persistent.window(1), 2, "a")
		for _, payload := range []string{"sent", "waiting"} {
			m := message("a", payload, 2)
			m.Expiration = r.Now().Add(5 * time.Second).UnixMilli()
			r.publishMessage(m, 2)
		}
		cut(c)
		r.Wait(time.Minute)
		r.expectDepartures(departure.Expired, 1)
		r.connect("d", persistent).expect("present", "sent q2 dup").expectIDsOf(c, "sent")
	})
}

func TestTheIDOfAMessageThatIsGoneIsReleased(t *testing.T) {
	r := newRig(t)
	c := r.join("d", persistent, 2, "a")
	m := message("a", "not persistent", 2)
	m.Persistent = false
	r.publishMessage(m, 2)
	r.crash(0)
	r.connect("d", persistent).expect("present", c.pubrel("not persistent")).pubcomp(c.idOf("not persistent"))
	r.expectNothingLeft()
}

func TestAMessageThatIsTooLargeIsSkippedForThatClientAlone(t *testing.T) {
	r := newRig(t)
	small, other := r.join("small", persistent.window(1), 2, "a"), r.join("other", clean, 1, "a")
	small.maxBytes = 5
	r.publish("a", 2, "far too long", "late", "fits")
	other.expect("far too long q1", "late q1", "fits q1")
	r.do(func(*broker.Broker) { small.device.Skip(small.idOf("late")) })
	small.expect("late q2", "fits q2").expectDepartures(departure.TooLarge, 2)
}

func TestASharedSubscriptionGivesEachMessageToOneMember(t *testing.T) {
	r := newRig(t)
	a, b := r.join("a", clean.window(1), 1, "$share/g/jobs/#"), r.join("b", persistent.window(1), 1, "$share/g/jobs/#")
	r.publish("jobs/x", 1, "1", "2", "3")
	a.expect("1 q1").drop()
	b.puback("2").expect("2 q1", "1 q1")
	r.sync()
	r.crash(0)
	r.publish("jobs/x", 1, "4")
	b = r.connect("b", persistent.window(2)).expect("present", "1 q1", "3 q1")

	// A member that leaves keeps what it holds until it has acknowledged that.
	a = r.join("a", clean, 0).subscribe(filterOf("$share/g/jobs/#", 1)).expect("suback", "4 q1")
	b.unsubscribe("$share/g/jobs/#").puback("1", "3").expect("unsuback true")
	a.expect()
	r.expectNothingLeft()
}

func TestASharedDeliveryAtQoS2StaysWithItsClient(t *testing.T) {
	eachBreak(t, func(_ *testing.T, r *rig, cut func(*client)) {
		shared := filterOf("$share/g/jobs", 2)
		shared.ID = 9
		c := r.join("c", persistent.window(1), 0).subscribe(shared).expect("suback")
		r.publish("jobs", 2, "1", "2")
		cut(c.expect("1 q2 [9]"))
		other := r.join("other", clean, 0).subscribe(shared).expect("suback", "2 q2 [9]")
		again := r.connect("c", persistent).expect("present", "1 q2 dup [9]").expectIDsOf(c, "1")
		cut(other)
		r.connect("c", persistent).expect("present", "1 q2 dup [9]").expectIDsOf(again, "1")
		r.expectNothingLeft()
	})
}

func TestNoPublishOvertakesOneThatItsClientWillSendAgain(t *testing.T) {
	r := newRig(t, withPolicy(func(p *model.Policy) { p.MaxMessages, p.FullTimeout = 1, time.Second }))
	version3 := clean
	version3.ResendsRefused = true
	reader, p := r.join("reader", persistent, 1, "a"), r.join("p", version3, 0)
	r.publish("a", 1, "fills")
	p.send(message("a", "1", 1), 1, 1).Wait(time.Second / 2)
	p.send(message("a", "2", 1), 1, 2).Wait(time.Second / 2)
	reader.puback("fills")
	p.send(message("a", "3", 1), 1, 3).expect("stored 1 refused: limit", "stored 2 refused: limit", "stored 3 refused: limit")
	reader.expect("fills q1")
}

func TestAResendKeepsItsQoSAfterItsFilterHasChanged(t *testing.T) {
	for name, change := range map[string]func(*client){
		"lowered": func(c *client) { c.subscribe(filterOf("a", 0)) },
		"raised":  func(c *client) { c.subscribe(filterOf("a", 2)) },
		"joined":  func(c *client) { c.subscribe(filterOf("+", 2)) },
		"removed": func(c *client) { c.unsubscribe("a") },
	} {
		t.Run(name, func(t *testing.T) {
			eachBreak(t, func(_ *testing.T, r *rig, cut func(*client)) {
				c := r.join("d", persistent, 1, "a").subscribe(filterOf("#", 0))
				r.publish("a", 2, "sent")
				change(c.expect("suback", "sent q1"))
				cut(c)
				r.connect("d", persistent).expect("present", "sent q1 dup").expectIDsOf(c, "sent").puback("sent")
				r.expectNothingLeft()
			})
		})
	}
}

func TestASharedDeliveryAtQoS2HasItsOwnRetainFlag(t *testing.T) {
	eachBreak(t, func(_ *testing.T, r *rig, cut func(*client)) {
		asPublished, ownAsPublished := filterOf("$share/g/a", 2), filterOf("b", 0)
		asPublished.RetainAsPublished, ownAsPublished.RetainAsPublished = true, true
		c := r.join("d", persistent, 2, "$share/g/b").subscribe(asPublished, ownAsPublished).expect("suback", "suback")
		r.retain("a", "one", 2)
		r.retain("b", "two", 2)
		cut(c.expect("one q2 retain", "two q0 retain", "two q2"))
		r.connect("d", persistent).expect("present", "one q2 dup retain", "two q2 dup")
	})
}

func TestNoPublishOvertakesOneThatWasRefusedAtOnce(t *testing.T) {
	r := newRig(t, denials{"ann write no": true}.configure)
	version3 := clean.as("ann")
	version3.ResendsRefused = true
	reader, p := r.join("reader", persistent, 1, "a"), r.join("p", version3, 0)
	r.do(func(*broker.Broker) {
		p.device.Publish(message("a", "1", 1), 1, 1, p.answer("1"))
		p.device.Publish(message("no", "2", 1), 1, 2, p.answer("2"))
		p.device.Publish(message("a", "3", 1), 1, 3, p.answer("3"))
	})
	p.expect("1", "2 refused: denied", "3 refused: denied")
	reader.expect("1 q1")
}

func TestAResendKeepsItsQoSIfItsFilterChangesBeforeItsTurn(t *testing.T) {
	r := newRig(t)
	c := r.join("d", persistent, 1, "a")
	r.publish("a", 2, "1", "2")
	c.expect("1 q1", "2 q1").drop()
	again := r.connect("d", persistent.window(1)).subscribe(filterOf("a", 0)).expect("present", "1 q1 dup", "suback")
	again.puback("1").expect("2 q1 dup").sync()
	r.crash(0)
	r.connect("d", persistent).expect("present", "2 q1 dup").expectIDsOf(c, "2").puback("2")
	r.expectNothingLeft()
}

func TestARepeatThatWaitsBehindOtherPublishesIsRoutedOnce(t *testing.T) {
	r := newRig(t, withPolicy(func(p *model.Policy) { p.MaxMessages = 1 }))
	reader, p := r.join("reader", persistent, 1, "a"), r.join("p", persistent, 0)
	r.publish("a", 1, "first")
	p.send(message("a", "once", 2), 2, 7).send(message("a", "other", 2), 2, 8).send(message("a", "once", 2), 2, 7).expect()
	reader.puback("first").sync()
	p.expect("stored once").release(7).expect("pubcomp true")
	reader.puback("once", "other").sync()
	reader.expect("first q1", "once q1", "other q1")
	p.expect("stored other", "stored once").send(message("a", "next", 2), 2, 7)
	reader.expect("next q1")
}

func TestAPublishThatAnEarlierConnectionLeftWaitingIsRoutedOnce(t *testing.T) {
	r := newRig(t, withPolicy(func(p *model.Policy) { p.MaxMessages, p.FullTimeout = 1, 10*time.Second }))
	reader := r.join("reader", persistent, 1, "a")
	r.publish("a", 1, "first")
	r.join("p", persistent, 0).send(message("a", "once", 2), 2, 7).disconnect(false)
	p := r.join("p", persistent, 0).send(message("a", "once", 2), 2, 7)
	reader.puback("first").Wait(11 * time.Second)
	p.expect("stored once").release(7)
	reader.puback("once").sync()
	p.send(message("a", "next", 2), 2, 7)
	reader.expect("first q1", "once q1", "next q1")
}
