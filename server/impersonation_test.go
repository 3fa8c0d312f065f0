package server

import (
	"testing"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
)

func TestStatisticsNeedARightUnderAnyKindOfDestination(t *testing.T) {
	_, root, _, eve := secured(t)
	must(t, root.subscribe("vault", ""))
	must(t, eve.manage(wire.DestinationAdd, "temp-queue://eve:1"))
	must(t, eve.subscribe("temp-queue://eve:1", ""))
	m := eve.message("temp-queue://ActiveMQ.Statistics.Subscription", "")
	m.ReplyTo = destination("temp-queue://eve:1")
	if eve.request(m) == nil {
		t.Errorf("a user without rights was told %q", eve.next().Content)
	}
}

func TestAnotherUsersSendsUnderAConnectionIDAreNotTakenForResends(t *testing.T) {
	s, root, _, _ := secured(t)
	// The same id and sequence number, from two users in turn.
	first := dial(t, s).as("shared", "ann", "secret")
	must(t, first.send("shop.a", "ann's"))
	first.socket.Close()
	second, err := dial(t, s).logIn("shared", "root", "secret")
	for i := 0; err != nil && i < 1000; i++ { // until the broker has seen the first one go
		second, err = dial(t, s).logIn("shared", "root", "secret")
	}
	must(t, err)
	must(t, second.send("vault", "confirmed"))
	must(t, root.send("vault", "later"))
	must(t, root.subscribe("vault", ""))
	root.wantNext("confirmed")
}

func TestADurableSubscriptionToTemporaryAdvisoriesNeedsARight(t *testing.T) {
	_, _, _, eve := secured(t)
	wantDenied(t, "subscribe", eve.subscribe("topic://ActiveMQ.Advisory.TempQueue", "hoard"))
}

func TestAPrefixOfAConnectionIDDoesNotClaimItsTemporaryNames(t *testing.T) {
	s, _, _, _ := secured(t)
	ann := dial(t, s).as("ID:host-1:1", "ann", "secret")
	_ = dial(t, s).as("ID:host-1", "eve", "secret").manage(wire.DestinationAdd, "temp-queue://ID:host-1:1:1")
	must(t, ann.manage(wire.DestinationAdd, "temp-queue://ID:host-1:1:1"))
}

func TestASubscriberToAPatternDoesNotFollowATemporaryTopicToItsNextOwner(t *testing.T) {
	s, _, ann, _ := secured(t)
	const replies = "temp-topic://shared:1"
	first := dial(t, s).as("shared", "ann", "secret")
	must(t, first.manage(wire.DestinationAdd, replies))
	must(t, ann.subscribe(replies+",topic://shop.>", ""))
	first.leave()
	second := dial(t, s).as("shared", "root", "secret")
	must(t, second.manage(wire.DestinationAdd, replies))
	must(t, second.send(replies, "hidden"))
	must(t, second.send("topic://shop.a", "shown"))
	ann.wantNext("shown")
}
