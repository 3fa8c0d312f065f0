package server

import (
	"context"
	"os"
	"sync"

	"github.com/keelmq/keelmq/internal/drowse"
)

// restMonitor keeps Go's monitor thread from polling between the syncs of a client that is alone. With many
// clients the added processor costs more than it saves. This is for a process that runs only a broker,
// and GOMAXPROCS takes precedence. The result stops the work and waits for it.
func (s *Server) restMonitor(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	if os.Getenv("GOMAXPROCS") == "" {
		running.Go(func() { drowse.Run(ctx, s.node.ReaderSyncs) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
