package stomp_test

import (
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
)

// fill sends numbered messages of a size, and then one that says "end".
func (c *client) fill(count, bytes int) {
	c.t.Helper()
	body := strings.Repeat("x", bytes)
	for i := range count {
		c.post("SEND", body, "destination", orders, "n", strconv.Itoa(i))
	}
	c.send(orders, "end")
}

func number(f *wire.Frame) int { return must(strconv.Atoi(f.Get("n"))) }

func TestAutoSubscriberLosesNothingThatWasNotWritten(t *testing.T) {
	const count = 600
	b := start(t)
	b.connect().fill(count, 40<<10)
	// It stops reading, so its socket fills and the rest waits in the broker.
	deaf := b.connect().subscribe(orders, "activemq.exclusive", "true")
	seen := map[int]bool{number(deaf.next()): true}
	heir := b.connect().subscribe(orders)
	check(deaf.Conn.(*net.TCPConn).CloseWrite())
	// The heir's first message shows that the broker has given up on the socket.
	seen[number(heir.next())] = true
	for {
		f, err := deaf.decoder.Decode()
		if err != nil {
			break
		}
		seen[number(f)] = true
	}
	for len(seen) < count {
		if f := heir.next(); string(f.Body) != "end" {
			seen[number(f)] = true
		}
	}
}

func TestLeavingInOrderNeitherLosesNorRepeats(t *testing.T) {
	const count = 3000
	b := start(t)
	b.connect().fill(count, 2000)
	for want, round := 0, 0; ; round++ {
		c := b.connect().subscribe(orders, "activemq.prefetchSize", "100")
		c.early = []*wire.Frame{c.next()}
		c.call([]string{"UNSUBSCRIBE", "DISCONNECT"}[round%2], "", "id", "s")
		for _, f := range c.early {
			if string(f.Body) == "end" && want == count {
				return
			}
			if f.Get("n") != strconv.Itoa(want) || f.Get("redelivered") != "" {
				t.Fatalf("got %v, want message %d for the first time", f.Headers, want)
			}
			want++
		}
		c.Close()
	}
}

func TestSendThatWaitsForRoomOutlivesItsSocket(t *testing.T) {
	b := start(t, "policies: [{queue: orders, max-messages: 1}]")
	c := b.connect()
	c.send(orders, "first")
	c.send(inbox, "shows that the send has been read")
	c.post("SEND", "second", "destination", orders, "persistent", "true", "receipt", "stored")
	c.post("SUBSCRIBE", "", "destination", inbox, "id", "s")
	c.next()
	check(c.Conn.(*net.TCPConn).CloseWrite())
	consumer := b.connect().subscribe(orders)
	consumer.gets("first")
	consumer.gets("second")
	c.expect("RECEIPT")
}

func TestReceiptComesBeforeTheFirstMessage(t *testing.T) {
	b := start(t)
	first := b.connect("client-id", "me").subscribe("/topic/t", "activemq.subscriptionName", "d")
	first.call("DISCONNECT", "")
	b.connect().send("/topic/t", "kept")
	c := b.connect("client-id", "me").subscribe("/topic/t", "activemq.subscriptionName", "d")
	browser := b.connect().subscribe(orders, "browser", "true")
	if len(c.early)+len(browser.early) > 0 {
		t.Error("a message came before the receipt")
	}
	c.gets("kept")
	browser.gets("", "browser", "end")
}

func TestDurableSubscriptionIsDeletedByTwoFramesSentTogether(t *testing.T) {
	c := start(t).connect("client-id", "me").subscribe("/topic/t", "activemq.subscriptionName", "d")
	must(io.WriteString(c, frame("UNSUBSCRIBE", "", "id", "s")+frame("UNSUBSCRIBE", "", "activemq.subscriptionName", "d", "receipt", "r")))
	c.expect("RECEIPT")
}

func TestAbortedAcksCanBeMadeAgain(t *testing.T) {
	b := start(t)
	c := b.connect()
	c.send(orders, "1", "2", "3", "4")
	c.subscribe(orders, "ack", "client", "activemq.prefetchSize", "1").call("BEGIN", "", "transaction", "t")
	c.call("ACK", "", "id", c.gets("1").Get("ack"), "transaction", "t")
	second := c.gets("2").Get("ack")
	c.call("ACK", "", "id", second, "transaction", "t")
	c.gets("3")
	c.call("ABORT", "", "transaction", "t")
	c.call("ACK", "", "id", second)
	c.post("ACK", "", "id", second)
	c.expectError("no message with id")
	c.call("DISCONNECT", "")
	heir := b.connect().subscribe(orders)
	heir.gets("3", "redelivered", "true")
	heir.gets("4", "redelivered", "")
}

func TestTransactionCannotCommitWithoutAFrameThatFailed(t *testing.T) {
	b := start(t)
	c := b.connect()
	c.post("BEGIN", "", "transaction", "t")
	c.post("SEND", "half", "destination", orders, "transaction", "t")
	c.post("SEND", "other half", "destination", orders, "transaction", "t", "priority", "high")
	c.post("COMMIT", "", "transaction", "t")
	c.expectError(`priority must be a whole number, not "high"`)
	c.expectLastError("rolled back")
	c = b.connect().subscribe(orders)
	c.send(orders, "next")
	c.gets("next")
}

func TestOldClientAcknowledgesOneMessageOnEachSubscription(t *testing.T) {
	b := start(t)
	c := b.dial(b.STOMPAddr())
	c.post("CONNECT", "", "accept-version", "1.1")
	c.expect("CONNECTED")
	for _, id := range []string{"a", "b"} {
		c.call("SUBSCRIBE", "", "destination", "/topic/t", "id", id, "ack", "client", "activemq.prefetchSize", "1")
	}
	c.send("/topic/t", "1", "2")
	id := c.gets("1").Get("message-id")
	c.gets("1", "message-id", id)
	for _, subscription := range []string{"b", "a"} {
		c.call("ACK", "", "message-id", id, "subscription", subscription)
		c.gets("2", "subscription", subscription)
	}
}

// The broker takes several locked calls for each of these frames, and must still handle them in order.
func TestFramesThatCoverThousandsOfMessagesKeepTheirOrder(t *testing.T) {
	const count = 5000
	b := start(t)
	c := b.connect()
	c.fill(count, 1)
	takeAll := func() (ids []string) {
		c.subscribe(orders, "ack", "client", "activemq.prefetchSize", strconv.Itoa(2*count))
		for range count + 1 {
			ids = append(ids, c.next().Get("ack"))
		}
		return ids
	}
	takeAll()
	c.post("UNSUBSCRIBE", "", "id", "s")
	ids := takeAll()
	c.postAll(
		frame("BEGIN", "", "transaction", "t"), frame("ACK", "", "id", ids[count], "transaction", "t"), frame("ABORT", "", "transaction", "t"),
		frame("ACK", "", "id", ids[count-1]), frame("UNSUBSCRIBE", "", "id", "s"),
	)
	c.subscribe(orders).gets("end")
}
