package model

import (
	"errors"
	"strings"
)

// MaxTokenBytes is the longest access token that is accepted. One that lists 200 groups by GUID has about 12 KiB.
const MaxTokenBytes = 16 << 10

// IsToken reports whether a password has the form of a signed JSON Web Token. No local user's password counts as
// one, since bcrypt takes at most 72 bytes.
func IsToken(password string) bool {
	password = strings.TrimSpace(password)
	return len(password) > 72 && strings.HasPrefix(password, "ey") && strings.Count(password, ".") == 2
}

// HideToken is for a claimed user name that goes into a log, since people put a token in the wrong field.
func HideToken(name string) string {
	if IsToken(name) {
		return "(a token)"
	}
	return name
}

// TokenRefusal refuses a token whose signature is good, so its user is known.
type TokenRefusal struct {
	User string
	Err  error
}

func (e TokenRefusal) Error() string { return e.Err.Error() }

// RefusedUser returns the name under which a refused login is recorded. given is the name that came with the login.
func RefusedUser(given string, refusal error) string {
	if token, ok := errors.AsType[TokenRefusal](refusal); ok {
		return token.User
	}
	return HideToken(given)
}
