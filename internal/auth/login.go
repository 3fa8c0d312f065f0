package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/maphash"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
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
var ErrBusy = errors.New("the login could not be checked in time, because many others have failed or are waiting: try again")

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

// Authenticate returns the name of the user that a login identifies. Give ctx a deadline, because a failure takes
// a second or more. The error is safe to show to the client.
func (a *Accounts) Authenticate(ctx context.Context, login Login) (string, error) {
	for _, acct := range a.certificateHolders(login.TLS) {
		if acct != nil && (login.User == "" || login.User == acct.Name || login.LiteralUser == acct.Name) {
			return acct.Name, nil
		}
	}
	if login.User == "" && login.Password == "" {
		if a.anonymous {
			return Anonymous, nil
		}
		return "", errors.New("this broker needs a user name and a password, or a user's certificate")
	}
	refuseAt := time.Now().Add(refusalDelay)
	acct := a.byName[login.User]
	if literal := a.byName[login.LiteralUser]; literal != nil {
		acct = literal
	}
	switch right, err := a.checkWithLimiter(ctx, acct, login); {
	case err != nil:
		return "", ErrBusy
	case right:
		return acct.Name, nil
	}
	_ = sleepUntil(ctx, refuseAt) // the answer is the same if ctx ends first
	return "", fmt.Errorf("the user name %.64q or its password is wrong", login.User)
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

func (a *Accounts) checkWithLimiter(ctx context.Context, acct *account, login Login) (right bool, err error) {
	l := a.limiterOf(acct, login.Address)
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if err := sleepUntil(ctx, l.penaltyEnd.Add(-failureBurst*failureInterval)); err != nil {
		return false, err
	}
	right, err = a.checkPassword(ctx, acct, login.Password)
	if err == nil && !right && login.LiteralPassword != "" && login.LiteralPassword != login.Password {
		right, err = a.checkPassword(ctx, acct, login.LiteralPassword)
	}
	if err == nil && !right {
		now := time.Now()
		l.penaltyEnd = now.Add(max(l.penaltyEnd.Sub(now), 0) + failureInterval)
	}
	return right, err
}

// limiterOf picks a limiter from a fixed table, so failures take no memory. All unknown names from one address
// share a limiter. Otherwise a client could hold up every limiter by inventing names.
func (a *Accounts) limiterOf(acct *account, address net.Addr) *limiter {
	key := struct {
		account *account
		network netip.Prefix
	}{account: acct}
	if tcp, ok := address.(*net.TCPAddr); ok {
		// One IPv6 host commonly has a whole /64.
		ip := tcp.AddrPort().Addr().Unmap()
		key.network, _ = ip.Prefix(min(ip.BitLen(), 64)) // cannot be out of range
	}
	return &a.limiters[maphash.Comparable(a.limiterSeed, key)%limiterCount]
}

// checkPassword runs bcrypt only until the user has logged in once. After that it compares a cached digest.
func (a *Accounts) checkPassword(ctx context.Context, acct *account, password string) (bool, error) {
	if acct == nil || acct.PasswordHash == "" || len(password) > MaxPasswordBytes {
		return false, nil
	}
	mac := hmac.New(sha256.New, a.digestKey)
	mac.Write([]byte(password))
	digest := mac.Sum(nil)
	if acct.known.Load() == nil {
		select {
		case a.hashers <- struct{}{}:
			defer func() { <-a.hashers }()
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	if known := acct.known.Load(); known != nil {
		return hmac.Equal(*known, digest), nil
	}
	// bcrypt takes "a" and "a\x00a" for the same password. Refuse the second, or it would be cached in place of
	// the real one.
	right := !strings.Contains(password, "\x00") && bcrypt.CompareHashAndPassword([]byte(acct.PasswordHash), []byte(password)) == nil
	if right {
		acct.known.Store(&digest)
	}
	return right, nil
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
