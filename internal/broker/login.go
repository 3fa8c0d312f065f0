package broker

import (
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/model"
)

// login watches over a connection whose login expires, or must be checked again with its source.
type login struct {
	timer clock.Timer
	// checking is set while the source is being asked. stale is set if the settings have changed meanwhile.
	checking, stale bool
}

// Rechecker is a consumer.Peer that can ask a login's source about it again.
type Rechecker interface {
	// Recheck must not wait. It reports whether it will call done, in a later locked call, unless the connection ends first.
	Recheck(who model.Principal, done func(model.Principal, error)) bool
}

// minRecheckDelay keeps a source that names a time in the past from being asked without a pause.
const minRecheckDelay = 250 * time.Millisecond

// watchLogin sets the timer for the login's end or its next check, whichever comes first.
func (conn *Conn) watchLogin() {
	c, who := conn.broker.Clock, conn.User.Principal()
	until := func(t time.Time) time.Duration { return t.Sub(time.UnixMilli(c.Now())) }
	if who.Expires.IsZero() && who.RecheckAt.IsZero() {
		conn.stopLoginTimer()
		return
	}
	if conn.login == nil {
		conn.login = &login{}
	}
	l := conn.login
	if rechecks := !who.RecheckAt.IsZero() && !l.checking; rechecks && (who.Expires.IsZero() || who.RecheckAt.Before(who.Expires)) {
		l.timer.Fire = func() { conn.recheckNow() }
		c.Set(&l.timer, max(until(who.RecheckAt), minRecheckDelay))
	} else if !who.Expires.IsZero() {
		l.timer.Fire = conn.expire
		c.Set(&l.timer, min(max(until(who.Expires), 0), maxLoginTime))
	} else {
		conn.stopLoginTimer()
	}
}

// maxLoginTime keeps the timer of a token that is valid for centuries from overflowing.
const maxLoginTime = 100 * 365 * 24 * time.Hour

func (conn *Conn) stopLoginTimer() {
	if conn.login != nil {
		conn.broker.Clock.Stop(&conn.login.timer)
	}
}

func (conn *Conn) expire() {
	if name := conn.Info.User; conn.User.Principal().Source == model.LDAPSource {
		// This is no denial, since the client should go on trying until the directory is back.
		conn.endLogin(model.Refuse(model.LimitReached, "the LDAP directory has not confirmed user %.64q for too long", name))
	} else {
		conn.endLogin(model.Refuse(model.Denied, "the token of user %.64q has expired: connect again with a fresh one", name))
	}
}

// endLogin stops the deliveries at once. It leaves the closing to later locked calls, since thousands of connections may share one token.
func (conn *Conn) endLogin(reason error) {
	b, w := conn.broker, clock.NewWalk(conn.broker.Clock)
	w.Restart(func() { conn.revoke(w, reason) })
	if !b.revoking {
		b.revoking = true
		b.Clock.Later(func() {
			b.revoking = false
			closing := clock.NewWalk(b.Clock)
			closing.Restart(func() { b.revokeNext(closing) })
		})
	}
}

// recheckNow does nothing for a login that needs no checks.
func (conn *Conn) recheckNow() (work int) {
	l, who := conn.login, conn.User.Principal()
	peer, can := conn.Peer.(Rechecker)
	switch {
	case !can || conn.Closed() || who.RecheckAt.IsZero():
		return 0
	case l.checking:
		l.stale = true
		return 0
	}
	l.checking, l.stale = true, false
	if !peer.Recheck(who, conn.rechecked) {
		// Each of an HTTP client's requests logs in by itself.
		l.checking = false
		conn.stopLoginTimer()
		return 0
	}
	conn.watchLogin()
	return revocationWork / 4
}

func (conn *Conn) rechecked(who model.Principal, err error) {
	switch conn.login.checking = false; {
	case conn.Closed():
	case conn.login.stale:
		conn.recheckNow()
	case err != nil:
		if _, unchecked := errors.AsType[model.UncheckedLoginError](err); !unchecked && model.CodeOf(err) != model.LimitReached {
			conn.regroupWill(nil) // the source has disowned the user
		}
		conn.endLogin(err)
	default:
		conn.Renew(who)
	}
}

func (conn *Conn) regroupWill(groups []string) {
	if conn.Device != nil {
		conn.Device.RegroupWill(groups)
	}
}

// Renew replaces the connection's login with a later one of the same user, and closes the consumers that have lost their right.
func (conn *Conn) Renew(who model.Principal) {
	b, old := conn.broker, conn.User.Principal()
	if who.Name != old.Name {
		conn.endLogin(model.Refuse(model.Denied, "user %.64q is now called %.64q: connect again", old.Name, who.Name))
		return
	}
	conn.Info.SetPrincipal(who)
	conn.User = b.Rights.Connected(&conn.Info)
	if conn.watchLogin(); who.Source == old.Source && slices.Equal(who.Groups, old.Groups) {
		return
	}
	conn.regroupWill(who.Groups)
	b.Waiters.RoomFreed()
	w := clock.NewWalk(b.Clock)
	w.Restart(func() { b.review(w, func() []*Conn { return []*Conn{conn} }) })
}
