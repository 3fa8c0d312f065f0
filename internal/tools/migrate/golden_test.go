package migrate

import (
	"testing"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A run finishes the batch that a run of an earlier release left prepared, and knows it only by this XID.
func TestBranchKeepsItsXID(t *testing.T) {
	source := &peer{
		info:   &openwire.BrokerInfo{BrokerID: "ID:old-40000-1700000000000-0:1", BrokerName: "old"},
		broker: &brokerurl.Config{Endpoints: []brokerurl.Endpoint{{Address: "Two:61616"}, {Address: "one:61616"}}},
	}
	target := &peer{info: &openwire.BrokerInfo{BrokerID: "ID:keelmq-0123456789abcdef"}, keelMQ: true}
	const marks = "c3221bb12904.ebd4af57d679.352a5b4e30d0.352a5b4e30d0"
	for qualifier, r := range map[string]role{"take." + marks: taking, "give." + marks: giving} {
		b := branch{batch: "keelmq-migrate-1", role: r, source: source.mark(), target: target.mark()}
		xid := openwire.TransactionID{XA: true, FormatID: 0x4b4d5131, GlobalTransactionID: "keelmq-migrate-1", BranchQualifier: qualifier}
		if got := b.xid(); got != xid {
			t.Errorf("the XID is %+v, want %+v", got, xid)
		}
		if got, ok := parseBranch(xid); !ok || got != b {
			t.Errorf("%+v is read as %+v, want %+v", xid, got, b)
		}
	}
}
