package migrate

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
)

// A mark identifies a broker from one run to the next. ActiveMQ has no identity that survives a restart. So it counts
// as the same broker if it has not restarted, or if it has the same name and the same addresses in the URL.
type mark struct{ process, address string }

const digestLength = 12

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))[:digestLength]
}

func (c *peer) mark() mark {
	process := digest(string(c.info.BrokerID))
	if c.keelMQ {
		return mark{process, process}
	}
	var names []string
	for _, e := range c.broker.Endpoints {
		names = append(names, strings.ToLower(e.String()))
	}
	slices.Sort(names)
	return mark{process, digest(append(names, c.info.BrokerName)...)}
}

func (m mark) matches(o mark) bool { return m.process == o.process || m.address == o.address }

// role says which side of a batch a branch is.
type role string

const (
	taking role = "take" // acknowledges at the source
	giving role = "give" // sends to the target
	// handing is KeelMQ's side of a handover. returning puts a parked message back, and is never prepared.
	handing   role = "hand"
	returning role = "return"
)

// branch is one side of a batch. Its XID holds all that a later run needs to know.
type branch struct {
	batch          string
	role           role
	source, target mark
}

func (s *session) newBranch(prefix string, r role) branch {
	return branch{prefix + rand.Text(), r, s.source.mark(), s.target.mark()}
}

func (b branch) as(r role) branch {
	b.role = r
	return b
}

func (b branch) xid() openwire.TransactionID {
	return openwire.TransactionID{
		XA: true, FormatID: model.MigrationFormat, GlobalTransactionID: b.batch,
		BranchQualifier: strings.Join([]string{string(b.role), b.source.process, b.source.address, b.target.process, b.target.address}, "."),
	}
}

func parseBranch(id openwire.TransactionID) (branch, bool) {
	f := strings.Split(id.BranchQualifier, ".")
	if id.FormatID != model.MigrationFormat || len(f) != 5 {
		return branch{}, false
	}
	return branch{id.GlobalTransactionID, role(f[0]), mark{f[1], f[2]}, mark{f[3], f[4]}}, true
}

func (c *peer) transaction(op openwire.TransactionOp, b branch) *openwire.TransactionInfo {
	return &openwire.TransactionInfo{ConnectionID: c.conn.ID, TransactionID: b.xid(), Operation: op}
}

// prepare reports whether the branch has anything to commit.
func (c *peer) prepare(b branch) (bool, error) {
	reply, err := c.call(c.transaction(openwire.TxPrepare, b))
	if err != nil {
		return false, err
	}
	vote, ok := reply.(*openwire.IntegerResponse)
	if !ok {
		return false, fmt.Errorf("%s answered a prepare without a vote: is it ActiveMQ Classic or KeelMQ?", c.name)
	}
	return vote.Result == openwire.XAOK, nil
}

// conclude commits or rolls back a branch. An earlier run or an operator may already have done so.
func (c *peer) conclude(op openwire.TransactionOp, b branch) error {
	agreed := openwire.XAHeuristicCommit
	if op == openwire.TxRollback {
		agreed = openwire.XAHeuristicRollback
	}
	_, err := c.call(c.transaction(op, b))
	if hasXACode(err, agreed) {
		_, err = c.call(c.transaction(openwire.TxForget, b))
	}
	if hasXACode(err, openwire.XAErrUnknownID) {
		return nil
	}
	return err
}

func hasXACode(err error, code int) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && strings.HasSuffix(r.Message, fmt.Sprintf("xaErrorCode:%d", code))
}

// rolledBackByOperator reports whether an operator has rolled back a prepared branch. KeelMQ still lists such a
// branch, and reveals the rollback when it is asked to prepare the branch again.
func (c *peer) rolledBackByOperator(b branch) bool {
	if !c.keelMQ {
		return false
	}
	_, err := c.prepare(b)
	return hasXACode(err, openwire.XARolledBack)
}

// prepared lists the broker's branches in doubt.
func (c *peer) prepared() (ids []openwire.TransactionID, err error) {
	reply, err := c.call(&openwire.TransactionInfo{ConnectionID: c.conn.ID, Operation: openwire.TxRecover})
	if list, ok := reply.(*openwire.DataArrayResponse); ok {
		for _, object := range list.Data {
			if id, ok := object.(openwire.TransactionID); ok {
				ids = append(ids, id)
			}
		}
	}
	return ids, err
}

// owns reports whether a branch belongs to a migration between the session's brokers.
func (s *session) owns(id openwire.TransactionID, r role) (branch, bool) {
	b, ok := parseBranch(id)
	return b, ok && b.role == r && b.source.matches(s.source.mark()) && b.target.matches(s.target.mark())
}

// recover finishes the batch that an earlier run, or a lost connection, left in doubt. It tells both brokers the
// outcome even if only one lists the batch. A broker does not list a branch that it is still writing, or that belongs
// to another user.
func (s *session) recover() error {
	undo := func(b branch) error {
		s.Logger.Info("undoing an interrupted batch, whose messages are still at the source")
		if err := s.source.conclude(openwire.TxRollback, b.as(taking)); err != nil {
			return err
		}
		return s.target.conclude(openwire.TxRollback, b.as(giving))
	}
	err := s.eachInDoubt(s.source, taking, func(b branch) error {
		if s.source.rolledBackByOperator(b) || s.target.rolledBackByOperator(b.as(giving)) {
			return undo(b)
		}
		s.Logger.Info("completing an interrupted batch")
		if err := s.target.conclude(openwire.TxCommitTwoPhase, b.as(giving)); err != nil {
			return err
		}
		return s.source.conclude(openwire.TxCommitTwoPhase, b)
	})
	if err != nil {
		return err
	}
	if err := s.eachInDoubt(s.target, giving, undo); err != nil {
		return err
	}
	return s.recoverHandovers()
}

func (s *session) eachInDoubt(c *peer, r role, resolve func(branch) error) error {
	ids, err := c.prepared()
	for _, id := range ids {
		if b, ours := s.owns(id, r); ours && err == nil {
			err = resolve(b)
		}
	}
	if err != nil {
		return fmt.Errorf("finish an interrupted batch: %w", err)
	}
	return nil
}
