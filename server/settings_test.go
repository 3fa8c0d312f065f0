package server

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/broker/versions"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/config/document"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/settings"
)

func editAndReload(t *testing.T, s *Server, text string) error {
	must(t, os.WriteFile(s.source.ConfigFile, []byte(text), 0o600))
	return s.Reload(soon(t))
}

func quota(t *testing.T, messages int) document.Document {
	doc, err := document.FromJSON(fmt.Appendf(nil, `{"policies":[{"queue":"a","max-messages":%d}]}`, messages))
	must(t, err)
	return doc
}

func TestABrokerGetsItsFirstUsersWhileItRuns(t *testing.T) {
	t.Parallel()
	s := mustStart(t, configure(t, ""))
	must(t, dial(t, s).as("before", "", "").send("inbox", ""))
	must(t, editAndReload(t, s, accounts(t, bcrypt.MinCost)))
	_, err := dial(t, s).logIn("after", "", "")
	wantDenied(t, "a login without a user", err)
	must(t, dial(t, s).as("ann", "ann", "secret").send("shop.a", ""))
}

// The listener only claims to be exposed, so that no test listens beyond loopback.
func TestRemovingItsUsersNeverOpensAnExposedBroker(t *testing.T) {
	t.Parallel()
	s := mustStart(t, configure(t, accounts(t, bcrypt.MinCost)))
	s.listeners = append(s.listeners, &listener{Listener: s.listeners[0].Listener, bound: &net.TCPAddr{}, close: func() error { return nil }})
	wantError(t, editAndReload(t, s, "users: []"), "there are no users")
	dial(t, s).as("ann", "ann", "secret")

	// Such settings can still come from a leader that is not exposed.
	s.node.Reconfigure(settingsHost{s}.Install(config.Default()))
	_, err := dial(t, s).logIn("nobody", "", "")
	wantDenied(t, "a login without a user", err)
}

func TestOnlyOneOfTwoChangesToTheSameVersionIsTaken(t *testing.T) {
	t.Parallel()
	s := mustStart(t, configure(t, ""))
	var all sync.WaitGroup
	errs := make([]error, 2)
	for i := range errs {
		change := settings.Change{Base: new(uint64(0)), Document: quota(t, i+1), By: new(model.Principal)}
		all.Go(func() { _, errs[i] = s.keeper.Apply(soon(t), change) })
	}
	all.Wait()
	if (errs[0] == nil) == (errs[1] == nil) || !errors.Is(errors.Join(errs...), versions.ErrConflict) || s.keeper.Status().Version != 1 {
		t.Errorf("got %v, and version %d", errs, s.keeper.Status().Version)
	}
}

func TestTheHistoryIsBounded(t *testing.T) {
	t.Parallel()
	cfg := configure(t, "destinations: a")
	s := mustStart(t, cfg)
	for i := range versions.MaxVersions + 1 {
		_, err := s.keeper.Apply(soon(t), settings.Change{Document: quota(t, i+1), By: new(model.Principal)})
		must(t, err)
	}
	must(t, s.Close())
	s = mustStart(t, cfg)
	if history := s.keeper.History(); len(history) != versions.MaxVersions || history[0].Version != 3 {
		t.Fatalf("the history has %d versions from %d", len(history), history[0].Version)
	}
	if _, err := s.keeper.Read(soon(t), 2); !errors.Is(err, model.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if v, err := s.keeper.Read(soon(t), 3); err != nil || v.Document.Digest() != quota(t, 2).Digest() {
		t.Errorf("got %s, %v", v.Document.JSON(), err)
	}
	// The first edit may be stale, for all that the history can tell. The next one is not.
	wantError(t, editAndReload(t, s, "destinations: [a, b]"), "not taken", "destinations")
	must(t, editAndReload(t, s, "destinations: [a, b, c]"))
	if got := s.keeper.Current().Destinations; len(got) != 1 || got[0] != "c" {
		t.Errorf("the destinations are %q", got)
	}
}

func TestAnEditIsInForceFromTheFirstMomentOfARestart(t *testing.T) {
	t.Parallel()
	cfg := configure(t, "policies: [{queue: brief, dead-letter: {discard-expired: true}}]")
	s := mustStart(t, cfg)
	m, client := keelmq.Text("expires while the broker is stopped"), connect(t, "tcp://"+s.OpenWireAddr())
	m.TTL = 2 * time.Second
	must(t, errors.Join(client.Send(soon(t), keelmq.Queue("brief"), m), client.Close(), s.Close()))
	time.Sleep(m.TTL)

	must(t, os.WriteFile(cfg.ConfigFile, []byte("policies: [{queue: brief, dead-letter: {queue: kept}}]"), 0o600))
	s = mustStart(t, cfg)
	if version := s.keeper.Status().Version; version != 2 {
		t.Errorf("Start returned with version %d", version)
	}
	receive(t, connect(t, "tcp://"+s.OpenWireAddr()), keelmq.Queue("kept"))
}

var manyUsers = flag.Int("users", 20_000, "the users in TestManyUsersFitInOneDocument")

// The document has several parts, and so several records.
func TestManyUsersFitInOneDocument(t *testing.T) {
	t.Parallel()
	count := *manyUsers
	var file strings.Builder
	file.WriteString(accounts(t, bcrypt.MinCost))
	for i := range count {
		salt := rand.Text() + rand.Text() + rand.Text()
		fmt.Fprintf(&file, "  - name: device-%06d\n    password-hash: $2a$10$%s\n    groups: [shop]\n", i, salt[:53])
	}
	cfg := configure(t, file.String())
	began := time.Now()
	s := mustStart(t, cfg)
	t.Log("the first start took", time.Since(began))
	if first := s.keeper.History()[0]; first.Parts() < 2 {
		t.Errorf("the document has %d bytes", first.Bytes)
	}
	began = time.Now()
	must(t, editAndReload(t, s, strings.Replace(file.String(), "name: ann,", "name: bob,", 1)))
	t.Log("the edit took", time.Since(began))
	must(t, s.Close())
	file.Reset()

	must(t, os.WriteFile(cfg.ConfigFile, nil, 0o600))
	heapBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	heapBefore := heapBytes()
	began = time.Now()
	s = mustStart(t, cfg)
	t.Log("a start from the log took", time.Since(began))
	now, err := s.keeper.Read(soon(t), 0)
	must(t, err)
	t.Logf("the heap has grown by %d MiB, and the budget counts %d MiB for the settings", (heapBytes()-heapBefore)>>20, settings.MemoryBytes(now.Document)>>20)
	dial(t, s).as("bob", "bob", "secret")
	if got := len(s.keeper.Current().Users); got != count+4 {
		t.Errorf("there are %d users", got)
	}
}
