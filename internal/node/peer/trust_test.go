package peer

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

const oldSecret, newSecret = "the secret of last year", "the secret of this year"

func TestOneSecretInCommonIsEnough(t *testing.T) {
	credentials := map[string]Credentials{
		"old": must(Secret(oldSecret)), "new": must(Secret(newSecret + "\r\n")),
		"old new": must(Secret(oldSecret + "\n---\n" + newSecret)), "new old": must(Secret("---\r\n" + newSecret + "\r\n --- \r\n\r\n" + oldSecret + "\r\n")),
		// Without the separator, two lines are one secret.
		"lines": must(Secret(oldSecret + "\n" + newSecret)),
	}
	for has, own := range credentials {
		node := start(t, 1, func(cfg *Config) { cfg.Credentials = own })
		for shows, caller := range credentials {
			_, err := Ask(t.Context(), caller, node.Self().Address, Request{Op: Describe})
			if common := has == shows || strings.Contains(has, shows) || strings.Contains(shows, has) || len(has)+len(shows) == 14; !common {
				wantError(t, err, Mismatch, "different cluster secrets")
			} else if err != nil {
				t.Errorf("a node with %q refused %q: %v", has, shows, err)
			}
		}
	}
}

func TestAnUnusableFileLeavesTheSecretInUse(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "has 0 bytes",
		oldSecret + "\n---\nshort":             "has 5 bytes",
		oldSecret + "\n" + newSecret:           "three dashes",
		strings.Repeat(newSecret+"\n---\n", 5): "the limit is 4",
	} {
		var log strings.Builder
		f := &secretFile{read: func() (string, error) { return text, nil }, logger: slog.New(slog.NewTextHandler(&log, nil))}
		must(f.load(oldSecret))
		before := f.keys.Load()
		f.reload()
		f.reload()
		if got := log.String(); f.keys.Load() != before || strings.Count(got, want) != 1 || strings.Contains(got, "secret of") {
			t.Errorf("%q: the keys changed: %t, and the log has %q", text, f.keys.Load() != before, got)
		}
	}
}

// rotation is the credentials of one node. Each call of next takes one step, and the last removes the old credentials.
type rotation struct {
	Credentials
	next  func()
	steps int
}

func rotatingSecret(*testing.T) func() rotation {
	texts := []string{oldSecret, oldSecret + "\n---\n" + newSecret, newSecret}
	return func() rotation {
		var step atomic.Int32
		f := &secretFile{read: func() (string, error) { return texts[step.Load()], nil }, logger: slog.New(slog.DiscardHandler)}
		must(f.load(oldSecret))
		return rotation{Credentials{sharedSecret, f.config, f.trusts}, func() {
			step.Add(1)
			f.reading.Lock()
			defer f.reading.Unlock()
			f.reload()
		}, 2}
	}
}

func rotatingAuthority(t *testing.T) func() rotation {
	old, next := testcert.Authority(t), testcert.Authority(t)
	pool := func(authorities ...*testcert.Cert) *x509.CertPool {
		p := x509.NewCertPool()
		for _, a := range authorities {
			p.AppendCertsFromPEM(must(os.ReadFile(a.CertFile)))
		}
		return p
	}
	before, after := old.Issue(t, "node").Certificate, next.Issue(t, "node").Certificate
	own, pools := []tls.Certificate{before, before, after, after}, []*x509.CertPool{pool(old), pool(old, next), pool(old, next), pool(next)}
	return func() rotation {
		var step atomic.Int32
		return rotation{Certificates(func() (tls.Certificate, *x509.CertPool) {
			i := step.Load()
			return own[i], pools[i]
		}), func() { step.Add(1) }, 3}
	}
}

func callerConn(t *Transport, id ID) *conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.callers[id]; c != nil {
		return c.conn
	}
	return nil
}

// A follower starts an election when its leader hangs up, so a rotation must never look like that.
func TestRotationReplacesConnectionsWithoutAHangUp(t *testing.T) {
	for name, kind := range map[string]func(*testing.T) func() rotation{"secret": rotatingSecret, "authority": rotatingAuthority} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newRotation := kind(t)
			ra, rb, stale := newRotation(), newRotation(), newRotation()
			a := start(t, 1, func(cfg *Config) { cfg.Credentials = ra.Credentials })
			b := start(t, 2, func(cfg *Config) { cfg.Credentials = rb.Credentials })
			left := start(t, 3, func(cfg *Config) { cfg.Credentials = stale.Credentials })
			connect(t, a, b)
			connect(t, b, a)
			connect(t, left, a)
			atA, atB := callerConn(a, 2), callerConn(b, 1)
			for range ra.steps - 1 {
				ra.next()
				rb.next()
			}
			ra.next()
			eventually(t, "both connections are new, and the node with the old credentials is shut out", func() bool {
				nowAtA, nowAtB := callerConn(a, 2), callerConn(b, 1)
				return nowAtA != nil && nowAtA != atA && nowAtB != nil && nowAtB != atB && callerConn(a, 3) == nil && left.Mismatch(1) != nil
			})
			rb.next()
			for _, pair := range [][2]*Transport{{a, b}, {b, a}} {
				from, to := pair[0], pair[1]
				eventually(t, "a message arrives", func() bool {
					from.Send(message(from.Self().ID, to.Self().ID, nil))
					var got Arrivals
					if to.Take(&got); len(got.HungUp) > 0 {
						t.Errorf("node %s was told that %v hung up", to.Self().Name, got.HungUp)
					}
					return len(got.Messages) > 0
				})
			}
		})
	}
}
