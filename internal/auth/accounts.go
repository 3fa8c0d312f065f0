// Package auth decides who may connect and what each may do: users with their
// passwords and certificates, groups with their rights, and TLS for any listener.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/keelmq/keelmq/internal/model"
)

// Anonymous is the user that a client without credentials becomes, where that is allowed.
const Anonymous = "anonymous"

// User is someone who may log in, by password, by certificate or by either.
type User struct {
	Name string
	// PasswordHash and PreviousPasswordHash have passed CheckHash, or are empty. Either password logs the user in.
	PasswordHash, PreviousPasswordHash string
	// Certificate is a name in the user's client certificate, or empty.
	Certificate string
	// Subject is the whole subject of the user's client certificate, or empty.
	Subject Subject
	Groups  []string
	// ClientIDs limits the ids for which a right with ClientIDSegment holds.
	ClientIDs ClientIDs
}

// Group gives its users rights over the queues and topics that match its patterns.
type Group struct {
	Name               string
	Read, Write, Admin []model.Destination
	Browse, Monitor    []model.Destination
	Powers             []model.Power
}

// Accounts is a fixed set of users. It implements model.Access, and any goroutine may use it.
type Accounts struct {
	// Tokens, if set, checks the passwords that are access tokens. Set it before any other goroutine uses the accounts.
	Tokens Tokens
	// Directory, if set, checks the names that no local user has. Set it as early as Tokens.
	Directory Directory
	// TokenPrefix, if set, starts the name of every token's user, and so that of no directory's. Set it as early as Tokens.
	TokenPrefix string

	byName, byCertificate map[string]*account
	bySubject             map[Subject]*account
	groups                map[string]*rights
	groupNames            []string
	anonymous             bool
	*loginState
}

// loginState is what one version of the accounts passes on to the next.
type loginState struct {
	// digestKey makes the remembered passwords useless outside this process.
	digestKey []byte
	// hashers is a semaphore that limits how many password hashes are computed at once.
	hashers     chan struct{}
	limiters    [limiterCount]limiter
	limiterSeed maphash.Seed
}

type account struct {
	User
	groups    []*rights
	passwords []*password
}

// password is one of a user's passwords.
type password struct {
	hash string
	// id is the Credential of a login with this password. It reveals nothing, since the hash is salted.
	id string
	// known is the digest of the password, set by the first successful login.
	known atomic.Pointer[[]byte]
}

func newPassword(hash string) *password {
	sum := sha256.Sum256([]byte(hash))
	return &password{hash: hash, id: hex.EncodeToString(sum[:8])}
}

// The Credential of a login by certificate starts with one of these, and ends with the setting that matched.
const (
	certificateCredential = "certificate "
	subjectCredential     = "subject "
)

// holds reports whether the user still has the password or the certificate that a login used.
func (acct *account) holds(credential string) bool {
	if name, ok := strings.CutPrefix(credential, certificateCredential); ok {
		return name == acct.Certificate
	}
	if subject, ok := strings.CutPrefix(credential, subjectCredential); ok {
		return Subject(subject) == acct.Subject
	}
	return credential == "" || slices.ContainsFunc(acct.passwords, func(p *password) bool { return p.id == credential })
}

func newLoginState() *loginState {
	s := &loginState{
		digestKey: []byte(rand.Text()), limiterSeed: maphash.MakeSeed(),
		// Leave half of the processors to the clients that have already logged in.
		hashers: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)),
	}
	for i := range s.limiters {
		s.limiters[i].busy = make(chan struct{}, 1)
	}
	return s
}

// New returns the accounts of users, whose names, certificates and subjects must be distinct.
// If one is called Anonymous, clients without credentials are let in as that user.
func New(users []User, groups []Group) *Accounts {
	a := &Accounts{
		byName: map[string]*account{}, byCertificate: map[string]*account{}, bySubject: map[Subject]*account{},
		groups: map[string]*rights{}, loginState: newLoginState(),
	}
	for _, g := range groups {
		a.groups[g.Name], a.groupNames = newRights(g), append(a.groupNames, g.Name)
	}
	for _, u := range users {
		acct := &account{User: u}
		for _, name := range u.Groups {
			if r := a.groups[name]; r != nil {
				acct.groups = append(acct.groups, r)
			}
		}
		for _, hash := range [...]string{u.PasswordHash, u.PreviousPasswordHash} {
			if hash != "" {
				acct.passwords = append(acct.passwords, newPassword(hash))
			}
		}
		a.byName[u.Name] = acct
		if u.Certificate != "" {
			a.byCertificate[u.Certificate] = acct
		}
		if u.Subject != "" {
			a.bySubject[u.Subject] = acct
		}
	}
	a.anonymous = a.byName[Anonymous] != nil
	return a
}

// Inherit takes over what earlier accounts have learnt, so that a change of settings neither hashes every password
// again nor forgives a guesser. Call it before any other goroutine uses a. old may be nil.
func (a *Accounts) Inherit(old *Accounts) {
	if old == nil {
		return
	}
	a.loginState = old.loginState
	for name, acct := range a.byName {
		before := old.byName[name]
		if before == nil {
			continue
		}
		for i, p := range acct.passwords {
			if at := slices.IndexFunc(before.passwords, func(q *password) bool { return q.hash == p.hash }); at >= 0 {
				acct.passwords[i] = before.passwords[at]
			}
		}
	}
}

// HasGroup reports whether the settings have a group of this name.
func (a *Accounts) HasGroup(name string) bool { return a.groups[name] != nil }

// isLocalName reports whether a name is one that no directory or token may use.
func (a *Accounts) isLocalName(name string) bool {
	return a.byName[name] != nil || name == Anonymous || name == ""
}

// Admits implements model.Access.
func (a *Accounts) Admits(who *model.Principal) error {
	switch acct := a.byName[who.Name]; {
	case who.Name == "":
		return model.Refuse(model.Denied, "the broker now has users: log in as one")
	case who.Source != model.LocalSource && a.isLocalName(who.Name):
		return model.Refuse(model.Denied, "the name %.64q belongs to a user in the broker's own settings, and not to one from %s", who.Name, who.Source)
	case who.Source == model.OIDCSource && a.Tokens == nil:
		return model.Refuse(model.Denied, "user %.64q logged in with a token, and the broker no longer takes tokens", who.Name)
	case who.Source == model.LDAPSource && a.Directory == nil:
		return model.Refuse(model.Denied, "user %.64q is from an LDAP directory, and the broker no longer has one", who.Name)
	case who.Source == model.LDAPSource && a.TokenPrefix != "" && strings.HasPrefix(who.Name, a.TokenPrefix):
		return model.Refuse(model.Denied, "the name %.64q starts with oidc.user-prefix, so it belongs to a token's user and not to the directory's", who.Name)
	case who.Source == model.LDAPSource && !a.anyGroup(who, func(*rights) bool { return true }):
		// A directory has the whole company, and any login may hold connections and temporary queues.
		return model.Refuse(model.Denied, "the LDAP directory has user %.64q in none of the broker's groups", who.Name)
	case who.Source == model.OIDCSource && !a.Tokens.Admits(who):
		return model.Refuse(model.Denied, "user %.64q logged in with a token, and the oidc settings have changed since: log in again", who.Name)
	case who.Source != model.LocalSource:
	case acct == nil:
		return model.Refuse(model.Denied, "user %.64q has been removed", who.Name)
	case !acct.holds(who.Credential):
		return model.Refuse(model.Denied, "user %.64q logged in with a password or a certificate that has been removed", who.Name)
	}
	return nil
}

// Allows reports whether one of the user's rights covers all that d's name matches.
// It takes no lock and allocates nothing.
func (a *Accounts) Allows(who *model.Principal, clientID string, action model.Action, d model.Destination) bool {
	if d.IsTemporary() {
		return false
	}
	by := holder{user: who.Name, clientID: clientID, outside: who.Source != model.LocalSource}
	if clientID != "" && !by.outside {
		if acct := a.byName[who.Name]; acct != nil && !acct.ClientIDs.has(clientID) {
			by.clientID = ""
		}
	}
	return a.anyGroup(who, func(r *rights) bool { return r.cover(action, d, by) })
}

// AllowsSome reports whether the user has a right to any queue, or to any topic.
func (a *Accounts) AllowsSome(who *model.Principal, action model.Action, kind model.DestinationKind) bool {
	return a.anyGroup(who, func(r *rights) bool { return r.coverSome(action, kind) })
}

// HasPower implements model.Access.
func (a *Accounts) HasPower(who *model.Principal, p model.Power) bool {
	return a.anyGroup(who, func(r *rights) bool { return slices.Contains(r.powers, p) })
}

// fewGroups is how many of a login's groups are quicker to look up one by one than to search.
const fewGroups = 16

// anyGroup reports whether one of the groups of a login grants something.
func (a *Accounts) anyGroup(who *model.Principal, grants func(*rights) bool) bool {
	if who.Source == model.LocalSource {
		acct := a.byName[who.Name]
		return acct != nil && slices.ContainsFunc(acct.groups, grants)
	}
	if a.isLocalName(who.Name) {
		return false
	}
	// A directory may have a user in thousands of groups that mean nothing here. They are kept, since the settings may gain one.
	if len(who.Groups) > max(len(a.groupNames), fewGroups) {
		return slices.ContainsFunc(a.groupNames, func(name string) bool {
			_, member := slices.BinarySearch(who.Groups, name)
			return member && grants(a.groups[name])
		})
	}
	return slices.ContainsFunc(who.Groups, func(name string) bool {
		r := a.groups[name]
		return r != nil && grants(r)
	})
}
