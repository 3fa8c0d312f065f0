package watchdog_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/keelmq/keelmq/watchdog"
)

// A long job stays healthy for as long as it reports progress. If it stopped for 30 s, the process
// would log it, dump its goroutines and exit with status 70.
func Example() {
	w, err := watchdog.New(watchdog.Config{Timeout: 30 * time.Second, Policy: watchdog.Halt})
	if err != nil {
		log.Fatal(err)
	}
	w.Start()
	defer w.Stop()

	replay := w.Add("journal").Path("replay")
	replay.Do(func() {
		for segment := range 3 {
			fmt.Println("replayed segment", segment)
			replay.Progress()
		}
	})
	// Output:
	// replayed segment 0
	// replayed segment 1
	// replayed segment 2
}

// An action cancels work that is stuck, with no log and no dump.
func Example_cancelStuckWork() {
	ctx, cancel := context.WithCancelCause(context.Background())
	w, err := watchdog.New(watchdog.Config{
		Timeout: 20 * time.Millisecond,
		Logger:  slog.New(slog.DiscardHandler),
		NoDump:  true,
		OnStall: []func(watchdog.Stall){func(s watchdog.Stall) { cancel(s) }},
	})
	if err != nil {
		log.Fatal(err)
	}
	w.Start()
	defer w.Stop()

	w.Add("orders").Path("handler").Do(func() {
		<-ctx.Done() // a database that never answers
	})
	fmt.Println(context.Cause(ctx))
	// Output:
	// watchdog: component "orders" is stuck: path "handler" has made no progress for 20ms
}

// A server inside someone else's program returns the stall instead of exiting the process.
func Example_embedded() {
	failed := make(chan error, 1)
	w, err := watchdog.New(watchdog.Config{
		Timeout: 20 * time.Millisecond,
		Policy:  watchdog.Halt,
		Halt:    func(s watchdog.Stall) { failed <- s },
		Logger:  slog.New(slog.DiscardHandler),
		NoDump:  true,
	})
	if err != nil {
		log.Fatal(err)
	}
	w.Start()
	defer w.Stop()

	w.Add("journal").Path("sync").Enter() // and never leaves
	fmt.Println(<-failed)
	// Output:
	// watchdog: component "journal" is stuck: path "sync" has made no progress for 20ms
}
