package transport

import (
	"context"
	"errors"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/pace"
	"github.com/keelmq/keelmq/internal/session"
)

var _ session.RecheckingOutput = (*Conn[struct{}])(nil)

// Recheck implements session.RecheckingOutput. The check ends with the connection, and takes no longer than a login may.
func (c *Conn[O]) Recheck(who model.Principal, done func(model.Principal, error)) {
	c.Shared.pacing().rechecks.Go(func(pass pace.Pass) {
		defer pass.Leave()
		if c.ctx.Err() != nil {
			return
		}
		c.Shared.Node.Guard(func() {
			renewed, err := c.Shared.recheck(c.ctx, who)
			_ = c.Locked(func() { done(renewed, err) }) // otherwise the connection has ended with its term
		})
	})
}

// recheck returns the same kinds of refusal as logIn.
func (s *Shared) recheck(ctx context.Context, who model.Principal) (model.Principal, error) {
	if s.Recheck == nil {
		return who, LoginError{errors.New("the login has ended: connect again")}
	}
	ctx, cancel := context.WithTimeout(ctx, s.LoginTime())
	defer cancel()
	renewed, err := s.Recheck(ctx, who)
	if _, unchecked := errors.AsType[model.UncheckedLoginError](err); unchecked || err != nil && ctx.Err() != nil {
		return who, model.Refuse(model.LimitReached, "%v", err)
	} else if err != nil {
		return who, LoginError{err}
	}
	return renewed, nil
}
