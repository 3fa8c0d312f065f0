package settings

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/versions"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/config/document"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Change is a request to replace the live settings.
type Change struct {
	// Base is the version that the change is for. If it is nil, any will do.
	Base *uint64
	// Document is the new settings, unless FromVersion names an earlier version to apply again.
	Document    document.Document
	FromVersion uint64
	Comment     string
	// DryRun makes every check, and changes nothing.
	DryRun bool

	// By is the operator's login, or nil for a node's file. Actor is what the audit trail says of either.
	By    *model.Principal
	Actor model.Actor
}

// Result is the outcome of a Change.
type Result struct {
	// Base is the version that was in force. Version is the one in force now.
	Base, Version uint64
	Changes       []document.Change
}

// InvalidError refuses settings that cannot be used.
type InvalidError struct{ error }

var (
	// ErrBusy means that a request did not start.
	ErrBusy = errors.New("the broker is busy with another request about its settings: try again")
	// ErrUnfinished means that a request had started, and that a change may yet take effect.
	ErrUnfinished = errors.New("the broker did not finish the request")
)

// exclusively runs f while no other request does. f runs on a goroutine of its own, since a stuck broker must not
// hold the caller, and a change that has been proposed must be seen through.
func exclusively[T any](ctx context.Context, k *Keeper, f func() (T, error)) (none T, _ error) {
	select {
	case k.busy <- struct{}{}:
	case <-ctx.Done():
		return none, ErrBusy
	}
	var value T
	err, done := ErrUnfinished, make(chan struct{})
	go func() {
		k.node.Guard(func() { value, err = f() })
		<-k.busy
		close(done)
	}()
	select {
	case <-done:
		return value, err
	case <-ctx.Done():
		return none, fmt.Errorf("%w in time", ErrUnfinished)
	}
}

// Apply makes a change, if this node leads. It returns once the new settings are stored, and have reached every
// destination and connection.
func (k *Keeper) Apply(ctx context.Context, c Change) (Result, error) {
	<-k.started
	term, err := k.node.Lead(ctx)
	if err != nil {
		return Result{}, node.ErrNotLeader
	}
	return exclusively(ctx, k, func() (Result, error) {
		result, err := k.apply(term, c)
		// The HTTP server records a denial, and a node records the refusal of its own file.
		if err != nil && c.By != nil && !c.DryRun && model.CodeOf(err) != model.Denied {
			k.host.Report(auditEvent(c.Actor, "settings", document.Summary(result.Changes)).Ended(err))
		}
		return result, err
	})
}

func auditEvent(by model.Actor, target, detail string) model.AuditEvent {
	return model.AuditEvent{Actor: by, Action: model.AuditSettings, Target: target, Detail: detail}
}

func (k *Keeper) apply(term *node.Term, c Change) (r Result, err error) {
	now := k.current.Load()
	r.Base, r.Version = now.version(), now.version()
	if c.Base != nil && *c.Base != r.Base {
		return r, fmt.Errorf("%w: this change is for version %d, and version %d is in force", versions.ErrConflict, *c.Base, r.Base)
	}
	if err := call(term, func(b *broker.Broker) error { return mayChange(b, c, r.Base) }); err != nil {
		return r, err
	}
	if c.FromVersion != 0 {
		earlier, err := k.read(c.FromVersion)
		if err != nil {
			return r, err
		}
		c.Document = earlier.Document
	}
	r.Changes = document.Diff(now.Document, c.Document)
	if r.Base == 0 && c.By == nil { // the first version adds all that it has
		r.Changes = document.Diff(document.Document{}, c.Document)
	}
	if len(r.Changes) == 0 {
		return r, nil
	}
	next, err := k.check(now, c)
	if err != nil || c.DryRun {
		return r, err
	}

	digest := c.Document.Digest()
	row := record.SettingsRow{Version: r.Base + 1, Comment: c.Comment, Summary: document.Summary(r.Changes), Digest: string(digest[:])}
	if c.By == nil {
		row.Node = c.Actor.Address
	} else {
		row.User, row.Address = c.Actor.User, c.Actor.Address
	}
	version := versions.Prepare(row, c.Document.Pack())
	k.proposed.Store(&next)
	defer k.proposed.Store(nil)
	err = await(term, func(b *broker.Broker, done func()) error {
		err := mayChange(b, c, r.Base)
		if err == nil {
			err = b.Versions.Add(version, func() { b.Audit.Record(auditEvent(c.Actor, fmt.Sprint("version ", row.Version), row.Summary)) })
		}
		if err == nil {
			b.Log.WhenCommitted(done)
		}
		return err
	})
	if err != nil {
		return r, err
	}
	r.Version = row.Version
	k.takeEffect(term)
	return r, nil
}

// takeEffect waits for a version that has committed. If the term or the node ends first, the next leader starts with that version.
func (k *Keeper) takeEffect(term *node.Term) {
	if k.node.ReadSettings(func(node.StoredSettings) error { return nil }) == nil && k.adopt() == nil {
		_ = await(term, func(b *broker.Broker, done func()) error {
			b.WhenReconfigured(done)
			return nil
		})
	}
}

func mayChange(b *broker.Broker, c Change, base uint64) error {
	if c.By != nil {
		if err := b.Rights.User(*c.By).MayExercise(model.SettingsPower); err != nil {
			return err
		}
	}
	if b.Versions.Latest() != base {
		return versions.ErrConflict
	}
	return b.Log.Require(record.Format2, "applying settings")
}

func call(term *node.Term, f func(*broker.Broker) error) error {
	err := node.ErrNotLeader
	term.Call(func(b *broker.Broker) { err = f(b) })
	return err
}

// await is call, and then waits until f's work has called done.
func await(term *node.Term, f func(b *broker.Broker, done func()) error) error {
	done := make(chan struct{})
	if err := call(term, func(b *broker.Broker) error { return f(b, func() { close(done) }) }); err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-term.Context().Done():
		return fmt.Errorf("%w: %v", ErrUnfinished, context.Cause(term.Context())) //nolint:errorlint // ErrNotLeader would say that nothing happened
	}
}

// check returns the settings that a change gives, or an InvalidError.
func (k *Keeper) check(now *state, c Change) (next config.Live, err error) {
	if c.Document.Bytes() > document.MaxBytes {
		return next, InvalidError{fmt.Errorf("the live settings may have at most %s", config.Size(document.MaxBytes))}
	}
	if next, err = now.With(c.Document); err == nil {
		err = next.Check()
	}
	var accounts *auth.Accounts
	if err == nil {
		accounts, err = k.host.Try(next.Config)
	}
	// Whoever can edit a node's file cannot be locked out.
	if err == nil && c.By != nil && !hasAdministrator(accounts, now.Live, next, c.By) {
		err = errors.New(`nobody could change the settings after this: keep a user in a group that has "broker: [settings]"`)
	}
	if err != nil {
		return next, InvalidError{err}
	}
	return next, nil
}

// hasAdministrator reports whether someone is known to hold the power over the next settings. Of the users of a directory
// or a provider, that is known only of the operator, and only if the settings through which they logged in stay as they are.
func hasAdministrator(accounts *auth.Accounts, now, next config.Live, by *model.Principal) bool {
	if accounts == nil {
		return true
	}
	holds := func(name string) bool { return accounts.HasPower(new(model.LocalUser(name)), model.SettingsPower) }
	if holds(auth.Anonymous) || slices.ContainsFunc(next.Users, func(u config.User) bool { return holds(string(u.Name)) && !hashIsWithheld(u) }) {
		return true
	}
	section := by.Source.String()
	return by.Source != model.LocalSource && now.Document.Section(section) == next.Document.Section(section) && accounts.HasPower(by, model.SettingsPower)
}

func hashIsWithheld(u config.User) bool { return document.IsWithheld(string(u.PasswordHash)) }
