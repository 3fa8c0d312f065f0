package queue

import (
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// Job works through a queue's available messages in the background. It handles a page for
// each commit, so neither a locked call nor the log ever holds more than a page of its work.
type Job struct {
	// Filter, if set, picks the messages. It mostly runs on the store's goroutine, without the lock.
	Filter      func(*model.Meter, *model.Header, model.Position) bool
	HeadersOnly bool
	// Admit, if set, may still skip a message that Filter has picked. It runs under the lock.
	Admit func(*model.Message) bool
	// Copies, if set, reports whether Each would write a copy of a message. The job then waits while copying is paused.
	Copies func(*model.Message) bool
	// Prepare, if set, may return work that a message needs first, and that takes several locked calls. The job waits for that work.
	Prepare func(*model.Message) (work func(done func()))
	// Each must remove the entry.
	Each func(*commit.Change, Entry, *model.Message)
	// End, if set, is the first position to leave alone. Without an end, the job lasts as long as its queue.
	End model.Position
	// Done, if set, is called once the job has ended and its writes have committed.
	Done func()
	// Stopped may be set by Admit or Each, to end the job early.
	Stopped bool

	reader *Reader
	// only is set for a job that handles some given entries of that level, and no others.
	only *Level
	// awaitsArrivals is set while messages before End may still be on their way into the queue.
	awaitsArrivals bool
}

// jobSlice is the most entries that a job handles between two commits.
const jobSlice = 2048

// Start begins a job.
func (q *Queue) Start(j *Job) {
	j.reader = q.addReader(nil, j)
	q.jobs = append(q.jobs, j.reader)
}

// StartWithArrivals is Start for a job that must not end before it has seen the messages that are written and not yet committed.
func (q *Queue) StartWithArrivals(j *Job) {
	q.Start(j)
	j.awaitsArrivals = true
	q.set.Log.WhenPublished(0, func() {
		if j.awaitsArrivals = false; !j.reader.removed {
			j.reader.wake()
		}
	})
}

// startAt begins a job for the entries at some sorted positions.
func (q *Queue) startAt(l *Level, positions []model.Position, j *Job) {
	j.only, j.End = l, 1
	q.Start(j)
	j.reader.cursor(l).pending = positions
}

// Cancel ends a job now, unless it has ended already.
func (j *Job) Cancel() {
	if j.Stopped = true; !j.reader.removed {
		j.reader.endJob()
	}
}

func (q *Queue) runJobs() {
	for i := 0; i < len(q.jobs); i++ {
		r := q.jobs[i]
		r.advanceJob()
		if r.job.Stopped || r.job.End != 0 && !r.job.awaitsArrivals && r.Finished() {
			r.endJob()
			i--
		}
	}
}

func (r *Reader) advanceJob() {
	if r.awaitsCommit || r.jobIsPaused() {
		return
	}
	j, s := r.job, r.queue.set
	// Messages that fan out fill a slice of the log sooner than jobSlice.
	handled, slice := 0, s.Log.BeginSlice()
	for _, cur := range r.cursors {
		for ; len(cur.cache) > 0 && handled < jobSlice && !slice.Full() && !j.Stopped; handled++ {
			m := cur.cache[0].Message
			if s.Disk.CopyingPaused() && j.Copies != nil && j.Copies(m) {
				// Consumers need the job's memory to drain the disk.
				s.pausedJobs.Add(r)
				r.evictAll()
				break
			}
			if j.Admit != nil && !j.Admit(m) {
				cur.uncache(0)
				continue
			}
			if work := j.workFor(m); work != nil {
				r.pause(func(resume func()) { work(func() { slice.Wait(resume) }) })
				return
			}
			s.Log.Atomic(func(ch *commit.Change) { j.Each(ch, r.take(cur, 0), m) })
		}
	}
	if handled > 0 {
		// The next page is read while this page's writes are synced.
		r.refill()
		r.pause(slice.Wait)
		s.dispatchWork += handled
	}
}

func (j *Job) workFor(m *model.Message) func(done func()) {
	if j.Prepare == nil {
		return nil
	}
	return j.Prepare(m)
}

func (r *Reader) jobIsPaused() bool { return r.job != nil && r.queue.set.pausedJobs.Has(r) }

// ResumeJobs is called when the broker may copy again.
func (s *Set) ResumeJobs() {
	for _, r := range s.pausedJobs.Items() {
		r.wake()
	}
	s.pausedJobs = container.Set[*Reader]{}
	s.resumeSweeps()
}

func (r *Reader) endJob() {
	r.remove()
	if r.job.Done != nil {
		r.queue.set.Log.WhenCommitted(r.job.Done)
	}
}
