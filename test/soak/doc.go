// Package soak runs a broker process under Java, Go and STOMP clients that come and go, and checks
// that it loses nothing and does not grow. It needs Linux and the packages in test/interop/README.md.
//
//	go test -tags interop ./test/soak -v -timeout 0 -duration 30m
//
// Two visitors of each kind connect again and again. They use queues, topics, durable subscriptions,
// temporary queues, transactions, selectors, expiry, schedules, deduplication keys and messages of
// 2 MiB. One visit in three has its socket cut at a random moment.
//
// Every run checks that each confirmed message arrives whole, that none that was rolled back does, and
// that the broker holds nothing of its clients once they have gone. A run of five minutes or more also
// compares the broker's memory, goroutines, descriptors and disk in its last quarter with those in its
// second. The first quarter is for the caches and the journal to fill.
//
// The broker keeps two things on purpose, up to a count: the sequence numbers of producers that did not
// close cleanly, and deduplication keys. Both would pass for a leak until they reach it. So a long run
// first fills the one, and logs what that takes, and the other is limited to 1,000 keys.
package soak
