package server

import (
	"context"
	"encoding/json"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/node/report"
)

// auditSubject is how a node tells the leader of events for the audit trail. The body is a list of them in JSON.
const auditSubject = "audit"

func (s *Server) startReporter() *report.Reporter {
	name := ""
	if s.node.Clustered() {
		name = string(s.settings.Node)
	}
	return report.Start(name, s.logger, s.tellAudit)
}

// auditPeer records a caller on the cluster's port that has the wrong secret or certificate.
func (s *Server) auditPeer(address string, err error) {
	if s.opened.Load() {
		s.shared.Audit.Report(model.Actor{Address: address, Via: "cluster"}.Event(model.AuditLogin, "", "").Ended(err))
	}
}

// tellAudit implements report.Store.
func (s *Server) tellAudit(ctx context.Context, events []model.AuditEvent) error {
	body, err := json.Marshal(events)
	if err == nil {
		s.node.Guard(func() { err = s.node.TellLeader(ctx, auditSubject, body) })
	}
	if peer.CodeOf(err) == peer.Refused { // the leader runs a release without a trail, and this node has logged the events
		return nil
	}
	return err
}

// hearAudit runs on the leader, and returns once the events have committed.
func (s *Server) hearAudit(ctx context.Context, body []byte) error {
	var events []model.AuditEvent
	if err := json.Unmarshal(body, &events); err != nil {
		return peer.Errorf(peer.Refused, "the events for the audit trail cannot be read: %v", err)
	}
	if !s.opened.Load() {
		return node.ErrNotLeader
	}
	term, err := s.node.Lead(ctx)
	if err != nil {
		return err
	}
	committed := make(chan struct{})
	if !term.Call(func(b *broker.Broker) {
		for _, e := range events {
			b.Audit.Keep(e)
		}
		b.Log.WhenCommitted(func() { close(committed) })
	}) {
		return node.ErrNotLeader
	}
	select {
	case <-committed:
		return nil
	case <-term.Context().Done():
		return node.ErrNotLeader
	case <-ctx.Done():
		return ctx.Err()
	}
}
