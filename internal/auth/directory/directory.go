// Package directory checks logins against an LDAP directory, and reads users' groups from it.
//
// A login searches for the user's entry, binds as that entry with the client's password, and then searches for the
// groups. The answer is cached. The password is not kept, so a later check of an open connection only searches.
package directory

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/model"
)

const (
	// Logins and checks of open connections have their own places, so that neither can hold up the other.
	concurrentLogins   = 8
	concurrentRechecks = 4
	// recheckRetry is how soon an open connection is checked again if no server answered.
	recheckRetry = 5 * time.Second
	// warningInterval is the least time between two warnings about single users.
	warningInterval = 10 * time.Second
)

// A Directory is the broker's client of the LDAP servers. Any goroutine may use it.
type Directory struct {
	settings Settings
	logger   *slog.Logger
	servers  []*server
	limiters *limiters

	// digestKey makes the remembered passwords useless outside this process.
	digestKey []byte
	// logins is by the name that a client typed, and users by the directory's name.
	logins cache[knownLogin]
	users  cache[user]

	// flights joins equal questions, so that a thousand connections of one user ask once.
	flights                    singleflight.Group
	loginPlaces, recheckPlaces chan struct{}

	cached, accepted, refused, unchecked atomic.Uint64
	lastWarning                          atomic.Int64

	// open ends at Close, and with it every exchange.
	open              context.Context
	shut              context.CancelFunc
	watchers          sync.WaitGroup
	starting, closing sync.Once
}

// knownLogin is a name and a password that the directory has accepted.
type knownLogin struct {
	digest  [sha256.Size]byte
	user    string
	checked time.Time
}

var errDown = model.UncheckedLoginError{Text: "the login could not be checked, because the LDAP directory is not available: try again, or see the broker's log"}

// New returns the directory of settings that have passed Check. It reads no file and dials no server.
// Its caches hold up to cacheBytes together, and tell charge of each change in their size.
func New(settings Settings, cacheBytes int, charge func(bytes int), logger *slog.Logger) *Directory {
	d := &Directory{
		settings: settings.withDefaults(), logger: logger, limiters: newLimiters(), digestKey: []byte(rand.Text()),
		logins: cache[knownLogin]{maxBytes: cacheBytes / 2, charge: charge}, users: cache[user]{maxBytes: cacheBytes / 2, charge: charge},
		loginPlaces: make(chan struct{}, concurrentLogins), recheckPlaces: make(chan struct{}, concurrentRechecks),
	}
	d.open, d.shut = context.WithCancel(context.Background())
	for _, url := range settings.Servers {
		d.servers = append(d.servers, &server{url: url, settings: &d.settings, logger: logger, failed: make(chan struct{}, 1)})
	}
	return d
}

// Watch starts to probe the servers, which otherwise the first login does. It does not wait for them. A server that is
// down or a file that is missing is logged, and fails logins until it is mended.
func (d *Directory) Watch() {
	d.starting.Do(func() {
		for _, s := range d.servers {
			d.watchers.Go(func() {
				if s.url.Plain() && d.settings.Cleartext {
					d.logger.Warn("ldap.cleartext is set, so passwords go to the LDAP server in the clear", "server", s.url)
				}
				s.watch(d.open)
			})
		}
	})
}

// Close ends every exchange and closes the connections. Later logins fail as if no server answered.
func (d *Directory) Close() {
	d.closing.Do(func() {
		d.shut()
		d.starting.Do(func() {})
		d.watchers.Wait()
		for _, places := range []chan struct{}{d.loginPlaces, d.recheckPlaces} {
			for range cap(places) {
				places <- struct{}{}
			}
		}
		for _, s := range d.servers {
			s.closeIdle()
		}
		d.logins.close()
		d.users.close()
	})
}

// Authenticate returns the user whose name and password a login has. The error is safe to show to the client, and is a
// model.UncheckedLoginError unless the login is wrong.
func (d *Directory) Authenticate(ctx context.Context, login auth.Login) (model.Principal, error) {
	forms := slices.Compact([]credentials{{login.User, login.Password}, {cmp.Or(login.LiteralUser, login.User), cmp.Or(login.LiteralPassword, login.Password)}})
	forms = slices.DeleteFunc(forms, func(c credentials) bool { return !c.plausible() })
	var known knownLogin
	for _, form := range forms {
		if known.user == "" {
			known, _ = d.logins.get(form.name)
		}
	}
	limiter := d.limiters.of(known.user, login.Address)
	if !limiter.enter(ctx) {
		d.unchecked.Add(1)
		return model.Principal{}, auth.ErrBusy
	}
	for _, form := range forms {
		if u, ok := d.remembered(form); ok {
			limiter.leave(false)
			d.cached.Add(1)
			return d.principal(u), nil
		}
	}
	u, err := user{}, errRefused
	for _, form := range forms {
		if errors.Is(err, errRefused) {
			u, err = d.logIn(ctx, form)
		}
	}
	// While the cache would accept the right password, a wrong one is a guess even if the directory is down.
	limiter.leave(err != nil && (d.fresh(known.checked) || !errors.Is(err, errDown)))
	switch {
	case err == nil:
		d.accepted.Add(1)
		return d.principal(u), nil
	case errors.Is(err, errRefused):
		d.refused.Add(1)
		return model.Principal{}, model.WrongLoginError{User: login.User, Exists: errors.Is(err, errWrongPassword)}
	}
	d.unchecked.Add(1)
	return model.Principal{}, err
}

func (d *Directory) digest(c credentials) [sha256.Size]byte {
	mac := hmac.New(sha256.New, d.digestKey)
	mac.Write([]byte(c.name + "\x00" + c.password))
	return [sha256.Size]byte(mac.Sum(nil))
}

func (d *Directory) fresh(checked time.Time) bool { return time.Since(checked) < d.settings.CacheTime }

func (d *Directory) remembered(c credentials) (user, bool) {
	known, _ := d.logins.get(c.name)
	u, _ := d.users.get(known.user)
	digest := d.digest(c)
	return u, hmac.Equal(known.digest[:], digest[:]) && d.fresh(known.checked) && u.name != "" && d.fresh(u.checked)
}

func (d *Directory) remember(name string, u user) {
	const stringBytes = 24 // a header, and the allocator's rounding
	bytes := 0
	for _, g := range u.groups {
		bytes += stringBytes + len(g)
	}
	d.users.put(name, u, bytes)
}

func (d *Directory) logIn(ctx context.Context, given credentials) (user, error) {
	digest := d.digest(given)
	return d.share(ctx, "login "+string(digest[:]), func() (user, error) {
		u, err := d.ask(d.loginPlaces, given.name, func(c *connection) (user, error) { return d.settings.logIn(c, given) })
		if err == nil {
			d.remember(u.name, u)
			// The typed name may be a part of a frame, which the cache must not keep alive.
			d.logins.put(strings.Clone(given.name), knownLogin{digest, u.name, u.checked}, len(u.name))
		}
		return u, err
	})
}

// Recheck returns a login with the groups that its user has now, or an error if the user has left the directory. While
// no server answers it returns the login as it was, until that expires.
func (d *Directory) Recheck(ctx context.Context, who model.Principal) (model.Principal, error) {
	u, _ := d.users.get(who.Name)
	var err error
	if !d.fresh(u.checked) {
		u, err = d.share(ctx, "user "+who.Name, func() (user, error) {
			u, err := d.ask(d.recheckPlaces, who.Name, func(c *connection) (user, error) { return d.settings.lookUp(c, who.Name) })
			if errors.Is(err, errRefused) {
				u, err = user{checked: u.checked}, nil
			}
			if err == nil {
				d.remember(who.Name, u)
			}
			return u, err
		})
	}
	switch now := time.Now(); {
	case err != nil && now.Before(who.Expires):
		who.RecheckAt = now.Add(min(recheckRetry, d.settings.CacheTime))
		return who, nil
	case err != nil:
		return model.Principal{}, errDown
	case u.name == "":
		return model.Principal{}, fmt.Errorf("the LDAP directory no longer has the user %.64q", who.Name)
	}
	return d.principal(u), nil
}

func (d *Directory) principal(u user) model.Principal {
	stale := u.checked.Add(d.settings.CacheTime)
	return model.Principal{Name: u.name, Source: model.LDAPSource, Groups: u.groups, RecheckAt: stale, Expires: stale.Add(d.settings.Grace)}
}

// share runs a question once for all who ask it at the same time. It goes on if the callers give up, since a client's
// impatience says nothing of a server.
func (d *Directory) share(ctx context.Context, key string, question func() (user, error)) (user, error) {
	select {
	case result := <-d.flights.DoChan(key, func() (any, error) { return question() }):
		return result.Val.(user), result.Err
	case <-ctx.Done():
		return user{}, auth.ErrBusy
	}
}

// ask puts a question about a user to the first server that answers it.
func (d *Directory) ask(places chan struct{}, name string, question func(*connection) (user, error)) (u user, err error) {
	if d.Watch(); !slices.ContainsFunc(d.servers, (*server).up) {
		return u, errDown
	}
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	case <-time.After(2 * d.settings.Timeout):
		return u, auth.ErrBusy
	case <-d.open.Done():
		return u, errDown
	}
	for _, s := range d.servers {
		if !s.up() {
			continue
		}
		err = s.ask(d.open, func(c *connection) (err error) {
			u, err = question(c)
			return err
		})
		refused := errors.Is(err, errRefused)
		if errors.Is(err, errUnusable) || !refused && isAnswer(err) {
			d.warn(s, name, err)
		} else if refused {
			d.logger.Debug("an LDAP server refused a user", "server", s.url, "user", name, "error", err)
		}
		if err == nil || refused {
			return u, err
		}
	}
	return u, errDown
}

func (d *Directory) warn(s *server, name string, err error) {
	if last, now := d.lastWarning.Load(), time.Now().UnixNano(); now-last > int64(warningInterval) && d.lastWarning.CompareAndSwap(last, now) {
		d.logger.Warn("cannot check a user in the LDAP directory", "server", s.url, "user", name, "error", err)
	}
}

// Status is a directory's figures since it was opened.
type Status struct {
	// Up tells for each server whether logins use it.
	Up map[Server]bool
	// Each login is counted once: as answered from the cache, accepted or refused by a server, or not checked.
	Cached, Accepted, Refused, Unchecked uint64
	CacheBytes                           int
	Evicted                              uint64
}

func (d *Directory) Status() Status {
	status := Status{Up: map[Server]bool{}, Cached: d.cached.Load(), Accepted: d.accepted.Load(), Refused: d.refused.Load(), Unchecked: d.unchecked.Load()}
	for _, s := range d.servers {
		status.Up[s.url] = s.up()
	}
	loginBytes, loginsEvicted := d.logins.use()
	userBytes, usersEvicted := d.users.use()
	status.CacheBytes, status.Evicted = loginBytes+userBytes, loginsEvicted+usersEvicted
	return status
}
