package model

import "strings"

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
