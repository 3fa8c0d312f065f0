package transport

import (
	"context"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/internal/broker/memory"
)

// frameMemory hands out one share of memory to frames, in the order in which they ask.
//
// A frame that needs more than half of the share is oversized. It takes half, and finds the rest in the
// collector's share, so only one may exist at a time. Oversized frames wait in a line of their own, where they
// hold up no smaller frame.
type frameMemory struct {
	process   *memory.Process
	purpose   memory.Purpose
	halfBytes int64
	share     *semaphore.Weighted
	oversized *semaphore.Weighted
}

func newFrameMemory(process *memory.Process, purpose memory.Purpose, minBytes int64) *frameMemory {
	bytes := max(purpose.Of(process.MemoryBytes), minBytes)
	return &frameMemory{
		process: process, purpose: purpose, halfBytes: bytes / 2,
		share: semaphore.NewWeighted(bytes), oversized: semaphore.NewWeighted(1),
	}
}

// reserve waits until there is room for a frame, or ctx ends.
func (m *frameMemory) reserve(ctx context.Context, bytes int64) (release func(), err error) {
	var turns int64
	if bytes > m.halfBytes {
		turns = 1
		if err := m.oversized.Acquire(ctx, turns); err != nil {
			return nil, err
		}
	}
	taken := min(bytes, m.halfBytes)
	if err := m.share.Acquire(ctx, taken); err != nil {
		m.oversized.Release(turns)
		return nil, err
	}
	// The frame before this one is garbage by now. Two such frames do not fit in the collector's share, and Go's limit acts only afterwards.
	if bytes > memory.Collector.Of(m.process.MemoryBytes)/2 {
		runtime.GC()
	}
	m.process.Add(m.purpose, bytes)
	return func() {
		m.process.Add(m.purpose, -bytes)
		m.share.Release(taken)
		m.oversized.Release(turns)
	}, nil
}

// ReserveFrame waits until there is memory to read or build a large frame or body, or ctx ends.
func (s *Shared) ReserveFrame(ctx context.Context, bytes int64) (release func(), err error) {
	return s.frameMemory(true).reserve(ctx, bytes)
}

func (s *Shared) frameMemory(sized bool) *frameMemory {
	s.framesOnce.Do(func() {
		s.frames = newFrameMemory(s.Node.Memory(), memory.Frames, 0)
		s.unsizedFrames = newFrameMemory(s.Node.Memory(), memory.UnsizedFrames, 2*UnsizedFrameBytes)
	})
	if sized {
		return s.frames
	}
	return s.unsizedFrames
}
