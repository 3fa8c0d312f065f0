package main

func Example_timeout() {
	replay(timeout)
	// Output:
	// unreachable: true
	// perhaps stored: false
	// stored by the same client once the broker was back
}

func Example_outage() {
	replay(outage)
	// Output:
	// the broker is down
	// the broker is up, and the consumer got 41
	// the broker is down
	// the broker is up, and the consumer got 42
	// Consume returned <nil>
}

func Example_backlog() {
	replay(backlog)
	// Output:
	// lost: 0
	// attempts used by stopping: 0
}

func Example_poison() {
	replay(poison)
	// Output:
	// bad order, attempt 1
	// order 2, attempt 1
	// order 3, attempt 1
	// bad order, attempt 2
	// dead letter from queue://orders: bad order; names the error: true
}

func Example_refuse() {
	replay(refuse)
	// Output:
	// order 1, redelivered false: keelmq: receive from queue://orders: the database is down
	// order 1, redelivered true: <nil>
	// order 2, redelivered false: <nil>
}
