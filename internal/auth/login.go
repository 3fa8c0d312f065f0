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
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// Login is what a client says of itself.
type Login struct {
	User, Password string
	// LiteralUser and LiteralPassword, if set, are the same before STOMP's escapes were decoded. Either reading may be right.
	LiteralUser, LiteralPassword string
	Address                      net.Addr
	// TLS is nil on a plain socket.
	TLS *tls.ConnectionState
}

// ErrBusy is the error of a login that was not checked before its context ended. It may succeed later.
var ErrBusy = errors.New("the login could not be checked in time, because many others have failed or are waiting: try again")

const (
	// refusalDelay is the least that a wrong password takes. It also hides whether the user exists.
	refusalDelay = time.Second
	// After failureBurst failures, a gate lets one login through per failureInterval.
	failureBurst    = 20
	failureInterval = 100 * time.Millisecond
	gateCount       = 4096
)

// A gate takes the logins of one user from one address, one at a time.
//
// Delaying refusals is not enough: the right password is remembered and answered
// at once, so a guesser could take silence for a no and hang up. Past the burst
// every login waits before its password is looked at, the right one too.
type gate struct {
	// turn is full while a login is being checked. Its holder owns paidAt.
	turn chan struct{}
	// paidAt is when the failures so far will have been waited for.
	paidAt time.Time
}

// Authenticate returns the user that a login stands for. Give ctx a deadline:
// a failure takes a second or more. The error is fit to show to the client.
func (a *Accounts) Authenticate(ctx context.Context, login Login) (string, error) {
	for _, name := range certificateNames(login.TLS) {
		if acct := a.byCertificate[name]; acct != nil && (login.User == "" || login.User == acct.Name || login.LiteralUser == acct.Name) {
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
	switch right, err := a.checkAtGate(ctx, acct, login); {
	case err != nil:
		return "", ErrBusy
	case right:
		return acct.Name, nil
	}
	_ = sleepUntil(ctx, refuseAt) // the answer is the same if ctx ends first
	return "", fmt.Errorf("the user name %.64q or its password is wrong", login.User)
}

// certificateNames lists the names in a client's certificate, if that was verified.
func certificateNames(state *tls.ConnectionState) (names []string) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	leaf := state.VerifiedChains[0][0]
	for _, uri := range leaf.URIs {
		names = append(names, uri.String())
	}
	return append(append(append(names, leaf.DNSNames...), leaf.EmailAddresses...), leaf.Subject.CommonName)
}

func (a *Accounts) checkAtGate(ctx context.Context, acct *account, login Login) (right bool, err error) {
	g := a.gateOf(acct, login.Address)
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if err := sleepUntil(ctx, g.paidAt.Add(-failureBurst*failureInterval)); err != nil {
		return false, err
	}
	right, err = a.checkPassword(ctx, acct, login.Password)
	if err == nil && !right && login.LiteralPassword != "" && login.LiteralPassword != login.Password {
		right, err = a.checkPassword(ctx, acct, login.LiteralPassword)
	}
	if err == nil && !right {
		now := time.Now()
		g.paidAt = now.Add(max(g.paidAt.Sub(now), 0) + failureInterval)
	}
	return right, err
}

// gateOf picks from a fixed table, so failures take no memory. All unknown names from
// one address share a gate, or inventing names would be a way to hold up every gate.
func (a *Accounts) gateOf(acct *account, address net.Addr) *gate {
	key := struct {
		account *account
		network netip.Prefix
	}{account: acct}
	if tcp, ok := address.(*net.TCPAddr); ok {
		// One IPv6 host commonly has a whole /64.
		ip := tcp.AddrPort().Addr().Unmap()
		key.network, _ = ip.Prefix(min(ip.BitLen(), 64)) // cannot be out of range
	}
	return &a.gates[maphash.Comparable(a.gateSeed, key)%gateCount]
}

// checkPassword computes a hash only until the user's password has been seen once.
func (a *Accounts) checkPassword(ctx context.Context, acct *account, password string) (bool, error) {
	if acct == nil || acct.PasswordHash == "" || len(password) > maxPasswordBytes {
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
	// To bcrypt, "a" and "a\x00a" are one password. Only the first may be remembered.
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
