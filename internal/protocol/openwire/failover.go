package openwire

import (
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
)

// replays keeps half of a transaction from committing. After a failover, Java replays a transaction's sends but not
// its acknowledgements. If the socket broke between the acknowledgements and the commit, Java commits as though
// nothing had happened. The sends would then take effect, and the messages that it had consumed would be delivered again.
//
// Java numbers a connection's commands, and a replayed command keeps its number. Acknowledgements come just before
// the end of a transaction, so a gap in the numbers there shows that some may have been lost. If there is such a gap, and
// the transaction may have consumed but has acknowledged nothing, it is rolled back. A client must expect that of any failover.
type replays struct {
	// active is set from a reconnection until the first command of a kind that Java never replays.
	active bool
	open   map[wire.TransactionID]*replay
}

type replay struct {
	// last is the number of the begin or of the latest send, and since counts the later commands that have arrived.
	last, since int32
	// consumes is cleared by a send from a session without consumers.
	consumes bool
}

// maxReplays bounds the work for each command. It is far more than one connection has open.
const maxReplays = 256

var errAcknowledgementsLost = model.Refuse(model.Refused, "a failover may have lost its acknowledgements")

// watchReplays sees each command of a connection before it is handled.
func (c *connection) watchReplays(command wire.Command) {
	r := &c.replays
	if !r.active && len(r.open) == 0 {
		return
	}
	number := command.Head().CommandID
	switch cmd := command.(type) {
	case *wire.MessageAck:
		if r.active = false; cmd.AckType == wire.AckStandard || cmd.AckType == wire.AckIndividual {
			delete(r.open, cmd.TransactionID)
		}
	case *wire.Message:
		if tx, s := r.open[cmd.TransactionID], c.sessions[cmd.ProducerID.SessionID]; tx != nil && s != nil {
			*tx = replay{last: number, consumes: len(s.consumers) > 0}
		}
	case *wire.TransactionInfo:
		c.watchTransaction(cmd)
	}
	// Java builds a new command to replay the removal of a closed producer, so that command has no number.
	_, removal := command.(*wire.RemoveInfo)
	for _, tx := range r.open {
		if number-tx.last > 0 && number != 0 || number == 0 && removal {
			tx.since++
		}
	}
}

func (c *connection) watchTransaction(cmd *wire.TransactionInfo) {
	r, id := &c.replays, cmd.TransactionID
	if cmd.Operation == wire.TxBegin {
		if r.active && !id.IsZero() && len(r.open) < maxReplays {
			r.open[id] = &replay{last: cmd.CommandID, consumes: true}
		}
		return
	}
	ends := cmd.Operation == wire.TxEnd || cmd.Operation == wire.TxCommitOnePhase
	if tx := r.open[id]; tx != nil && ends && tx.consumes && tx.since < cmd.CommandID-tx.last-1 {
		c.Session.Fail(*txIDOf(id), errAcknowledgementsLost)
	}
	delete(r.open, id)
	r.active = r.active && cmd.Operation != wire.TxCommitOnePhase
}
