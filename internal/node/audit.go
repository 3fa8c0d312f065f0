package node

import (
	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node/peer"
)

// audit records a request to change the members or the leader. A refusal that its caller will retry is left out.
func (t *Term) audit(request peer.Request, outcome model.AuditOutcome, err error) {
	if code := peer.CodeOf(err); err == nil || code == peer.Refused || code == peer.Mismatch {
		e := model.Actor{Address: request.Caller, Via: "cluster"}.Event(model.AuditCluster, request.Node.Name, string(request.Op))
		e.Outcome = outcome
		t.Call(func(b *broker.Broker) { b.Audit.Record(e.Ended(err)) })
	}
}
