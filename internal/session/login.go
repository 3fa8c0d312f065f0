package session

import "github.com/keelmq/keelmq/internal/model"

// RecheckingOutput is an Output whose login can be checked again with its source, when model.Principal.RecheckAt has come or the settings have changed.
type RecheckingOutput interface {
	// Recheck must not wait. Unless the connection ends first, it calls done in a later locked call, with the new login or with why the session must end.
	Recheck(who model.Principal, done func(model.Principal, error))
}

// Recheck implements broker.Rechecker.
func (p peer) Recheck(who model.Principal, done func(model.Principal, error)) bool {
	out, can := p.Output.(RecheckingOutput)
	if can {
		out.Recheck(who, done)
	}
	return can
}

// Renew replaces the session's login with a later one of the same user. The receivers that lose their right are closed.
func (s *Session) Renew(who model.Principal) { s.conn.Renew(who) }

// OnRevoked sets the function that tells the client when its user may no longer write to the sender's destination.
// The function must not wait. With or without it, the sender stays open and its sends are refused.
func (p *Sender) OnRevoked(tell func(denial error)) { p.producer.OnRevoked = tell }
