package migrate

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/tools/migrate/joblog"
)

// ActiveMQ's only view of its scheduler is a browse, which sends a copy of each job that is due in a range of time. The copy
// says nothing of when the job is due, so this file narrows the range until it is one millisecond. The copy also has
// another id, type and delivery mode, has the repeats that the job began with, and is dropped if its time to live has
// passed. The scheduler's journal has all of that, if the run is given the folder.

var schedulerManagement = topicNamed(model.SchedulerManagement.Name)

const actionProperty = "AMQ_SCHEDULER_ACTION"

// browseJobs calls each with the id and the copy of every job that is due from first to last, both included.
func (c *peer) browseJobs(first, last int64, each func(string, *openwire.Message)) error {
	request := primitive.Map{actionProperty: primitive.String("BROWSE"), "ACTION_START_TIME": primitive.Long(first), "ACTION_END_TIME": primitive.Long(last)}
	return c.ask(schedulerManagement, request, func(m *openwire.Message) { each(propertyOf(m, jobProperty).Text(), m) })
}

func (c *peer) removeJob(id string) error {
	return c.ask(schedulerManagement, primitive.Map{actionProperty: primitive.String("REMOVE"), jobProperty: primitive.String(id)}, func(*openwire.Message) {})
}

const (
	// probeDelay is how long the probe of a killed run stays. It is addressed to a temporary queue, so it reaches nobody.
	probeDelay = 10 * time.Minute
	// startStep is what ActiveMQ rounds a job's start up to, in milliseconds.
	startStep = 500
)

func isProbe(to openwire.Destination) bool {
	return to.Kind == openwire.TempQueue && strings.HasPrefix(to.Name, idPrefix)
}

// plantProbe schedules an empty message. It returns the job's id, or "" if ActiveMQ has no scheduler, and a function
// that browses the few jobs around the probe.
func (c *peer) plantProbe() (id string, browse func(func(string, *openwire.Message)) error, err error) {
	// The first request only reads the broker's clock.
	if err := c.ask(openwire.Destination{}, nil, func(*openwire.Message) {}); err != nil {
		return "", nil, err
	}
	first := c.earliest() + probeDelay.Milliseconds()
	if err := c.ask(openwire.Destination{}, primitive.Map{delayProperty: primitive.Long(probeDelay.Milliseconds())}, func(*openwire.Message) {}); err != nil {
		return "", nil, err
	}
	last := c.latest() + startStep + probeDelay.Milliseconds()
	browse = func(each func(string, *openwire.Message)) error { return c.browseJobs(first, last, each) }
	err = browse(func(job string, m *openwire.Message) {
		if m.OriginalDestination == c.replies {
			id = job
		}
	})
	return id, browse, err
}

// ownJobID matches the id of a job that a client sent. The run of repeats that a cron job starts has an id of another form.
var ownJobID = regexp.MustCompile(`(:-?\d+){3}$`)

func (s *session) activeMQJobs(c *peer) (all []job, hidden int64, err error) {
	probe, browseProbe, err := c.plantProbe()
	if err != nil || probe == "" {
		return nil, 0, err
	}
	// ActiveMQ numbers the copies that it makes, including those that it then drops. So the numbers of the probe's copies
	// before and after a browse show how many were dropped. A repeat that falls due takes a number too, so try again.
	hidden = math.MaxInt64
	for try := 0; try < 3 && hidden > 0 && err == nil; try++ {
		var numbers, probes []int64
		count := func(id string, m *openwire.Message) {
			if numbers = append(numbers, m.MessageID.ProducerSequenceID); id == probe {
				probes = append(probes, m.MessageID.ProducerSequenceID)
			}
		}
		all = nil
		err = cmp.Or(browseProbe(count), c.browseJobs(0, math.MaxInt64, func(id string, m *openwire.Message) {
			if count(id, m); !isProbe(m.OriginalDestination) {
				all = append(all, jobOf(id, m))
			}
		}), browseProbe(count))
		if len(probes) == 3 {
			first, last := probes[0], probes[2]
			seen := slices.DeleteFunc(numbers, func(n int64) bool { return n < first || n > last })
			hidden = min(hidden, last-first+1-int64(len(seen)))
		}
	}
	if hidden == math.MaxInt64 {
		hidden = unknown
	}
	if err == nil && s.journal != nil {
		all, err = s.recordedJobs(probe, all, c.latest())
		hidden = 0
	}
	// A job's id is its producer's id and a counter that starts again with ActiveMQ, while a failover client keeps its producer.
	s.sharedIDs = map[string]bool{}
	for _, j := range all {
		_, s.sharedIDs[j.id] = s.sharedIDs[j.id]
	}
	return all, hidden, cmp.Or(c.removeJob(probe), err)
}

func (s *session) recordedJobs(probe string, browsed []job, now int64) (all []job, err error) {
	shown := map[string]bool{}
	for _, j := range browsed {
		shown[j.id] = true
	}
	recorded, err := s.journal.Jobs(probe, shown, now)
	for _, r := range recorded {
		all = append(all, recordedJob(r))
		delete(shown, r.ID)
	}
	// A job that the journal lacks has just fallen due, or its record is damaged. It must not go unreported.
	return append(all, slices.DeleteFunc(browsed, func(j job) bool { return !shown[j.id] })...), err
}

func recordedJob(r joblog.Job) job {
	return job{id: r.ID, to: r.To, due: r.Due, repeats: r.Cron != "" || r.Repeat != 0, timetable: timetable{r.Delay, r.Period, r.Repeat, r.Cron}, recorded: true}
}

const stampsPerMilli = 1_000_000

// newStamp returns a value for a job's Arrival, a field that ActiveMQ keeps and never uses. It tells when the job was
// given to ActiveMQ, and its random last digits tell it from other jobs.
func newStamp(now int64) int64 { return now*stampsPerMilli + rand.Int64N(stampsPerMilli) }

func jobOf(id string, m *openwire.Message) job {
	j := job{id: id, to: m.OriginalDestination, timetable: timetableOf(m), sentAt: cmp.Or(m.Arrival/stampsPerMilli, m.Timestamp)}
	if !ownJobID.MatchString(id) {
		j.cron, j.sentAt = "", 0
	}
	j.repeats = j.cron != "" || j.repeat != 0
	return j
}

// firstDue is when a job without cron was first due, if its sender's clock agreed with ActiveMQ's.
func (j *job) firstDue() int64 {
	wait := j.delay
	if wait <= 0 {
		wait = j.period
	}
	return (j.sentAt+startStep)/startStep*startStep + wait
}

// knowsRepeatsLeft reports whether a located job's repeat count is still true. ActiveMQ counts down without telling a
// client, and skips the repeats that it misses, so the count is known only before the first delivery.
func (j *job) knowsRepeatsLeft() bool {
	sinceFirst := j.due - j.firstDue()
	return j.recorded || j.cron != "" || j.repeat <= 0 || j.sentAt > 0 && sinceFirst%startStep == 0 && 2*max(sinceFirst, -sinceFirst) < j.period
}

// margin is the least time before a job is due at which it is still safe to remove it.
func (j *job) margin() int64 {
	if j.cron == "" && j.repeat != 0 {
		return min(max(j.period/2, 200), 2000)
	}
	return 2000
}

// jobTaker takes ActiveMQ's jobs in the order in which they are due.
type jobTaker struct {
	*session
	// wanted has the jobs that have not been dealt with.
	wanted map[string]bool
	// copies has wanted jobs that are due at copiesDue, up to a batch's bytes.
	copies    map[string]*openwire.Message
	copiesDue int64
	// The guard is due between these two times.
	guardFrom, guardUntil int64
}

func (s *session) takeFromActiveMQ(all []job) error {
	t := &jobTaker{session: s, wanted: map[string]bool{}}
	for _, j := range all {
		t.wanted[j.id] = true
	}
	// Move first the jobs that need no waiting. Each of the others gets a few chances, just after it has been delivered.
	const chances = 5
	var imminent []job
	for _, j := range all {
		if s.stop.Err() != nil {
			return nil
		}
		if done, err := t.take(&j); err != nil {
			return s.failJob(j.id, err)
		} else if !done {
			imminent = append(imminent, j)
		}
	}
	for _, j := range imminent {
		done := false
		for try := 0; try < chances && !done && s.stop.Err() == nil; try++ {
			time.Sleep(time.Duration(min(j.due-s.source.earliest(), j.margin()))*time.Millisecond + drainLinger)
			var err error
			t.copies = nil
			if done, err = t.take(&j); err != nil {
				return s.failJob(j.id, err)
			}
		}
		if !done && j.repeats && s.stop.Err() == nil {
			s.jobState(j.id).Problem = "it repeats too often to be moved between two deliveries: remove it, and create it at the target"
		}
	}
	return nil
}

// take reports false if the job is too close to its time, and true if it has moved, has gone or cannot move.
func (t *jobTaker) take(j *job) (done bool, err error) {
	if t.whyJobStays(j.id, j.to) != "" || t.DryRun && (j.recorded || j.cron != "" || j.repeat <= 0) {
		return true, nil
	}
	defer func() {
		if done {
			delete(t.wanted, j.id)
			delete(t.copies, j.id)
		}
	}()
	m, err := t.locate(j)
	switch {
	case err != nil:
		return false, err
	case m == nil:
		// A job that repeats may have moved on during the search.
		return !j.repeats, nil
	case !j.knowsRepeatsLeft():
		t.jobState(j.id).Problem = "ActiveMQ does not tell a client how many repeats are left: give --scheduler-dir"
		return true, nil
	case t.DryRun:
		return true, nil
	case j.due-t.source.latest() < j.margin():
		return false, nil
	}
	if err := t.guard(j.due); err != nil {
		return false, err
	}
	delete(t.copies, j.id) // the handover changes the copy
	return t.giveToKeelMQ(j, m)
}

// guard sees to it that ActiveMQ has an empty job that is due before a job that is about to be removed.
//
// ActiveMQ removes a job by taking its whole time out of an index, and then puts back the other jobs of that time. If
// that empties the first of the index's two pages, ActiveMQ fails in between, and loses those jobs. An earlier job keeps
// the first page in use. The guard is left to fall due, since removing it could fail in the same way.
func (t *jobTaker) guard(due int64) error {
	const shortest, longest = 5_000, 30_000
	c := t.source
	delay := min(due-c.latest()-startStep-100, longest)
	if delay <= 0 || t.guardUntil < due && t.guardFrom-c.latest() > shortest {
		return nil
	}
	t.guardFrom = c.earliest() + delay
	err := c.ask(openwire.Destination{}, primitive.Map{delayProperty: primitive.Long(delay)}, func(*openwire.Message) {})
	t.guardUntil = c.latest() + startStep + delay
	return err
}

// locate sets the time at which a job is due, and returns its message. It returns nil if the job has gone.
func (t *jobTaker) locate(j *job) (*openwire.Message, error) {
	if j.recorded {
		recorded := joblog.Job{ID: j.id}
		m, err := t.journal.Read(&recorded)
		*j = recordedJob(recorded) // a job that has gone no longer repeats
		return m, err
	}
	// Most jobs are due with the one before them, or when their timestamp says.
	first := j.firstDue()
	for _, due := range []int64{0, t.copiesDue, first, first + startStep} {
		if due > 0 {
			if err := t.fetch(due, j.id); err != nil {
				return nil, err
			}
		}
		if m := t.copies[j.id]; m != nil {
			j.due = t.copiesDue
			return m, nil
		}
	}
	due, err := t.search(j)
	if err != nil || due == 0 {
		return nil, err
	}
	j.due = due
	err = t.fetch(due, j.id)
	return t.copies[j.id], err
}

// fetch keeps the copies of the wanted jobs that are due at one time, provided that the job with this id is among them.
func (t *jobTaker) fetch(due int64, id string) error {
	copies, bytes := map[string]*openwire.Message{}, 0
	err := t.source.browseJobs(due, due, func(other string, m *openwire.Message) {
		if other == id || t.wanted[other] && bytes < maxBatchBytes {
			copies[other], bytes = m, bytes+m.WindowBytes()
		}
	})
	if copies[id] != nil {
		t.copies, t.copiesDue = copies, due
	}
	return err
}

// search returns when a job is due, or zero if it is not listed. It widens the range from the last job's time,
// so that each browse returns few jobs.
func (t *jobTaker) search(j *job) (due int64, err error) {
	within := func(first, last int64) (found bool) {
		if err == nil {
			err = t.source.browseJobs(first, last, func(id string, _ *openwire.Message) { found = found || id == j.id })
		}
		return found
	}
	start := cmp.Or(j.due, t.copiesDue, t.source.earliest())
	first, last := start, start+1000
	for !within(first, last) {
		if err != nil || first == 0 {
			return 0, err
		}
		if first, last = last+1, last+8*(last-start); last > math.MaxInt64/16 {
			first, last = 0, start
		}
	}
	for first < last && err == nil {
		if middle := first + (last-first)/2; within(first, middle) {
			last = middle
		} else {
			first = middle + 1
		}
	}
	return first, err
}

// giveToKeelMQ hands a located job over. It reports false if the job came too close to its time meanwhile.
func (t *jobTaker) giveToKeelMQ(j *job, m *openwire.Message) (done bool, err error) {
	source, target := t.source, t.target
	if !j.recorded {
		m.Destination, m.OriginalDestination, m.JMSType, m.Persistent = j.to, openwire.Destination{}, "", true
	}
	set, remove := primitive.Map{jobProperty: primitive.String(j.id), model.DueProperty: primitive.Long(j.due)}, []string(nil)
	if j.repeat != timetableOf(m).repeat {
		set[repeatProperty] = primitive.Int(int32(j.repeat))
	}
	if j.cron == "" {
		remove = append(remove, cronProperty)
	}
	if m.Properties, err = primitive.With(m.Properties, set, remove...); err != nil {
		return false, err
	}
	producer, err := target.sender()
	remover, err2 := source.sender()
	if err := cmp.Or(err, err2); err != nil {
		return false, err
	}
	h := t.newHandover(j.due, !j.repeats, m.Expiration > 0, j.id)
	readdress(m, m.RedeliveryCounter, producer, h.xid())
	prepare := func() error {
		return target.callAll(target.transaction(openwire.TxBegin, h.branch), m, target.transaction(openwire.TxEnd, h.branch))
	}
	moved, err := t.handOver(h, prepare, func() (made bool, err error) {
		if j.due-source.latest() < j.margin()/2 {
			return false, nil
		}
		// ActiveMQ sends to the members of a composite destination in turn.
		request := source.newMessage(remover, queueNamed(fmt.Sprintf("%s,%s,%s", t.markerQueue(begun), schedulerManagement, t.markerQueue(ended))))
		request.Persistent, request.CorrelationID = true, h.batch
		request.Properties, err = primitive.AppendMap(nil, primitive.Map{actionProperty: primitive.String("REMOVE"), jobProperty: primitive.String(j.id)})
		if err == nil {
			_, err = source.call(request)
		}
		return true, err
	})
	if moved {
		t.count(t.scheduleState(j.to), 1)
	}
	return moved, err
}
