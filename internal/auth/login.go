package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"hash/maphash"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/model"
)

// Login is the credentials that a client presents.
type Login struct {
	User, Password string
	// LiteralUser and LiteralPassword, if set, are User and Password as they were written, before STOMP's escapes
	// were decoded. Either form is accepted.
	LiteralUser, LiteralPassword string
	Address                      net.Addr
	// TLS is nil on a plain socket.
	TLS *tls.ConnectionState
}

// ErrBusy is the error of a login that was not checked before its context ended. It may succeed later.
var ErrBusy error = model.UncheckedLoginError{Text: "the login could not be checked in time, because many others have failed or are waiting: try again"}

const (
	// refusalDelay is the shortest time in which a wrong password is refused. It also hides whether the user
	// exists.
	refusalDelay = time.Second
	// After failureBurst failures, a limiter allows one login for each failureInterval.
	failureBurst    = 20
	failureInterval = 100 * time.Millisecond
	limiterCount    = 4096
)

// A limiter checks the logins of one user from one address, one at a time.
//
// Delaying only the refusals would not slow a guesser down. The right password is cached and accepted at once, so
// the guesser could hang up as soon as an answer is late. After the burst, every login therefore waits before its
// password is checked, even a right one.
type limiter struct {
	// busy is full while a login is being checked. It guards penaltyEnd.
	busy chan struct{}
	// penaltyEnd is when the delays earned by the failures so far run out.
	penaltyEnd time.Time
}

// Authenticate returns the user that a login identifies. Give ctx a deadline, because a failure takes
// a second or more. The error is safe to show to the client.
func (a *Accounts) Authenticate(ctx context.Context, login Login) (model.Principal, error) {
	if model.IsToken(login.Password) {
		return a.authenticateToken(ctx, login.Password)
	}
	if model.IsToken(login.User) {
		return model.Principal{}, errors.New("the user name is a token: give the token as the password")
	}
	for i, acct := range a.certificateHolders(login.TLS) {
		if acct != nil && (login.User == "" || login.User == acct.Name || login.LiteralUser == acct.Name) {
			if i == 0 {
				return model.Principal{Name: acct.Name, Credential: subjectCredential + string(acct.Subject)}, nil
			}
			return model.Principal{Name: acct.Name, Credential: certificateCredential + acct.Certificate}, nil
		}
	}
	if login.User == "" && login.Password == "" {
		if a.anonymous {
			return model.LocalUser(Anonymous), nil
		}
		return model.Principal{}, errors.New("this broker needs a user name and a password, or a user's certificate")
	}
	refuseAt := time.Now().Add(refusalDelay)
	acct := a.byName[login.User]
	if literal := a.byName[login.LiteralUser]; literal != nil {
		acct = literal
	}
	if acct == nil && a.Directory != nil {
		who, err := a.Directory.Authenticate(ctx, login)
		return a.acceptOutsider(ctx, who, err, refuseAt)
	}
	switch right, err := a.checkWithLimiter(ctx, acct, login); {
	case err != nil:
		return model.Principal{}, ErrBusy
	case right != nil:
		return model.Principal{Name: acct.Name, Credential: right.id}, nil
	}
	_ = sleepUntil(ctx, refuseAt) // the answer is the same if ctx ends first
	return model.Principal{}, model.WrongLoginError{User: login.User, Exists: acct != nil}
}

// acceptOutsider takes the answer of a directory or a provider. It refuses a local user's name, and holds every
// refusal back until refuseAt.
func (a *Accounts) acceptOutsider(ctx context.Context, who model.Principal, err error, refuseAt time.Time) (model.Principal, error) {
	if err == nil {
		if err = a.Admits(&who); err == nil {
			return who, nil
		}
	}
	if _, unchecked := errors.AsType[model.UncheckedLoginError](err); !unchecked {
		_ = sleepUntil(ctx, refuseAt) // the answer is the same if ctx ends first
	}
	return model.Principal{}, err
}

// certificateHolders looks up the subject and then each name of a client's certificate, if that was verified. The
// result has nil for those that no user has.
func (a *Accounts) certificateHolders(state *tls.ConnectionState) []*account {
	if state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	leaf := state.VerifiedChains[0][0]
	holders := []*account{a.bySubject[subjectOf(leaf)]}
	for _, uri := range leaf.URIs {
		holders = append(holders, a.byCertificate[uri.String()])
	}
	for _, name := range slices.Concat(leaf.DNSNames, leaf.EmailAddresses, []string{leaf.Subject.CommonName}) {
		holders = append(holders, a.byCertificate[name])
	}
	return holders
}

// checkWithLimiter returns the password that the login has, or nil.
func (a *Accounts) checkWithLimiter(ctx context.Context, acct *account, login Login) (right *password, err error) {
	l := a.limiterOf(acct, login.Address)
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := sleepUntil(ctx, l.penaltyEnd.Add(-failureBurst*failureInterval)); err != nil {
		return nil, err
	}
	right, err = a.checkPassword(ctx, acct, login.Password)
	if err == nil && right == nil && login.LiteralPassword != "" && login.LiteralPassword != login.Password {
		right, err = a.checkPassword(ctx, acct, login.LiteralPassword)
	}
	if err == nil && right == nil {
		now := time.Now()
		l.penaltyEnd = now.Add(max(l.penaltyEnd.Sub(now), 0) + failureInterval)
	}
	return right, err
}

// limiterOf picks a limiter from a fixed table, so failures take no memory. All unknown names from one address
// share a limiter. Otherwise a client could hold up every limiter by inventing names.
func (a *Accounts) limiterOf(acct *account, address net.Addr) *limiter {
	key := struct {
		user    string
		network netip.Prefix
	}{}
	if acct != nil {
		key.user = acct.Name
	}
	if tcp, ok := address.(*net.TCPAddr); ok {
		// One IPv6 host commonly has a whole /64.
		ip := tcp.AddrPort().Addr().Unmap()
		key.network, _ = ip.Prefix(min(ip.BitLen(), 64)) // cannot be out of range
	}
	return &a.limiters[maphash.Comparable(a.limiterSeed, key)%limiterCount]
}

// checkPassword returns the one of the user's passwords that was given, or nil. It runs bcrypt for a password only
// until the user has logged in with it once. After that it compares a cached digest.
func (a *Accounts) checkPassword(ctx context.Context, acct *account, given string) (*password, error) {
	// bcrypt takes "a" and "a\x00a" for the same password. Refuse the second, or it would be cached in place of
	// the real one.
	if acct == nil || len(given) > MaxPasswordBytes || strings.Contains(given, "\x00") {
		return nil, nil
	}
	mac := hmac.New(sha256.New, a.digestKey)
	mac.Write([]byte(given))
	digest := mac.Sum(nil)
	if right, decided := acct.recall(digest); decided {
		return right, nil
	}
	select {
	case a.hashers <- struct{}{}:
		defer func() { <-a.hashers }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if right, decided := acct.recall(digest); decided { // another login has hashed it meanwhile
		return right, nil
	}
	for _, p := range acct.passwords {
		if p.known.Load() == nil && bcrypt.CompareHashAndPassword([]byte(p.hash), []byte(given)) == nil {
			p.known.Store(&digest)
			return p, nil
		}
	}
	right, _ := acct.recall(digest) // or has done so during this one's hashing
	return right, nil
}

// recall looks for a password among those whose digests are known. decided is false if only bcrypt can tell.
func (acct *account) recall(digest []byte) (right *password, decided bool) {
	decided = true
	for _, p := range acct.passwords {
		if known := p.known.Load(); known == nil {
			decided = false
		} else if hmac.Equal(*known, digest) {
			return p, true
		}
	}
	return nil, decided
}

func sleepUntil(ctx context.Context, t time.Time) error {
	if wait := time.Until(t); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
