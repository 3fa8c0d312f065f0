// Package auth decides who may connect and what each may do: users with their
// passwords and certificates, groups with their rights, and TLS for any listener.
package auth

import (
	"crypto/rand"
	"hash/maphash"
	"runtime"
	"sync/atomic"

	"github.com/keelmq/keelmq/internal/model"
)

// Anonymous is the user that a client without credentials becomes, where that is allowed.
const Anonymous = "anonymous"

// User is someone who may log in, by password, by certificate or by either.
type User struct {
	Name string
	// PasswordHash has passed CheckHash, or is empty.
	PasswordHash string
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
}

// Accounts is a fixed set of users. It implements model.Access, and any goroutine may use it.
type Accounts struct {
	byName, byCertificate map[string]*account
	bySubject             map[Subject]*account
	anonymous             bool

	// digestKey makes the remembered passwords useless outside this process.
	digestKey []byte
	// hashers is a semaphore that limits how many password hashes are computed at once.
	hashers     chan struct{}
	limiters    [limiterCount]limiter
	limiterSeed maphash.Seed
}

type account struct {
	User
	groups []*rights
	// known is the digest of the password, set by the first successful login.
	known atomic.Pointer[[]byte]
}

// New returns the accounts of users, whose names, certificates and subjects must be distinct.
// If one is called Anonymous, clients without credentials are let in as that user.
func New(users []User, groups []Group) *Accounts {
	a := &Accounts{
		byName: map[string]*account{}, byCertificate: map[string]*account{}, bySubject: map[Subject]*account{},
		digestKey: []byte(rand.Text()), limiterSeed: maphash.MakeSeed(),
		// Leave half of the processors to the clients that have already logged in.
		hashers: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)),
	}
	for i := range a.limiters {
		a.limiters[i].busy = make(chan struct{}, 1)
	}
	rightsOf := map[string]*rights{}
	for _, g := range groups {
		rightsOf[g.Name] = newRights(g)
	}
	for _, u := range users {
		acct := &account{User: u}
		for _, name := range u.Groups {
			if r := rightsOf[name]; r != nil {
				acct.groups = append(acct.groups, r)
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

// Allows reports whether one of the user's rights covers all that d's name matches.
// It takes no lock and allocates nothing.
func (a *Accounts) Allows(user string, action model.Action, d model.Destination) bool {
	return a.AllowsClient(user, "", action, d)
}

// AllowsClient is Allows for a client with an id. It implements model.ClientAccess.
func (a *Accounts) AllowsClient(user, clientID string, action model.Action, d model.Destination) bool {
	acct := a.byName[user]
	if acct == nil || d.IsTemporary() {
		return false
	}
	if !acct.ClientIDs.has(clientID) {
		clientID = ""
	}
	for _, r := range acct.groups {
		if r.cover(action, d, user, clientID) {
			return true
		}
	}
	return false
}
