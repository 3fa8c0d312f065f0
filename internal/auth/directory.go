package auth

import (
	"context"

	"github.com/keelmq/keelmq/internal/model"
)

// Directory checks the names that no local user has. It must slow guessers down itself.
type Directory interface {
	Authenticate(context.Context, Login) (model.Principal, error)
	// Recheck returns a login with its present groups and its next RecheckAt, or why it has ended.
	Recheck(context.Context, model.Principal) (model.Principal, error)
}

// Recheck returns what a login has become by its RecheckAt, or why it has ended. It may wait for a directory.
func (a *Accounts) Recheck(ctx context.Context, who model.Principal) (_ model.Principal, err error) {
	if who.Source == model.LDAPSource && a.Directory != nil {
		if who, err = a.Directory.Recheck(ctx, who); err != nil {
			return model.Principal{}, err
		}
	}
	if err := a.Admits(&who); err != nil {
		return model.Principal{}, err
	}
	return who, nil
}
