package migrate

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// The properties that schedule a message, on both brokers.
const (
	delayProperty  = "AMQ_SCHEDULED_DELAY"
	periodProperty = "AMQ_SCHEDULED_PERIOD"
	repeatProperty = "AMQ_SCHEDULED_REPEAT"
	cronProperty   = "AMQ_SCHEDULED_CRON"
	jobProperty    = "scheduledJobId"
)

// job is a scheduled message as a broker lists it. Times are Unix milliseconds.
type job struct {
	id string
	to openwire.Destination
	// due is zero if ActiveMQ has not been asked for it yet.
	due     int64
	repeats bool

	// The rest is only for ActiveMQ's jobs.
	timetable
	// sentAt is about when the job was made, or zero.
	sentAt int64
	// recorded is set if the scheduler's journal gave the job, which then has its own headers and the repeats that are left.
	recorded bool
}

// timetable is what the scheduling properties say. repeat is the number of deliveries after the next, or -1 for no end.
type timetable struct {
	delay, period, repeat int64
	cron                  string
}

func timetableOf(m *openwire.Message) timetable {
	h := &model.Header{Properties: m.Properties}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(strings.TrimSpace(model.TextProperty(h, name)), 10, 64) // a broker has accepted it, so an error means that it is absent
		return n
	}
	return timetable{number(delayProperty), number(periodProperty), number(repeatProperty), strings.TrimSpace(model.TextProperty(h, cronProperty))}
}

func propertyOf(m *openwire.Message, name string) primitive.Value {
	return model.Property(&model.Header{Properties: m.Properties}, name)
}

// jobs lists a broker's scheduled messages in the order in which they are due, and counts those that it does not show.
func (s *session) jobs(c *peer) (all []job, hidden int64, err error) {
	if !c.keelMQ {
		return s.activeMQJobs(c)
	}
	err = c.askMigrationService(model.ListSchedules, primitive.Map{}, func(f primitive.Map) {
		if f["destination"].Text() == "" {
			hidden++
			return
		}
		all = append(all, job{id: f["id"].Text(), to: parseDestination(f["destination"].Text()), due: f["due"].Int64(), repeats: f["repeats"].Bool()})
	})
	return all, hidden, err
}

func parseDestination(text string) openwire.Destination {
	d := model.ParseDestination(text, model.Queue)
	return openwire.Destination{Kind: openwire.DestinationKind(d.Kind), Name: d.Name}
}

// wantsJob reports whether the run was asked to move some destination of a job, and whether it was asked for all of them.
func (m *migration) wantsJob(to openwire.Destination) (some, all bool) {
	members, _ := model.AppendMembers(nil, modelDestination(to)) // a broker has accepted it
	all = true
	for _, d := range members {
		chosen := d.Kind == model.Queue && m.chooses(d.Name) || d.Kind == model.Topic && m.choosesTopic(d.Name)
		some, all = some || chosen, all && chosen
	}
	return some, all && some
}

// whyJobStays returns "" for a job that the run is to move.
func (s *session) whyJobStays(id string, to openwire.Destination) string {
	_, chosen := s.wantsJob(to)
	temporary := len(membersOf(to, model.TempQueue))+len(membersOf(to, model.TempTopic)) > 0
	switch failed := s.failedJobs[id]; {
	case failed != nil && failed.Problem != "":
		return failed.Problem
	case temporary:
		return "a temporary destination ends with its connection, so this cannot move"
	case !chosen || s.Follow:
		if to.IsTopic() {
			return "published at the source when due"
		}
		return "delivered at the source when due; --follow forwards them then"
	case s.sharedIDs[id]:
		return "another job has its id, and ActiveMQ would remove both: run again once one of them has been delivered"
	case s.unschedulable != nil:
		return s.unschedulable.Error()
	case !s.source.keelMQ && s.journal == nil && !s.AcceptChangedSchedules:
		return "it would lose its message id, JMSType and delivery mode: give --scheduler-dir to keep them, or --accept-changed-schedules"
	}
	// The message would reach the target's topic before the subscription that waits for it.
	for _, sub := range s.durables {
		if sub.Problem != "" && sub.overlaps(membersOf(to, model.Topic)) {
			return "it stays with the durable subscription " + sub.Name
		}
	}
	return ""
}

// hasScheduleFor reports whether the source has had a scheduled message for a matching queue. ActiveMQ may not have created that queue yet.
func (s *session) hasScheduleFor(pattern string) bool {
	matches := func(to openwire.Destination) bool {
		return slices.ContainsFunc(membersOf(to, model.Queue), func(queue string) bool { return model.Covers(pattern, queue) })
	}
	for name := range s.schedules {
		if matches(parseDestination(name)) {
			return true
		}
	}
	all, hidden, _ := s.jobs(s.source) // after an error, the caller reports that the queue is missing
	return hidden != 0 || slices.ContainsFunc(all, func(j job) bool { return matches(j.to) })
}

// jobState returns the state that takes the problem of one job.
func (m *migration) jobState(id string) *queueState {
	if m.failedJobs[id] == nil {
		m.failedJobs[id] = &queueState{Queue: Queue{Name: "schedule " + id}}
	}
	return m.failedJobs[id]
}

func (m *migration) scheduleState(to openwire.Destination) *queueState {
	name := to.String()
	if m.schedules[name] == nil {
		m.schedules[name] = &queueState{Queue: Queue{Name: name}}
	}
	return m.schedules[name]
}

// moveSchedules moves the chosen scheduled messages. A dry run only looks for obstacles.
func (s *session) moveSchedules() error {
	if s.Follow {
		return nil
	}
	all, _, err := s.jobs(s.source)
	if err != nil {
		return unlessRefusal(err) // the list of leftovers reports a refusal
	}
	stays := func(j job) bool { return s.whyJobStays(j.id, j.to) != "" }
	if all = slices.DeleteFunc(all, stays); len(all) == 0 {
		return nil
	}
	if err := s.checkTargetSchedules(); err != nil || s.unschedulable != nil {
		return err
	}
	switch {
	case !s.source.keelMQ:
		return s.takeFromActiveMQ(all)
	case s.DryRun:
		return nil
	}
	return s.takeFromKeelMQ(all)
}

// checkTargetSchedules sets s.unschedulable if the target would not keep a scheduled message until it is due.
func (s *session) checkTargetSchedules() (err error) {
	if s.targetChecked {
		return nil
	}
	switch {
	case s.target.keelMQ:
		err = s.target.greet()
	case !s.source.keelMQ:
		err = s.target.cannot("scheduled messages move only to or from KeelMQ")
	default:
		var probe string
		if probe, _, err = s.target.plantProbe(); err == nil && probe == "" {
			err = s.target.cannot("it has no scheduler, and would deliver the message at once: set schedulerSupport")
		} else if err == nil {
			err = s.target.removeJob(probe)
		}
	}
	if s.targetChecked = unlessRefusal(err) == nil; isRefusal(err) {
		s.unschedulable = err
	}
	return unlessRefusal(err)
}

// failJob ends the session for a job that the target or the source has refused.
func (m *migration) failJob(id string, err error) error {
	if failure, ok := errors.AsType[queueError](err); ok {
		err = failure.error
	}
	return failureOf(m.jobState(id), err)
}
