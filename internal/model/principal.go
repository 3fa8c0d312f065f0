package model

import "time"

// Principal is the outcome of a login. Rights belong to the login and not to the name: two tokens of one user may
// name different groups. A Principal does not change once it is made. On a broker without users it is the zero value.
type Principal struct {
	Name   string
	Source Source
	// Groups is the groups that a directory or a token gave the user, sorted. Those of a local user are in the settings.
	Groups []string
	// Expires is when the login ends, and RecheckAt is when its source must be asked again. Zero means never.
	Expires, RecheckAt time.Time
	// Credential tells the source what the user logged in with, such as which of two passwords. It is no secret.
	Credential string
}

// LocalUser returns a user of the settings by name alone, whatever that user logs in with.
func LocalUser(name string) Principal { return Principal{Name: name} }

// Source is who vouches for a user.
type Source uint8

// The sources: the broker's own settings, an LDAP directory and an OpenID Connect provider.
const (
	LocalSource Source = iota
	LDAPSource
	OIDCSource
)

func (s Source) String() string { return [...]string{"local", "ldap", "oidc"}[s] }

// UncheckedLoginError is the error of a login that could not be checked, as when a directory is down. It is not a
// denial, since a client that is denied does not try again.
type UncheckedLoginError struct{ Text string }

func (e UncheckedLoginError) Error() string { return e.Text }

// Principal returns the connection's login.
func (info *ConnInfo) Principal() Principal {
	if info.Login == nil {
		return LocalUser(info.User)
	}
	return *info.Login
}

// SetPrincipal sets User and Login.
func (info *ConnInfo) SetPrincipal(who Principal) {
	if info.User, info.Login = who.Name, nil; who.Name != "" {
		info.Login = new(who)
	}
}
