package stomp_test

import (
	"io"
	"strconv"
	"strings"
	"testing"
)

const (
	inbox = "/queue/in"
	// briefly and patiently give the queue "orders" room for one message.
	briefly   = "policies: [{queue: orders, max-messages: 1, full-timeout: 300ms}]"
	patiently = "policies: [{queue: orders, max-messages: 1, full-timeout: 1h}]"
)

func (c *client) postAll(frames ...string) { must(io.WriteString(c, strings.Join(frames, ""))) }

func (c *client) expectReceipts(ids ...string) {
	c.t.Helper()
	for _, id := range ids {
		if got := c.expect("RECEIPT").Get("receipt-id"); got != id {
			c.t.Fatalf("got the receipt %q, want %q", got, id)
		}
	}
}

// expectLastError wants an ERROR, and then no other answer.
func (c *client) expectLastError(text string) {
	c.t.Helper()
	c.expectError(text)
	for f, err := c.decoder.Decode(); err == nil; f, err = c.decoder.Decode() {
		c.t.Errorf("got %s %v after the error", f.Command, f.Headers)
	}
	c.expectHangUp()
}

func TestReceiptsKeepTheirOrder(t *testing.T) {
	c := start(t).connect()
	c.postAll(frame("SEND", "x", "destination", orders, "persistent", "true", "receipt", "1"), frame("BEGIN", "", "transaction", "t", "receipt", "2"),
		frame("ACK", "", "id", "none"), frame("ABORT", "", "transaction", "t", "receipt", "3"), frame("DISCONNECT", "", "receipt", "4"))
	c.expectReceipts("1", "2")
	c.expectError("unexpected ACK")
	c.expectReceipts("3", "4")
}

func TestNothingIsConsumedBehindASendThatFails(t *testing.T) {
	begin, commit := frame("BEGIN", "", "transaction", "t"), frame("COMMIT", "", "transaction", "t")
	for refusal, send := range map[string]string{
		"is full":      frame("SEND", "result", "destination", orders, "persistent", "true"),
		"whole number": frame("SEND", "result", "destination", orders, "priority", "high", "receipt", "r"),
	} {
		inTransaction := begin + strings.Replace(send, "\n", "\ntransaction:t\n", 1)
		for name, frames := range map[string]func(id string) string{
			"ACK":  func(id string) string { return send + frame("ACK", "", "id", id, "receipt", "ack") },
			"NACK": func(id string) string { return send + frame("NACK", "", "id", id) },
			"COMMIT": func(id string) string {
				return send + begin + frame("ACK", "", "id", id, "transaction", "t") + commit
			},
			"UNSUBSCRIBE and DISCONNECT": func(id string) string {
				return send + frame("ACK", "", "id", id) + frame("UNSUBSCRIBE", "", "id", "s") + frame("DISCONNECT", "", "receipt", "bye")
			},
			"ACK outside the transaction": func(id string) string { return inTransaction + frame("ACK", "", "id", id) },
			"ACK after the transaction":   func(id string) string { return inTransaction + commit + frame("ACK", "", "id", id) },
		} {
			t.Run(refusal+"/"+name, func(t *testing.T) {
				b := start(t, briefly)
				c := b.connect()
				c.send(orders, "fills it")
				c.send(inbox, "work")
				c.postAll(frames(c.subscribe(inbox, "ack", "client-individual").gets("work").Get("ack")))
				c.expectError(refusal)
				for f, err := c.decoder.Decode(); err == nil; f, err = c.decoder.Decode() {
					if f.Command != "ERROR" {
						t.Errorf("got %s %v after the error", f.Command, f.Headers)
					}
				}
				b.connect().subscribe(inbox).gets("work", "redelivered", "true")
			})
		}
	}
}

func TestAckThatComesAfterTheErrorConsumesNothing(t *testing.T) {
	b := start(t)
	c := b.connect()
	c.send(inbox, "work")
	id := c.subscribe(inbox, "ack", "client").gets("work").Get("ack")
	c.post("SEND", "result", "receipt", "r")
	c.expectError("no destination")
	c.post("ACK", "", "id", id)
	b.connect().subscribe(inbox).gets("work", "redelivered", "true")
}

func TestAutoModeConsumesNothingBehindASendThatFails(t *testing.T) {
	b := start(t, briefly)
	c := b.connect()
	c.send(orders, "fills it")
	c.send(inbox, "work")
	c.postAll(frame("SEND", "result", "destination", orders), frame("SUBSCRIBE", "", "destination", inbox, "id", "s"))
	c.expectLastError("is full")
	b.connect().subscribe(inbox).gets("work")
}

func TestRefusalEndsLaterSendsAndSparesEarlierOnes(t *testing.T) {
	b := start(t, patiently)
	c := b.connect()
	c.send(orders, "fills it")
	c.postAll(frame("SEND", "waits", "destination", orders, "persistent", "true", "receipt", "1"),
		frame("SEND", "refused", "receipt", "2"), frame("SEND", "too late", "destination", inbox, "receipt", "3"))
	heir := b.connect().subscribe(orders)
	heir.gets("fills it")
	heir.gets("waits")
	c.expectReceipts("1")
	c.expectLastError("no destination")
	heir.subscribe(inbox).send(inbox, "next")
	heir.gets("next")
}

func TestDurableSubscriptionIsNotDeletedBehindASendThatFails(t *testing.T) {
	b := start(t, briefly)
	c := b.connect("client-id", "me").subscribe("/topic/t", "activemq.subscriptionName", "d")
	c.call("UNSUBSCRIBE", "", "id", "s")
	c.send("/topic/t", "kept")
	c.send(orders, "fills it")
	c.postAll(frame("SEND", "", "destination", orders), frame("UNSUBSCRIBE", "", "activemq.subscriptionName", "d"))
	c.expectLastError("is full")
	b.connect("client-id", "me").subscribe("/topic/t", "activemq.subscriptionName", "d").gets("kept")
}

func TestFramesBehindAWaitingSendTakeEffectWithIt(t *testing.T) {
	b := start(t, patiently)
	c := b.connect()
	c.send(orders, "fills it")
	c.send(inbox, "acked", "committed", "left")
	c.call("SEND", "rejected", "destination", inbox, "persistent", "true")
	c.subscribe(inbox, "ack", "client-individual")
	acked, committed, _, rejected := c.gets("acked"), c.gets("committed"), c.gets("left"), c.gets("rejected")
	c.postAll(frame("SEND", "waits", "destination", orders, "receipt", "1"), frame("ACK", "", "id", acked.Get("ack"), "receipt", "2"),
		frame("NACK", "", "id", rejected.Get("ack"), "receipt", "3"), frame("BEGIN", "", "transaction", "t"),
		frame("ACK", "", "id", committed.Get("ack"), "transaction", "t"), frame("COMMIT", "", "transaction", "t", "receipt", "4"),
		frame("DISCONNECT", "", "receipt", "5"))
	heir := b.connect().subscribe(inbox)
	heir.gets("left")
	b.connect().subscribe(orders).gets("fills it")
	c.expectReceipts("1", "2", "3", "4", "5")
	heir.send(inbox, "next")
	heir.gets("next")
	b.connect().subscribe("/queue/ActiveMQ.DLQ").gets("rejected")
}

func TestConnectionDrainsTheQueueThatItWaitsFor(t *testing.T) {
	for mode, settle := range map[string]func(id string) string{
		"auto":   func(string) string { return "" },
		"client": func(id string) string { return frame("ACK", "", "id", id) },
		"client-individual": func(id string) string {
			return frame("BEGIN", "", "transaction", "t") + frame("ACK", "", "id", id, "transaction", "t") + frame("COMMIT", "", "transaction", "t")
		},
	} {
		t.Run(mode, func(t *testing.T) {
			const count = 5
			c := start(t, patiently).connect()
			for i := range count {
				c.post("SEND", strconv.Itoa(i), "destination", orders, "persistent", "true")
			}
			c.post("SUBSCRIBE", "", "destination", orders, "id", "s", "ack", mode, "activemq.prefetchSize", "1")
			for i := range count {
				c.postAll(settle(c.gets(strconv.Itoa(i)).Get("ack")))
			}
			c.call("DISCONNECT", "")
		})
	}
}

func TestClientThatAwaitsARefusalCanCarryOn(t *testing.T) {
	c := start(t).connect().subscribe("/temp-queue/replies")
	c.post("SEND", "", "receipt", "r")
	c.expectError("no destination")
	c.call("SEND", "work", "destination", inbox, "persistent", "true")
	id := c.subscribe(inbox, "ack", "client").gets("work").Get("ack")
	c.call("BEGIN", "", "transaction", "t")
	c.post("SEND", "", "transaction", "t", "receipt", "r")
	c.expectError("no destination")
	c.call("ABORT", "", "transaction", "t")
	c.call("NACK", "", "id", id)
	c.subscribe("/queue/ActiveMQ.DLQ").gets("work")
}

func TestRefusalEndsAWebSocket(t *testing.T) {
	c := start(t).webSocket(nil).connect()
	c.post("SEND", "")
	c.expectLastError("no destination")
}

func TestRefusedSendsAreLoggedWithoutFloodingTheLog(t *testing.T) {
	b := start(t)
	for range 20 {
		c := b.connect()
		c.post("SEND", "", "destination", orders, "priority", "high")
		c.expectLastError("whole number")
	}
	b.expectLog("priority must be a whole number")
	b.mu.Lock()
	defer b.mu.Unlock()
	if lines := strings.Count(b.log.String(), "whole number"); lines > 2 {
		t.Errorf("20 equal refusals made %d lines", lines)
	}
}
