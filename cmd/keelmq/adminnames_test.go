//go:build unix

package main

import (
	"testing"

	"github.com/keelmq/keelmq"
)

func TestANameThatIsNotUTF8IsShownWithEscapesAndReachedByItsBytes(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "")
	// These are the broker's names for what a STOMP client sends as "caf\xe9" and "caf\xe8".
	o.fill("caf\xed\xb3\xa9", 2, func(_ int, m *keelmq.Message) { m.CorrelationID = "\xed\xb3\xa9" })
	o.fill("caf\xed\xb3\xa8", 1)
	o.want(`\ncaf\\xe8 +1 .*\ncaf\\xe9 +2 `, "queues")
	o.want(`STATE\ncaf\\xe9 .*\n$`, "queues", "--match", "caf\xe9")
	o.want(`"destination":"queue://caf\\\\xe9".*"correlationId":"\x{FFFD}{3}"`, "browse", "caf\xe9", "--json")
	o.want(`^Paused queue://caf\\xe8\.`, "pause", "caf\xe8")
	o.want(`^Resumed queue://caf\\xe8\.`, "resume", "caf\xed\xb3\xa8")
	o.wantFailure(`caf\xe7`, "pause", "caf\xe7")
	o.wantFailure("not UTF-8", "move", "caf\xe8", "caf\xe9")

	o.wantFailure("UTF-8", "queues", "create", "caf\xe7")
	out, err := runCommand(t.Context(), "receive", "caf\xe9", "--count", "1", "--json", "--url", "tcp://"+o.broker.address())
	must(t, err)
	wantText(t, out, `"destination":"queue://caf\\xe9"`, `"correlationId":"\ufffd\ufffd\ufffd"`)
	o.want(`^Purged 1 message from queue://caf\\xe8\.`, "purge", "caf\xe8", "--yes")
	o.want(`\nqueue://caf\\xe8 +deleted +1`, "departures", "caf\xe8")
	o.want(`^Removed`, "queues", "remove", "caf\xe9", "--yes")
}

func TestAQueueWithAPrefixInItsNameIsReachedWithAnotherPrefix(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "")
	o.fill("temp-queue://ID:1", 2)
	const name = "queue://temp-queue://ID:1"
	o.want(`"destination":"`+name, "browse", name, "--json")
	o.want(`^Moved 1 message .* to queue://q\.`, "move", name, "q?x=1", "--limit", "1")
	o.want(`^Removed`, "queues", "remove", name, "--yes")
}

func TestAListedNameNeverStandsForAnotherQueue(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "")
	o.fill("orders", 3)
	o.want(`^Paused queue://orders\.`, "pause", "/queue/orders")
	for _, name := range []string{"/queue/orders", "temp-queue://orders"} {
		o.fill(name, 1)
		for _, args := range [][]string{{"purge", name, "--yes"}, {"browse", name}, {"queues", "remove", name, "--yes"}, {"move", "orders", name}} {
			o.wantFailure("write queue://"+name+" for the first", args...)
		}
		o.want(`^Purged 1 message `, "purge", "queue://"+name, "--yes")
	}
	o.want(`^Purged 3 messages `, "purge", "orders", "--yes")
}
