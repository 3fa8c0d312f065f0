package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/pace"
	"github.com/keelmq/keelmq/internal/session"
)

// writerLoop is a connection's writer goroutine. The goroutine exists only while there is work for
// it, because its stack would more than double what an idle connection costs.
type writerLoop[O any] struct {
	conn *Conn[O]
	// stopped is closed when nothing more will be written.
	stopped chan struct{}

	mu      sync.Mutex
	jobs    writerJobs
	flushes []chan struct{}
	// running is set while there is a goroutine, and stays set once the loop has stopped.
	running bool
	// wake is set while the goroutine waits for more work.
	wake chan struct{}
	// keepAlive is nil unless the peer has asked for keep-alives, and again once the loop has stopped.
	keepAlive *time.Timer
}

// writerJobs is a set of things for the writer goroutine to do. Each starts by writing all that is queued.
type writerJobs uint8

const (
	jobWrite writerJobs = 1 << iota
	// jobEndPeriod writes a keep-alive, unless something else was written in the period that has ended.
	jobEndPeriod
	// jobRefuse ends the writing because a send was refused or a consumer aborted, and jobFinish because the reader goroutine has ended.
	jobRefuse
	jobFinish
)

const (
	// A writer goroutine that has run out of work waits writerPatience for more, so that a busy connection
	// does not start a goroutine for each write. It ends at once if more than maxPatientWriters exist.
	writerPatience    = 100 * time.Millisecond
	maxPatientWriters = 256
	// writerBytes is the memory of a writer goroutine.
	writerBytes = 8 << 10
)

// request gives the goroutine a job, and starts the goroutine if need be. It does not wait.
func (l *writerLoop[O]) request(job writerJobs) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.jobs |= job
	if !l.running {
		l.running = true
		l.conn.Shared.pacing().writers.Go(l.run)
	} else if l.wake != nil {
		notify(l.wake)
	}
}

// startKeepAlives requests jobEndPeriod once in each period.
func (l *writerLoop[O]) startKeepAlives(period time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := time.Now()
	l.keepAlive = time.AfterFunc(period, func() {
		l.request(jobEndPeriod)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.keepAlive != nil {
			l.keepAlive.Reset(period - time.Since(start)%period)
		}
	})
}

func (l *writerLoop[O]) run(pass pace.Pass) {
	c, shared := l.conn, l.conn.Shared
	shared.writers.Add(1)
	shared.Node.Memory().AddForSocket(writerBytes)
	stop, err := true, ErrStopped // the outcome after a panic
	shared.Node.Guard(func() { stop, err = l.work(&pass) })
	pass.Leave()
	shared.Node.Memory().AddForSocket(-writerBytes)
	shared.writers.Add(-1)
	if !stop {
		return
	}
	if err != nil {
		// Give the reader a moment to handle what the peer sent before it went.
		time.AfterFunc(GoodbyeTimeout, func() { c.cancel(err) })
	}
	close(l.stopped)
}

// work does jobs until there are none. It reports whether the loop has stopped for good.
func (l *writerLoop[O]) work(pass *pace.Pass) (stop bool, err error) {
	c, w := l.conn, l.conn.writer
	var idle writerWait
	for {
		jobs, flushes := l.take(&idle)
		if jobs == 0 {
			return false, nil
		}
		err := w.flush()
		pass.Leave()
		if err == nil && jobs&jobEndPeriod != 0 && !w.endPeriod() {
			c.Answer(*w.keepAliveItem)
			if err = w.flush(); !c.SparseKeepAlives {
				w.endPeriod()
			}
		}
		for i := 0; err == nil && i < len(flushes); i++ {
			close(flushes[i])
		}
		switch {
		case jobs&jobRefuse != 0:
			if err == nil {
				c.closeWrite()
			}
			return true, session.ErrSendRefused
		case err != nil:
			return true, err
		case jobs&jobFinish != 0:
			if c.Linger || c.IsWebSocket() {
				c.linger()
			}
			return true, nil
		}
	}
}

// writerWait is what one writer goroutine waits with. It is made for the first wait.
type writerWait struct {
	wake chan struct{}
	// ticker is not reset for each wait, which would slow down every write.
	ticker *time.Ticker
	// worked is set if the goroutine has had a job since the last tick.
	worked bool
}

// take returns the next jobs. If it returns none, the goroutine must end, and the next request starts another.
func (l *writerLoop[O]) take(idle *writerWait) (jobs writerJobs, flushes []chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for patient := true; l.jobs == 0; {
		if !patient || l.conn.Shared.writers.Load() > maxPatientWriters {
			l.running = false
			return 0, nil
		}
		if idle.wake == nil {
			idle.wake, idle.ticker = make(chan struct{}, 1), time.NewTicker(writerPatience)
		}
		l.wake = idle.wake
		l.mu.Unlock()
		select {
		case <-idle.wake:
		case <-idle.ticker.C:
			patient, idle.worked = idle.worked, false
		}
		l.mu.Lock()
		l.wake = nil
	}
	jobs, flushes = l.jobs, l.flushes
	l.jobs, l.flushes, idle.worked = 0, nil, true
	return jobs, flushes
}

// finish is called when the reader goroutine has ended with err. It gives the last
// writes GoodbyeTimeout, ends the connection, and waits for the writer goroutine.
func (l *writerLoop[O]) finish(err error) {
	l.request(jobFinish)
	select {
	case <-l.stopped:
	case <-time.After(GoodbyeTimeout):
	}
	l.conn.cancel(err)
	<-l.stopped
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keepAlive != nil {
		l.keepAlive.Stop()
		l.keepAlive = nil
	}
}

var errWriterStopped = errors.New("the socket can no longer be written to")

// AwaitWritten waits until all that is queued has been written, and the functions that Encode returned for it have been called.
func (c *Conn[O]) AwaitWritten(timeout time.Duration) error {
	l, flushed := &c.writerLoop, make(chan struct{})
	l.mu.Lock()
	l.flushes = append(l.flushes, flushed)
	l.mu.Unlock()
	l.request(jobWrite)
	select {
	case <-flushed:
		return nil
	case <-l.stopped:
		return errWriterStopped
	case <-time.After(timeout):
		return ErrNotReading
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}
