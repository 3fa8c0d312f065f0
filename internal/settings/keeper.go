// Package settings keeps one node's live settings in step with the log. It puts each stored version into effect,
// carries out operators' changes on the leader, and proposes the edits of the node's own file.
package settings

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/config/document"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Config is what a Keeper needs.
type Config struct {
	// File is the node's file as it was read at the start. It is in force until the log has a version.
	File config.Live
	// LiveKeys is that of config.File.
	LiveKeys []string
	Host     Host
	Logger   *slog.Logger
}

// Host is the server that the settings are for.
type Host interface {
	// Try returns the accounts that settings would give, or why they cannot be used. It changes nothing.
	Try(*config.Config) (*auth.Accounts, error)
	// Install puts the logins of settings into effect, and returns what the broker needs.
	Install(*config.Config) broker.Settings
	// Report adds a change that was refused to the audit trail.
	Report(model.AuditEvent)
}

// Keeper implements node.SettingsFollower. Any goroutine may call its other methods.
type Keeper struct {
	host   Host
	logger *slog.Logger
	file   *file

	// node is set once started is closed.
	node    *node.Node
	started chan struct{}
	// ctx ends when the keeper is to stop.
	ctx        context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	// seen is the latest version that Stored has seen. It belongs to the store's goroutine.
	seen uint64
	// stored is a version that has yet to be adopted, or nil. wake is notified when it is set.
	stored atomic.Pointer[storedVersion]
	wake   chan struct{}

	// adopting is held while settings are put into effect.
	adopting sync.Mutex
	current  atomic.Pointer[state]
	// proposed is the change that is on its way through the log, if any. It saves decoding that document again.
	proposed atomic.Pointer[config.Live]
	// busy is a semaphore for one request at a time, since each may hold several large documents.
	busy chan struct{}
}

type storedVersion struct {
	history []record.SettingsRow
	packed  []byte
}

// state is the settings in force. It never changes.
type state struct {
	config.Live
	// history ends with the version in force. It is empty while the node's own file is in force.
	history []record.SettingsRow
}

func (s *state) version() uint64 {
	if len(s.history) == 0 {
		return 0
	}
	return s.history[len(s.history)-1].Version
}

// New returns a keeper to give to node.Open. Call Start as soon as that has succeeded.
func New(cfg Config) *Keeper {
	k := &Keeper{host: cfg.Host, logger: cfg.Logger, started: make(chan struct{}), wake: make(chan struct{}, 1), busy: make(chan struct{}, 1)}
	k.ctx, k.stop = context.WithCancel(context.Background())
	k.current.Store(&state{Live: cfg.File})
	k.file = newFile(k, cfg.File, cfg.LiveKeys)
	return k
}

// Start puts the stored settings into effect, if there are any, and starts to follow the log. An error stops the node.
func (k *Keeper) Start(n *node.Node) {
	k.node = n
	k.file.loadBaseline()
	if err := k.adopt(); err != nil {
		n.Fail(err)
	}
	close(k.started)
	k.spawn(k.follow)
	k.spawn(k.file.run)
}

func (k *Keeper) spawn(f func()) { k.goroutines.Go(func() { k.node.Guard(f) }) }

// Stop ends the keeper's goroutines, and returns a channel that is closed once they are gone. Close the node first.
func (k *Keeper) Stop() <-chan struct{} {
	k.stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		k.goroutines.Wait()
		k.busy <- struct{}{} // this waits for the last request, and lets no other start
	}()
	return done
}

// Stored implements node.SettingsFollower.
func (k *Keeper) Stored(s node.StoredSettings) error {
	history := s.Settings()
	if len(history) == 0 || history[len(history)-1].Version == k.seen {
		return nil
	}
	latest := history[len(history)-1]
	packed, err := s.SettingsDocument(latest)
	if err != nil {
		return err
	}
	k.seen = latest.Version
	k.stored.Store(&storedVersion{history, packed})
	notify(k.wake)
	return nil
}

// BeforeTerm implements node.SettingsFollower.
func (k *Keeper) BeforeTerm(s node.StoredSettings) error {
	<-k.started
	if err := k.adopt(); err != nil {
		return err
	}
	if !k.node.Clustered() {
		k.file.anticipate(s)
	}
	return nil
}

func notify(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// follow adopts each version, so that the store's goroutine need not wait for that.
func (k *Keeper) follow() {
	for {
		select {
		case <-k.wake:
		case <-k.ctx.Done():
			return
		}
		if err := k.adopt(); err != nil {
			k.node.Fail(err)
		}
	}
}

// adopt puts the latest stored version into effect, unless it is already.
func (k *Keeper) adopt() error {
	k.adopting.Lock()
	defer k.adopting.Unlock()
	stored := k.stored.Load()
	if stored == nil {
		return nil
	}
	row := stored.history[len(stored.history)-1]
	live, err := k.decode(row, stored.packed)
	next := &state{Live: live, history: stored.history}
	if err != nil {
		// The node must not serve with earlier settings, which may let in a user who was removed.
		return fmt.Errorf("this node cannot use version %d of the live settings: %w", row.Version, err)
	}
	k.install(next.Live)
	k.current.Store(next)
	k.stored.CompareAndSwap(stored, nil)
	notify(k.file.wake)
	return nil
}

// decode reuses the document that is in force or was just proposed, in whole or in part.
func (k *Keeper) decode(row record.SettingsRow, packed []byte) (config.Live, error) {
	known := k.current.Load().Live
	if proposed := k.proposed.Load(); proposed != nil {
		known = *proposed
	}
	if digest := known.Document.Digest(); row.Digest == string(digest[:]) {
		return known, nil
	}
	doc, err := unpack(row, packed)
	if err != nil {
		return config.Live{}, err
	}
	return known.With(doc)
}

// install is called with adopting held.
func (k *Keeper) install(live config.Live) {
	forBroker := k.host.Install(live.Config)
	forBroker.MemoryBytes = MemoryBytes(live.Document)
	k.node.Reconfigure(forBroker)
}

// MemoryBytes estimates what a node needs to hold a document, with the settings and the accounts that it makes of it.
// It leaves out the first MiB, which the program's own share covers.
func MemoryBytes(doc document.Document) int {
	const bytesPerEntry = 750
	return max(2*doc.Bytes()+bytesPerEntry*len(doc.Entries())-1<<20, 0)
}

func unpack(row record.SettingsRow, packed []byte) (document.Document, error) {
	var digest document.Digest
	copy(digest[:], row.Digest)
	return document.Unpack(packed, digest)
}

// Status is how a node's settings stand.
type Status struct {
	// Version is zero while the node's own file is in force.
	Version uint64
	// FileDiffers is set if the node's file has live settings, and they are not those in force.
	FileDiffers bool
	// FileRefused is set if the file's last edit was refused, in whole or in part.
	FileRefused bool
}

// Status does not wait.
func (k *Keeper) Status() Status {
	return Status{Version: k.current.Load().version(), FileDiffers: k.file.differs.Load(), FileRefused: k.file.refused.Load()}
}

// Current returns the settings in force.
func (k *Keeper) Current() *config.Config { return k.current.Load().Config }
