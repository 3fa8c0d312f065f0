// Package migrate moves queues, durable subscriptions and scheduled messages from one OpenWire broker to another.
// It can be killed at any moment without losing or duplicating a message.
//
// Each batch is one XA transaction over both brokers, in five steps:
//
//  1. The target holds the sends, and the source the acknowledgements, unprepared.
//  2. The target prepares.
//  3. The source prepares. This is the decision.
//  4. The target commits.
//  5. The source commits.
//
// The brokers' prepared transactions record how far a batch got, so this package keeps no log. A later run commits
// the batch if the source has prepared it, and rolls it back if only the target has. Each run logs in with a client
// id made from the two brokers, so two runs cannot work in one direction at once.
//
// The brokers' duplicate detection cannot replace the transaction. ActiveMQ remembers only 2,048 ids for each of 64
// producers, and forgets them when it restarts. Also, both brokers would drop a message that is moved back to a queue
// where it has been before.
//
// ActiveMQ cannot store a message for one subscription, and its scheduler has no transactions. Package merge and
// the type handover say how the package copes with each.
package migrate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/tools/migrate/joblog"
)

// Config describes a migration.
type Config struct {
	// From and To are broker URLs, as the client takes them.
	From, To string
	// TLS is for ssl:// addresses, and may be nil.
	TLS *tls.Config
	// Queues are names and patterns. One that starts with topic:// picks durable subscriptions and schedules. The default is everything.
	Queues []string
	// SchedulerDir, which may be empty, is the folder of the scheduler of an ActiveMQ source.
	SchedulerDir string
	// AcceptChangedSchedules moves ActiveMQ's jobs without SchedulerDir, and so without their ids, types and delivery modes.
	AcceptChangedSchedules bool
	// DryRun only reports. Follow goes on forwarding until the context ends.
	DryRun, Follow bool
	// Timeout bounds each wait for a broker and, without Follow, the attempts to reach one.
	Timeout time.Duration
	Logger  *slog.Logger
	// Progress, which may be nil, is told how many messages are done. total is -1 if the source does not report it.
	Progress func(done, total int64)

	// afterStep lets a test stop a batch after any of its five steps.
	afterStep     func(s *session, b *batch, step int)
	batchMessages int
	// afterHandoverStep is the same for the three steps of a handover.
	afterHandoverStep func(s *session, step int)
	// stuckAfter is how long a queue that is not empty may deliver nothing before the run gives it up.
	stuckAfter time.Duration
	// subscriberGrace is how long ActiveMQ gets, from the start of a session, to notice that a killed run's connections have gone.
	subscriberGrace time.Duration
}

// Report is what a run did, and what it left at the source.
type Report struct {
	Queues []Queue `json:"queues"`
	// Subscriptions and Schedules have those that moved, or that a dry run would move. A schedule's name is its destination.
	Subscriptions []Durable  `json:"subscriptions"`
	Schedules     []Queue    `json:"schedules"`
	LeftBehind    []Leftover `json:"leftBehind"`
}

// Durable is the outcome for one durable subscription, whose name is "client id:name".
type Durable struct {
	Queue
	Topic    string `json:"topic"`
	Selector string `json:"selector,omitempty"`
	NoLocal  bool   `json:"noLocal"`
}

// Queue is the outcome for one queue.
type Queue struct {
	Name  string `json:"name"`
	Moved int64  `json:"moved"`
	// Left is what the source still holds, or -1 if that is not known.
	Left int64 `json:"left"`
	// Problem says why the queue was not emptied.
	Problem string `json:"problem,omitempty"`
}

// Kind is a sort of thing that is not moved.
type Kind string

// The kinds of Leftover.
const (
	Subscription Kind = "durable subscription"
	Schedule     Kind = "schedule"
	Branch       Kind = "prepared XA branch"
	Redelivery   Kind = "redelivery"
	Unlisted     Kind = "unlisted queue"
	Retained     Kind = "retained message"
)

// Leftover is something that stays at the source.
type Leftover struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Messages is -1 if the source does not report it.
	Messages int64  `json:"messages"`
	Note     string `json:"note"`
}

// migration is the state of a run that outlasts its connections.
type migration struct {
	Config
	from, to *brokerurl.Config
	// stop ends when the run should stop. Connections stay open for stopGrace after that, to finish the batch.
	stop   context.Context
	queues map[string]*queueState
	left   []leftover
	// topics are the chosen topics' names and patterns.
	topics   []string
	durables map[subscriptionKey]*durableState
	// schedules counts the scheduled messages by destination, and failedJobs has the problems of single ones.
	schedules, failedJobs map[string]*queueState
	// parking takes the problem of the parked messages, if they can neither move nor go back.
	parking queueState
	// journal is nil without SchedulerDir.
	journal *joblog.Journal
	// fed has the target's queues that would get copies of a subscription's backlog.
	fed map[string]*subscription
	// markers counts the handovers since their markers were last deleted.
	markers     int
	done, total int64
	// lastProgress is when the run last moved a batch or finished with a queue.
	lastProgress time.Time
	connected    bool
	// batchBytes is the size at which a batch ends. It is lowered when the target is short of memory.
	batchBytes int
	// These are set once the run has said in which form it gives AMQP messages to ActiveMQ.
	movedConvertedAMQP, movedNativeAMQP bool
}

type queueState struct {
	Queue
	finished bool
	failedAt time.Time
	// maxWindow, if set, keeps the queue's batches within its quota at the target.
	maxWindow int
}

type durableState struct {
	queueState
	definition
}

const (
	stopGrace  = 5 * time.Second
	retryPause = 250 * time.Millisecond
)

// Run migrates. The report is valid even if there is an error.
func Run(ctx context.Context, cfg Config) (Report, error) {
	m := &migration{
		Config: cfg, stop: ctx, total: unknown, lastProgress: time.Now(), batchBytes: maxBatchBytes, parking: queueState{Queue: Queue{Name: model.ParkedSchedules.Name}},
		queues: map[string]*queueState{}, durables: map[subscriptionKey]*durableState{}, schedules: map[string]*queueState{}, failedJobs: map[string]*queueState{},
		fed: map[string]*subscription{},
	}
	if err := m.configure(); err != nil {
		return Report{}, err
	}
	connCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	err := m.runWithRetries(connCtx)

	report := m.report()
	problems := len(slices.DeleteFunc(slices.Clone(report.Queues), func(q Queue) bool { return q.Problem == "" }))
	missed := slices.ContainsFunc(m.left, m.misses)
	switch {
	case ctx.Err() != nil && (err != nil || !m.Follow):
		err = errors.New("interrupted: run it again to go on")
	case err == nil && problems > 0:
		err = fmt.Errorf("%d of %d queues could not be emptied", problems, len(m.queues))
	case err == nil && missed && !m.DryRun && !m.Follow:
		err = errors.New("not everything has moved: see what is left behind")
	}
	return report, err
}

func (m *migration) report() Report {
	report := Report{Queues: []Queue{}, Subscriptions: []Durable{}, Schedules: []Queue{}, LeftBehind: []Leftover{}}
	for _, l := range m.left {
		report.LeftBehind = append(report.LeftBehind, l.Leftover)
	}
	for _, q := range m.queues {
		report.Queues = append(report.Queues, q.Queue)
	}
	for _, d := range m.durables {
		if d.Problem == "" || d.Moved > 0 {
			report.Subscriptions = append(report.Subscriptions, Durable{d.Queue, d.topic, d.selector, d.noLocal})
		}
	}
	for _, q := range m.schedules {
		if q.Moved > 0 || m.DryRun && q.Left > 0 {
			report.Schedules = append(report.Schedules, q.Queue)
		}
	}
	byName := func(a, b Queue) int { return cmp.Compare(a.Name, b.Name) }
	slices.SortFunc(report.Queues, byName)
	slices.SortFunc(report.Schedules, byName)
	slices.SortFunc(report.Subscriptions, func(a, b Durable) int { return byName(a.Queue, b.Queue) })
	return report
}

// brokerURL matches an argument that must not be quoted as a queue's name, since it may hold a password.
var brokerURL = regexp.MustCompile(`(?i)(^|[\s"'(,:+])(tcp|ssl|nio)://`)

func (m *migration) configure() (err error) {
	if m.from, err = brokerurl.Parse(m.From); err != nil {
		return fmt.Errorf("the source's URL: %w", err)
	}
	if m.to, err = brokerurl.Parse(m.To); err != nil {
		return fmt.Errorf("the target's URL: %w", err)
	}
	m.from.TLS, m.to.TLS = m.TLS, m.TLS
	var names []string
	for i, list := range m.Queues {
		list = model.RespellSTOMP(list)
		if brokerURL.MatchString(list) {
			return fmt.Errorf("argument %d is a broker's URL, not the name of a queue: put it after --from or --to", i+1)
		}
		for name := range strings.SplitSeq(list, ",") {
			switch d := model.ParseDestination(strings.TrimSpace(name), model.Queue); {
			case d.Name == "" || d.IsTemporary():
				return fmt.Errorf("%q is not the name of a queue or a topic, and only those are moved", name)
			case d.Kind == model.Topic:
				m.topics = append(m.topics, d.Name)
			default:
				names = append(names, d.Name)
			}
		}
	}
	if m.Follow && m.topics != nil {
		return errors.New("--follow forwards only queues: move the topics in a run without it")
	}
	if m.Queues = names; names == nil && m.topics == nil {
		m.Queues = []string{">"}
	}
	if m.chooses(">") {
		m.topics = []string{">"}
	}
	if m.SchedulerDir != "" {
		if m.journal, err = joblog.Open(m.SchedulerDir); err != nil {
			return err
		}
	}
	m.Timeout = cmp.Or(m.Timeout, 30*time.Second)
	m.stuckAfter, m.batchMessages = cmp.Or(m.stuckAfter, 5*time.Second), cmp.Or(m.batchMessages, maxBatchMessages)
	m.subscriberGrace = cmp.Or(m.subscriberGrace, 2*time.Second)
	m.Logger = cmp.Or(m.Logger, slog.New(slog.DiscardHandler))
	return nil
}

// runWithRetries starts a new session after a lost connection, and after a queue has failed. It reconnects in the
// second case too, because hanging up is the only way to undo a batch that works in every state.
func (m *migration) runWithRetries(ctx context.Context) error {
	for reported := ""; ; {
		err := m.runSession(ctx)
		_, lost := errors.AsType[lostError](err)
		failure, ofQueue := errors.AsType[queueError](err)
		switch {
		case err == nil || m.stop.Err() != nil:
			return err
		case errors.Is(err, errOutOfRoom):
			m.Logger.Debug("the target is short of room, so batches get smaller", "bytes", m.batchBytes)
			continue
		case ofQueue && !lost:
			for _, q := range failure.states {
				q.Problem, q.Left, q.finished, q.failedAt, m.lastProgress = failure.Error(), unknown, true, time.Now(), time.Now()
				if !m.DryRun {
					m.Logger.Warn("something cannot be moved", "name", q.Name, "error", q.Problem)
				}
			}
			continue
		case !lost, (!m.Follow || !m.connected) && time.Since(m.lastProgress) > m.Timeout:
			return err
		case !m.connected && errors.Is(err, conn.ErrWrongPort):
			return err
		case err.Error() != reported:
			reported = err.Error()
			m.Logger.Warn("trying again", "error", err)
		}
		select {
		case <-time.After(retryPause):
		case <-m.stop.Done():
			return err
		}
	}
}

// chooses reports whether a queue is to be moved. A consumer of a queue whose name is a pattern also
// receives from every queue that matches, so such a queue is chosen only together with all of those.
func (m *migration) chooses(queue string) bool {
	return slices.ContainsFunc(m.Queues, func(pattern string) bool { return model.Covers(pattern, queue) })
}

func (m *migration) choosesTopic(topic string) bool {
	return slices.ContainsFunc(m.topics, func(pattern string) bool { return model.Covers(pattern, topic) })
}

func (m *migration) state(queue string) *queueState {
	if m.queues[queue] == nil {
		m.queues[queue] = &queueState{Queue: Queue{Name: queue, Left: unknown}}
	}
	return m.queues[queue]
}

func (m *migration) count(q *queueState, moved int64) {
	q.Moved, q.Left, q.Problem, m.lastProgress = q.Moved+moved, unknown, "", time.Now()
	m.advance(moved)
}

func (m *migration) advance(messages int64) {
	if m.done += messages; m.Progress != nil {
		total := m.total
		if m.done > total {
			total = unknown // the total counts only the queues
		}
		m.Progress(m.done, total)
	}
}
