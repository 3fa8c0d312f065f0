//go:build interop && linux

package soak

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	_ "github.com/keelmq/keelmq/server" // so that a change to the broker is not hidden by go test's cache
)

var (
	duration = flag.Duration("duration", 4*time.Second, "how long the clients come and go")
	seed     = flag.Uint64("seed", 1, "for what the clients choose to do")
)

const (
	// patience is far more than anything should take.
	patience = time.Minute
	// longRun is the shortest whose quarters can be compared.
	longRun = 5 * time.Minute
	// A small memory setting lets the caches fill early.
	configuration = "memory: 128 MiB\nlimits: {dedup-keys: 1000}\n"
)

func TestBrokerStaysFlatWhileClientsComeAndGo(t *testing.T) {
	dir, stompAddr, httpAddr := t.TempDir(), testbroker.FreeAddr(), testbroker.FreeAddr()
	file, data := filepath.Join(dir, "keelmq.yaml"), filepath.Join(dir, "data")
	must(t, os.WriteFile(file, []byte(configuration), 0o600))
	broker, err := testbroker.KeelMQ(dir, "--config", file, "--data", data, "--stomp", stompAddr, "--http", httpAddr)
	must(t, err)
	if *duration >= longRun {
		t.Setenv("GODEBUG", "gctrace=1")
	}
	must(t, broker.Start())
	t.Cleanup(func() {
		broker.Kill()
		if log := broker.Log(); t.Failed() {
			t.Logf("the end of the broker's log:\n%s", log[max(0, len(log)-4000):])
		}
	})
	gauges, book := &gauges{t: t, broker: broker, url: "http://" + httpAddr + "/metrics", data: data}, newLedger(t)
	fresh := gauges.read()
	if *duration >= longRun {
		must(t, fillProducerHistory(broker.Addr))
		t.Logf("remembering all the producers it may took the live heap to %.0f MiB", gauges.read().get(t, liveHeap)/mib)
	}

	// One client stays throughout. It answers questions, and its first messages wait until the end.
	resident := &goClient{book: book}
	must(t, resident.connect(t.Context(), broker.Addr, "resident"))
	resident.answerQuestions()
	for i := range 100 {
		m := message{to: parked, label: fmt.Sprint("parked-", i), padding: 1000}
		must(t, resident.send(m))
		book.confirmed(m)
	}

	java := startJava(t, book)
	var visitors []*visitor
	for i := range uint64(2) {
		for kind, c := range []struct {
			name, addr string
			client
		}{{"java", broker.Addr, java.newClient()}, {"go", broker.Addr, &goClient{book: book}}, {"stomp", stompAddr, &stompClient{book: book}}} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			relay := testbroker.NewRelay(listener, c.addr)
			t.Cleanup(relay.Close)
			visitors = append(visitors, &visitor{
				name: fmt.Sprint(c.name, i), client: c.client, relay: relay, book: book, random: rand.New(rand.NewPCG(*seed, 2*uint64(kind)+i)),
			})
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), *duration)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for _, v := range visitors {
		running.Go(func() {
			if err := v.run(ctx); err != nil {
				t.Errorf("%s: %v", v.name, err)
				cancel()
			}
		})
	}
	samples := gauges.sample(ctx)
	running.Wait()
	if t.Failed() {
		return
	}

	for _, queue := range []string{work, deadLetters, parked} {
		must(t, resident.listen(source{from: queue}))
	}
	book.wantAllArrived()
	must(t, resident.close())
	for _, v := range visitors {
		t.Logf("%s made %d visits, of which %d were cut", v.name, v.visits, v.cuts)
	}
	gauges.wantAtRest(fresh)
	if *duration >= longRun {
		wantFlat(t, samples)
	}
}

// fillProducerHistory has as many producers send and vanish as the broker remembers.
func fillProducerHistory(addr string) error {
	const remembered = 32768
	var group errgroup.Group
	group.SetLimit(4)
	for range remembered {
		group.Go(func() error {
			p, err := wiretest.Dial(addr)
			if err != nil {
				return err
			}
			defer p.Close()
			producer, err := p.NewProducer()
			if err != nil {
				return err
			}
			// A reset spares the ports that would wait in TIME_WAIT.
			if err := p.Conn.(*net.TCPConn).SetLinger(0); err != nil {
				return err
			}
			return p.Call(producer.Message(openwire.Destination{Kind: openwire.Topic, Name: "unheard"}, nil))
		})
	}
	return group.Wait()
}

var quiet = keelmq.WithLogger(slog.New(slog.DiscardHandler))

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
