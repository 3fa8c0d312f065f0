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

func TestALostConnectionsIDIsRefusedToAnotherUser(t *testing.T) {
	s, _, _, _ := secured(t)
	first := dial(t, s).as("shared", "ann", "secret")
	first.socket.Close()
	// The answer is the same before and after the broker has seen the socket close.
	for range 20 {
		_, err := dial(t, s).logIn("shared", "root", "secret")
		wantDenied(t, "log in", err)
	}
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

func TestATemporaryTopicsNameDoesNotPassToAnotherUser(t *testing.T) {
	s, _, _, _ := secured(t)
	first := dial(t, s).as("shared", "ann", "secret")
	must(t, first.manage(wire.DestinationAdd, "temp-topic://shared:1"))
	first.leave()
	_, err := dial(t, s).logIn("shared", "root", "secret")
	wantDenied(t, "log in", err)
}
