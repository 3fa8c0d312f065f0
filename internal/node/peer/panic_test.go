package peer

import (
	"log/slog"
	"net"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// brokenLog panics at every line.
type brokenLog struct{}

func (brokenLog) Write([]byte) (int, error) { panic("a planted bug") }

func TestPanicOfAConnectionReachesTheGuard(t *testing.T) {
	for caller, provoke := range map[string]func(*Transport){
		"(*Transport).accept": func(node *Transport) {
			socket := must(net.Dial("tcp", node.Self().Address))
			t.Cleanup(func() { socket.Close() })
			must(socket.Write([]byte(strings.Repeat("not a peer", 100))))
		},
		"(*link).run": func(node *Transport) {
			other := start(t, 2, nil)
			other.Enter(2)
			node.SetMembers([]raftlog.Member{member(node), member(other)}, nil)
		},
	} {
		var caught atomic.Bool
		provoke(start(t, 1, func(cfg *Config) {
			cfg.Logger = slog.New(slog.NewTextHandler(brokenLog{}, nil))
			cfg.Guard = func(f func()) {
				defer func() {
					if recover() != nil && strings.Contains(string(debug.Stack()), caller) {
						caught.Store(true)
					}
				}()
				f()
			}
		}))
		eventually(t, "the panic of "+caller+" is caught", caught.Load)
	}
}
