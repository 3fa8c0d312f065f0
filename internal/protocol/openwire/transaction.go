package openwire

import (
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
)

func txIDOf(id wire.TransactionID) *model.TxID {
	switch {
	case id.IsZero():
		return nil
	case id.XA:
		return &model.TxID{XA: true, XID: model.XID{Format: id.FormatID, Global: id.GlobalTransactionID, Branch: id.BranchQualifier}}
	}
	return &model.TxID{Local: id.Value}
}

func (c *connection) transact(cmd *wire.TransactionInfo) {
	if cmd.Operation == wire.TxRecover {
		c.recoverBranches(cmd)
		return
	}
	id := txIDOf(cmd.TransactionID)
	if id == nil {
		c.finish(cmd, model.Refuse(model.TransactionUnknown, "the request names no transaction"))
		return
	}
	done := func(err error) {
		if err != nil && id.XA {
			c.throw(cmd.Header, xaError(err))
		} else {
			c.finish(cmd, err)
		}
	}
	switch cmd.Operation {
	case wire.TxBegin:
		done(c.Session.Begin(*id))
	case wire.TxEnd:
		c.Session.End(*id, func() { done(nil) })
	case wire.TxPrepare:
		c.Session.Prepare(*id, func(readOnly bool, err error) {
			switch {
			case err != nil:
				done(err)
			case readOnly:
				c.answer(&wire.IntegerResponse{CorrelationID: cmd.CommandID, Result: wire.XAReadOnly})
			default:
				c.answer(&wire.IntegerResponse{CorrelationID: cmd.CommandID, Result: wire.XAOK})
			}
		})
	case wire.TxCommitOnePhase, wire.TxCommitTwoPhase:
		c.Session.Commit(*id, cmd.Operation == wire.TxCommitTwoPhase, done)
	case wire.TxRollback:
		c.Session.Rollback(*id, done)
	case wire.TxForget:
		c.Session.Forget(*id, done)
	default:
		done(model.Refuse(model.TransactionState, "unknown transaction operation %d", cmd.Operation))
	}
}

// maxRecovered is the most that an OpenWire array holds. A transaction manager
// sees any further branches once it has finished the first ones.
const maxRecovered = 1<<15 - 1

func (c *connection) recoverBranches(cmd *wire.TransactionInfo) {
	branches := []wire.Object{}
	inDoubt := c.Session.InDoubt()
	for _, id := range inDoubt[:min(len(inDoubt), maxRecovered)] {
		branches = append(branches, wire.TransactionID{XA: true, FormatID: id.Format, GlobalTransactionID: id.Global, BranchQualifier: id.Branch})
	}
	c.answer(&wire.DataArrayResponse{CorrelationID: cmd.CommandID, Data: branches})
}
