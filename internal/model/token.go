package model

import (
	"errors"
	"fmt"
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

// WrongLoginError is the one refusal for a wrong password and for a user who does not exist, wherever that user is kept.
type WrongLoginError struct {
	User string
	// Exists is only for the audit trail. The client must not learn it.
	Exists bool
}

func (e WrongLoginError) Error() string {
	return fmt.Sprintf("the user name %.64q or its password is wrong", e.User)
}

// RefusedLogin returns the audit trail's event for a login with the name given. It leaves out a name that is not known
// to be a user's, since that may be a password in the wrong field.
func (a Actor) RefusedLogin(given string, refusal error) AuditEvent {
	a.User, a.Source = HideToken(given), ""
	_, unchecked := errors.AsType[UncheckedLoginError](refusal)
	if token, ok := errors.AsType[TokenRefusal](refusal); ok {
		a.User = token.User
	} else if wrong, ok := errors.AsType[WrongLoginError](refusal); ok && !wrong.Exists {
		a.User, refusal = "", errors.New("the name is not a known user's")
	} else if unchecked || CodeOf(refusal) == LimitReached {
		a.User = ""
	}
	return a.Event(AuditLogin, "", "").Ended(refusal)
}
