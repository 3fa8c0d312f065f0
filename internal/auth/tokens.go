package auth

import (
	"context"
	"errors"

	"github.com/keelmq/keelmq/internal/model"
)

// Tokens is an OpenID Connect provider.
type Tokens interface {
	// Authenticate returns the user of an access token, with those of its groups for which isGroup is true.
	Authenticate(ctx context.Context, token string, isGroup func(string) bool) (model.Principal, error)
	// Admits reports whether a login from an earlier version of the settings still counts.
	Admits(who *model.Principal) bool
}

// authenticateToken needs no limiter and no delay, since a signature cannot be guessed and is cheap to check.
func (a *Accounts) authenticateToken(ctx context.Context, token string) (model.Principal, error) {
	if a.Tokens == nil {
		return model.Principal{}, errors.New("the password is a token, and the broker takes none, since its settings have no oidc section")
	}
	who, err := a.Tokens.Authenticate(ctx, token, a.HasGroup)
	if err != nil {
		return model.Principal{}, err
	}
	if err := a.Admits(&who); err != nil {
		return model.Principal{}, model.TokenRefusal{User: who.Name, Err: err}
	}
	return who, nil
}
