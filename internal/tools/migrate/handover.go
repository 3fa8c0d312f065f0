package migrate

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
)

// A handover moves one scheduled message between KeelMQ and ActiveMQ. ActiveMQ's scheduler takes no part in
// transactions, so there are three steps:
//
//  1. KeelMQ prepares its side: it holds the new schedule, or the acknowledgement of the parked message.
//  2. ActiveMQ removes or adds its job. This is the decision.
//  3. KeelMQ commits.
//
// A later run cannot always see the decision in the list of jobs, since a job also goes when it falls due. So the one
// command of step 2 also stores a marker message before the change, and for a removal a second marker after it.
// Killing this program cannot split that command. A crash of ActiveMQ can. If the job then falls due before the next
// run, nothing shows whether it was moved, and the handover is left for the operator to decide.
type handover struct {
	branch
	due int64
	// once is set if the job does not repeat. hides is set if ActiveMQ may stop listing the job before it is due.
	once, hides bool
	// job is the digest of the id of a job that leaves ActiveMQ, or of the stamp of one that goes there.
	job string
}

// newHandover keeps all that a later run needs in the batch's name.
func (s *session) newHandover(due int64, once, hides bool, job string) handover {
	b := s.newBranch(model.ScheduleBatchPrefix, handing)
	b.batch += fmt.Sprintf(".%d.%t.%t.%s", due, once, hides, digest(job))
	return handover{b, due, once, hides, digest(job)}
}

func parseHandover(b branch) (h handover, ok bool) {
	f := strings.Split(b.batch, ".")
	if len(f) != 5 {
		return h, false
	}
	due, err := strconv.ParseInt(f[1], 10, 64)
	return handover{b, due, f[2] == "true", f[3] == "true", f[4]}, err == nil
}

// markerPrefix starts the names of the markers' queues on ActiveMQ.
const markerPrefix = "KeelMQ.Migrate."

type markerKind string

const (
	begun markerKind = "begun"
	ended markerKind = "ended"
)

// maxMarkers keeps the markers' queues within the one page that ActiveMQ browses.
const maxMarkers = 100

// sides returns the two brokers of a handover.
func (s *session) sides() (keelMQ, activeMQ *peer) {
	if s.source.keelMQ {
		return s.source, s.target
	}
	return s.target, s.source
}

// markerQueue is named after KeelMQ, whose id survives a restart, and the direction.
func (s *session) markerQueue(kind markerKind) string {
	keelMQ, _ := s.sides()
	return markerPrefix + digest(keelMQ.mark().process, strconv.FormatBool(s.source.keelMQ)) + "." + string(kind)
}

// handOver takes the three steps. change reports false, having done nothing, if it is too late for the change.
func (s *session) handOver(h handover, work func() error, change func() (bool, error)) (moved bool, err error) {
	keelMQ, _ := s.sides()
	after := func(step int) {
		if s.afterHandoverStep != nil {
			s.afterHandoverStep(s, step)
		}
	}
	if err = work(); err == nil {
		_, err = keelMQ.prepare(h.branch)
	}
	if err != nil {
		return false, err
	}
	after(1)
	s.markers++
	made, err := change()
	switch {
	case err != nil:
		// The next session decides by what ActiveMQ shows.
		return false, err
	case !made:
		return false, keelMQ.conclude(openwire.TxRollback, h.branch)
	}
	after(2)
	if !s.source.keelMQ && s.source.latest() >= h.due {
		// The removal was so slow that the job may have been delivered first.
		return s.resolve(h)
	}
	if _, err := keelMQ.call(keelMQ.transaction(openwire.TxCommitTwoPhase, h.branch)); err != nil {
		return false, err
	}
	if after(3); s.markers >= maxMarkers {
		err = s.clearMarkers()
	}
	return true, err
}

// clearMarkers deletes the markers' queues, unless a handover still needs them.
func (s *session) clearMarkers() error {
	_, activeMQ := s.sides()
	if len(s.undecided) > 0 || s.markers == 0 {
		return nil
	}
	s.markers = 0
	for _, kind := range []markerKind{begun, ended} {
		remove := &openwire.DestinationInfo{ConnectionID: activeMQ.conn.ID, Destination: queueNamed(s.markerQueue(kind)), Operation: openwire.DestinationRemove}
		if _, err := activeMQ.call(remove); unlessRefusal(err) != nil {
			return err
		}
	}
	return nil
}

// evidence is what ActiveMQ shows of an interrupted handover.
type evidence struct {
	// listed is set if ActiveMQ has the job. early is set if the job is not due yet, so ActiveMQ would list it if it had it.
	listed, early bool
	// begun is set if the first marker exists, and endedInTime if the second was stored before the job was due.
	begun, endedInTime bool
	restarted          bool
}

type verdict int

const (
	undecided verdict = iota
	happened
	didNotHappen
)

// ofRemoval says whether step 2 removed the job.
func (e evidence) ofRemoval() verdict {
	switch {
	case e.listed:
		return didNotHappen
	case e.endedInTime, e.begun && e.early:
		return happened
	case !e.begun && !e.early:
		return didNotHappen // the job fell due
	}
	return undecided
}

// ofAddition says whether step 2 added the job. ActiveMQ can refuse only a job that repeats after it has stored the marker.
func (e evidence) ofAddition(once bool) verdict {
	switch {
	case e.listed:
		return happened
	case !e.begun, e.early:
		return didNotHappen
	case once && !e.restarted:
		return happened
	}
	return undecided
}

func (s *session) evidenceOf(h handover) (e evidence, err error) {
	_, activeMQ := s.sides()
	if s.source.keelMQ {
		e.restarted = h.target.process != activeMQ.mark().process
		err = activeMQ.browseJobs(0, math.MaxInt64, func(_ string, m *openwire.Message) {
			e.listed = e.listed || digest(strconv.FormatInt(m.Arrival, 10)) == h.job
		})
	} else {
		var all []job
		all, _, err = s.jobs(activeMQ)
		e.listed = slices.ContainsFunc(all, func(j job) bool { return digest(j.id) == h.job })
	}
	e.early = activeMQ.latest() < h.due && (!h.hides || s.journal != nil)
	if e.listed || e.early && s.source.keelMQ {
		return e, err // the markers would change nothing, and the user may have no right to their queues
	}
	for _, kind := range []markerKind{begun, ended} {
		if err == nil {
			_, err = activeMQ.browseEach(&openwire.ConsumerInfo{Destination: queueNamed(s.markerQueue(kind))}, math.MaxInt64, func(d *openwire.MessageDispatch) (bool, error) {
				if d.Message.CorrelationID == h.batch {
					e.begun, e.endedInTime = e.begun || kind == begun, e.endedInTime || kind == ended && d.Message.BrokerInTime < h.due
				}
				return true, nil
			})
		}
	}
	return e, err
}

// resolve finishes a handover whose first step is done, and reports whether the message has moved.
func (s *session) resolve(h handover) (moved bool, err error) {
	keelMQ, _ := s.sides()
	s.markers++
	e, err := s.evidenceOf(h)
	if err != nil {
		return false, err
	}
	v := e.ofRemoval()
	if s.source.keelMQ {
		v = e.ofAddition(h.once)
	}
	switch {
	case v == happened:
		s.Logger.Info("completing the interrupted move of a scheduled message")
		return true, keelMQ.conclude(openwire.TxCommitTwoPhase, h.branch)
	case v == didNotHappen || keelMQ.rolledBackByOperator(h.branch):
		s.Logger.Info("undoing the interrupted move of a scheduled message")
		return false, keelMQ.conclude(openwire.TxRollback, h.branch)
	}
	ifDelivered, otherwise := "roll back", "commit"
	if s.source.keelMQ {
		ifDelivered, otherwise = otherwise, ifDelivered
	}
	s.undecided = append(s.undecided, leftover{Leftover: Leftover{Name: h.xid().String(), Messages: 1, Note: fmt.Sprintf(
		`cannot tell whether ActiveMQ delivered a message that was due at %s. With "keelmq transactions", %s this branch if it did, %s it otherwise, and then forget it`,
		time.UnixMilli(h.due).UTC().Format(time.RFC3339), ifDelivered, otherwise)}, wanted: true})
	s.unschedulable = fmt.Errorf("first decide the branch %s", h.xid())
	return false, nil
}

// recoverHandovers finishes the handover that an earlier run, or a lost connection, left in doubt.
func (s *session) recoverHandovers() error {
	if s.source.keelMQ == s.target.keelMQ {
		return nil
	}
	keelMQ, _ := s.sides()
	return s.eachInDoubt(keelMQ, handing, func(b branch) (err error) {
		if h, ok := parseHandover(b); ok {
			_, err = s.resolve(h)
		}
		return err
	})
}
