package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/bcrypt"
)

var longest = strings.Repeat("x", MaxPasswordBytes)

func someAccounts(t *testing.T, more ...User) *Accounts {
	for name, password := range map[string]string{"ann": "secret", "bob": longest} {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		if err != nil {
			t.Fatal(err)
		}
		more = append(more, User{Name: name, PasswordHash: string(hash)})
	}
	return New(append(more, User{Name: "cat", Certificate: "cat.example"}), nil)
}

func from(ip string) net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(ip), 1))
}

func timed(ctx context.Context, a *Accounts, login Login) (string, time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	start := time.Now()
	user, err := a.Authenticate(ctx, login)
	return user.Name, time.Since(start), err
}

func TestOnlyTheRightPasswordIsLetInAndEveryRefusalTakesASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := someAccounts(t)
		for range 2 { // before the passwords are remembered, and after
			for _, wrong := range [][2]string{
				{"ann", "Secret"}, {"ann", ""}, {"ann", "secret\x00secret"}, {"bob", longest + "x"}, {"bob", "secret"},
				{"nobody", "secret"}, {"", "secret"}, {"cat", ""}, {Anonymous, ""},
			} {
				_, took, err := timed(t.Context(), a, Login{User: wrong[0], Password: wrong[1]})
				if want := fmt.Sprintf("the user name %q or its password is wrong", wrong[0]); fmt.Sprint(err) != want || took != time.Second {
					t.Errorf("%q: %v after %v", wrong, err, took)
				}
			}
			for name, password := range map[string]string{"ann": "secret", "bob": longest} {
				if user, took, err := timed(t.Context(), a, Login{User: name, Password: password}); user != name || took > 0 {
					t.Errorf("%s: %q, %v after %v", name, user, err, took)
				}
			}
		}
	})
}

func TestAKnownPasswordNeedsNoHashAndHashesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, ann := someAccounts(t), Login{User: "ann", Password: "secret"}
		if _, _, err := timed(t.Context(), a, ann); err != nil {
			t.Fatal(err)
		}
		for range cap(a.hashers) {
			a.hashers <- struct{}{}
		}
		for range 10 * failureBurst {
			if _, took, err := timed(t.Context(), a, ann); err != nil || took > 0 {
				t.Fatalf("%v after %v", err, took)
			}
		}
		if _, _, err := timed(t.Context(), a, Login{User: "bob", Password: longest}); !errors.Is(err, ErrBusy) {
			t.Errorf("with every hasher busy, a first login gave %v", err)
		}
	})
}

func TestGuessingIsSlowedEvenForOneWhoDoesNotWaitForRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := someAccounts(t)
		var guessers sync.WaitGroup
		var checked atomic.Int64
		for i := range 1000 {
			guessers.Go(func() {
				// Addresses in one /64 count as one.
				_, _, err := timed(t.Context(), a, Login{User: "ann", Password: fmt.Sprint(i), Address: from(fmt.Sprintf("2001:db8::%x", i))})
				if !errors.Is(err, ErrBusy) {
					checked.Add(1)
				}
			})
		}
		synctest.Wait()
		right := Login{User: "ann", Password: "secret", Address: from("2001:db8::1")}
		hasty, cancel := context.WithTimeout(t.Context(), failureInterval/2)
		defer cancel()
		if _, err := a.Authenticate(hasty, right); err == nil {
			t.Error("the right guess stood out by being answered at once")
		}

		// Two addresses may share a limiter by chance.
		busy := a.limiterOf(a.byName["ann"], right.Address)
		for i := 1; a.limiterOf(a.byName["ann"], right.Address) == busy && i < 10; i++ {
			right.Address = from(fmt.Sprint("192.0.2.", i))
		}
		if _, took, err := timed(t.Context(), a, right); err != nil || took > 0 {
			t.Errorf("from another address: %v after %v", err, took)
		}
		guessers.Wait()
		if n := checked.Load(); n < 100 || n > 122 {
			t.Errorf("%d guesses were checked in 10 s, want 20 and then 10 a second", n)
		}
	})
}

func TestCertificatesAndAnonymousClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		verified := func(c x509.Certificate) *tls.ConnectionState {
			return &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{&c}}}
		}
		cat := x509.Certificate{Subject: pkix.Name{CommonName: "cat.example"}}
		closed, open := someAccounts(t), someAccounts(t, User{Name: Anonymous})
		for i, c := range []struct {
			accounts *Accounts
			login    Login
			want     string
		}{
			{closed, Login{TLS: verified(cat)}, "cat"},
			{closed, Login{TLS: verified(cat), User: "cat"}, "cat"},
			{closed, Login{TLS: verified(x509.Certificate{DNSNames: []string{"x", "cat.example"}})}, "cat"},
			{closed, Login{TLS: verified(cat), User: "ann", Password: "secret"}, "ann"},
			{closed, Login{TLS: verified(cat), User: "ann"}, ""},
			{closed, Login{TLS: verified(x509.Certificate{})}, ""},
			{closed, Login{TLS: verified(x509.Certificate{Subject: pkix.Name{CommonName: "ann"}})}, ""},
			{closed, Login{TLS: &tls.ConnectionState{PeerCertificates: []*x509.Certificate{&cat}}}, ""},
			{closed, Login{}, ""},
			{open, Login{}, Anonymous},
			{open, Login{User: "ann", Password: "wrong"}, ""},
		} {
			if user, _, err := timed(t.Context(), c.accounts, c.login); user != c.want || (err == nil) != (c.want != "") {
				t.Errorf("case %d: %q, %v; want %q", i, user, err, c.want)
			}
		}
	})
}

func TestUnusablePasswordsAndHashesAreRefused(t *testing.T) {
	for _, password := range []string{"", longest + "x"} {
		if _, err := Hash(password); err == nil {
			t.Errorf("hashed %q", password)
		}
	}
	salt := strings.Repeat("a", 53)
	for hash, usable := range map[string]bool{"$2y$14$" + salt: true, "$2a$15$" + salt: false, "$2a$10$" + salt[1:]: false, "$2a$10$" + salt + "a": false} {
		if err := CheckHash(hash); (err == nil) != usable {
			t.Errorf("%s: %v", hash, err)
		}
	}
}
