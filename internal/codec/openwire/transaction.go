package openwire

import (
	"fmt"
	"strconv"
)

// TransactionInfo begins, ends or asks about a transaction.
type TransactionInfo struct {
	Header
	ConnectionID  ConnectionID
	TransactionID TransactionID
	Operation     TransactionOp
}

func (*TransactionInfo) Type() Type { return TypeTransactionInfo }

func (m *TransactionInfo) fields(c *codec) {
	c.header(&m.Header)
	c.connectionID(&m.ConnectionID, cached)
	c.transactionID(&m.TransactionID, cached)
	oneByte(c, &m.Operation)
}

// TransactionOp says what a TransactionInfo asks for.
type TransactionOp uint8

// The transaction operations.
const (
	TxBegin TransactionOp = iota
	TxPrepare
	TxCommitOnePhase
	TxCommitTwoPhase
	TxRollback
	TxRecover
	TxForget
	TxEnd
)

// XA's result codes. The first two answer TxPrepare in an IntegerResponse, and the
// rest are for XAError.
const (
	XAOK                = 0
	XAReadOnly          = 3
	XAHeuristicRollback = 6   // XA_HEURRB
	XAHeuristicCommit   = 7   // XA_HEURCOM
	XARolledBack        = 100 // XA_RBROLLBACK
	XAErrResource       = -3  // XAER_RMERR
	XAErrUnknownID      = -4  // XAER_NOTA
	XAErrProtocol       = -6  // XAER_PROTO
)

// TransactionID names a local or an XA transaction. The zero value is null.
type TransactionID struct {
	// A local transaction has these.
	ConnectionID ConnectionID
	Value        int64

	// An XA transaction has these. The strings hold bytes, not text.
	XA                  bool
	FormatID            int32
	GlobalTransactionID string
	BranchQualifier     string
}

// IsZero reports whether id is null.
func (id TransactionID) IsZero() bool { return !id.XA && id.Value == 0 && id.ConnectionID == "" }

func (id TransactionID) String() string {
	if id.XA {
		return fmt.Sprintf("XID:[%d,globalId=%x,branchId=%x]", id.FormatID, id.GlobalTransactionID, id.BranchQualifier)
	}
	return "TX:" + string(id.ConnectionID) + ":" + strconv.FormatInt(id.Value, 10)
}

func (id TransactionID) Type() Type {
	if id.XA {
		return TypeXATransactionID
	}
	return TypeLocalTransactionID
}

func (TransactionID) object() {}

func (id TransactionID) flat() flatID {
	switch {
	case id.XA:
		return flatID{typ: TypeXATransactionID, name: id.GlobalTransactionID, branch: id.BranchQualifier, value: int64(id.FormatID)}
	case id.IsZero():
		return flatID{}
	default:
		return flatID{typ: TypeLocalTransactionID, name: string(id.ConnectionID), value: id.Value}
	}
}

func (f *flatID) transactionID() TransactionID {
	if f.typ == TypeXATransactionID {
		return TransactionID{XA: true, FormatID: int32(f.value), GlobalTransactionID: f.name, BranchQualifier: f.branch}
	}
	return TransactionID{ConnectionID: ConnectionID(f.name), Value: f.value}
}

func (c *codec) transactionID(id *TransactionID, how placement) {
	if f := id.flat(); c.id(&f, how, anyTransaction) {
		*id = f.transactionID()
	}
}
