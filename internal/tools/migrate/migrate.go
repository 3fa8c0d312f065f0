// Package migrate moves queued messages, unchanged, from one OpenWire broker to another. It can be killed at any
// moment without losing or duplicating a message.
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
)

// Config describes a migration.
type Config struct {
	// From and To are broker URLs, as the client takes them.
	From, To string
	// TLS is for ssl:// addresses, and may be nil.
	TLS *tls.Config
	// Queues are names and patterns. The default is every queue.
	Queues []string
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
	// stuckAfter is how long a queue that is not empty may deliver nothing before the run gives it up.
	stuckAfter time.Duration
}

// Report is what a run did, and what it left at the source.
type Report struct {
	Queues     []Queue    `json:"queues"`
	LeftBehind []Leftover `json:"leftBehind"`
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
	stop        context.Context
	queues      map[string]*queueState
	left        []leftover
	done, total int64
	// lastProgress is when the run last moved a batch or finished with a queue.
	lastProgress time.Time
	connected    bool
	// batchBytes is the size at which a batch ends. It is lowered when the target is short of memory.
	batchBytes int
}

type queueState struct {
	Queue
	finished bool
	failedAt time.Time
	// maxWindow, if set, keeps the queue's batches within its quota at the target.
	maxWindow int
}

const (
	stopGrace  = 5 * time.Second
	retryPause = 250 * time.Millisecond
)

// Run migrates. The report is valid even if there is an error.
func Run(ctx context.Context, cfg Config) (Report, error) {
	m := &migration{Config: cfg, stop: ctx, queues: map[string]*queueState{}, total: unknown, lastProgress: time.Now(), batchBytes: maxBatchBytes}
	if err := m.configure(); err != nil {
		return Report{}, err
	}
	connCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	err := m.runWithRetries(connCtx)

	report := Report{Queues: []Queue{}, LeftBehind: []Leftover{}}
	problems, missed := 0, false
	for _, l := range m.left {
		report.LeftBehind = append(report.LeftBehind, l.Leftover)
		missed = missed || m.misses(l)
	}
	for _, q := range m.queues {
		if report.Queues = append(report.Queues, q.Queue); q.Problem != "" {
			problems++
		}
	}
	slices.SortFunc(report.Queues, func(a, b Queue) int { return cmp.Compare(a.Name, b.Name) })
	switch {
	case ctx.Err() != nil && (err != nil || !m.Follow):
		err = errors.New("interrupted: run it again to go on")
	case err == nil && problems > 0:
		err = fmt.Errorf("%d of %d queues could not be emptied", problems, len(m.queues))
	case err == nil && missed && !m.DryRun && !m.Follow:
		err = errors.New("the queues are empty, but the source may hold other messages: see what is left behind")
	}
	return report, err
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
			name = strings.TrimPrefix(strings.TrimSpace(name), "queue://")
			if kind, _, other := strings.Cut(name, "://"); name == "" || other && slices.Contains([]string{"topic", "temp-queue", "temp-topic"}, kind) {
				return fmt.Errorf("%q is not the name of a queue, and only queues are moved", name)
			}
			names = append(names, name)
		}
	}
	if m.Queues = names; names == nil {
		m.Queues = []string{">"}
	}
	m.Timeout = cmp.Or(m.Timeout, 30*time.Second)
	m.stuckAfter, m.batchMessages = cmp.Or(m.stuckAfter, 5*time.Second), cmp.Or(m.batchMessages, maxBatchMessages)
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
			q := m.state(failure.queue)
			q.Problem, q.Left, q.finished, q.failedAt, m.lastProgress = failure.Error(), unknown, true, time.Now(), time.Now()
			m.Logger.Warn("a queue cannot be moved", "queue", q.Name, "error", q.Problem)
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

func (m *migration) state(queue string) *queueState {
	if m.queues[queue] == nil {
		m.queues[queue] = &queueState{Queue: Queue{Name: queue, Left: unknown}}
	}
	return m.queues[queue]
}

func (m *migration) count(queue string, moved int64) {
	q := m.state(queue)
	q.Moved, q.Left, q.Problem, m.lastProgress = q.Moved+moved, unknown, "", time.Now()
	m.advance(moved)
}

func (m *migration) advance(messages int64) {
	if m.done += messages; m.Progress != nil {
		m.Progress(m.done, m.total)
	}
}
