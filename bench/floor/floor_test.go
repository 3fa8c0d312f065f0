package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/tools/workload"
)

// asFloor makes the test binary run the command, which needs a process to itself.
const asFloor = "FLOOR_TEST_SERVE"

func TestMain(m *testing.M) {
	if os.Getenv(asFloor) != "" {
		main()
	}
	m.Run()
}

func start(t *testing.T) (client *keelmq.Client, url, dir string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	url, dir = fmt.Sprintf("failover:(tcp://127.0.0.1:%d)", port), t.TempDir()
	cmd := exec.CommandContext(t.Context(), os.Args[0], dir, fmt.Sprint(port))
	cmd.Env, cmd.Stderr = append(os.Environ(), asFloor+"=1"), os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	if client, err = keelmq.New(url, keelmq.WithLogger(slog.New(slog.DiscardHandler))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	if err := client.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	return client, url, dir
}

// The 70,000 bodies take the journal around its end, and their acknowledgements get the consumers parked.
func TestEveryMessageArrivesOnce(t *testing.T) {
	_, url, _ := start(t)
	queue := &workload.OpenWire{URL: url, Logger: slog.New(slog.DiscardHandler), Separate: true}
	if err := queue.Open(t.Context()); err != nil {
		t.Fatal(err)
	}
	_, err := workload.Run(t.Context(), queue, workload.Config{
		Senders: 3, InFlight: 500, Consumers: 2, BodyBytes: 1024, Count: 70_000, Timeout: time.Minute,
	})
	if err := errors.Join(err, queue.Close(t.Context())); err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsConfirmedIsInTheJournal(t *testing.T) {
	client, _, dir := start(t)
	queue := keelmq.Queue("orders")
	inJournal := func(body []byte) bool {
		journal, err := os.ReadFile(filepath.Join(dir, "journal"))
		if err != nil {
			t.Fatal(err)
		}
		return bytes.Contains(journal, body)
	}
	alone, committed := []byte(rand.Text()), []byte(rand.Text())
	if err := client.Send(t.Context(), queue, keelmq.Bytes(alone)); err != nil || !inJournal(alone) {
		t.Errorf("a send returned %v, or its message is not in the journal", err)
	}
	err := client.Transact(t.Context(), func(ctx context.Context, tx *keelmq.Tx) error {
		return tx.Send(ctx, queue, keelmq.Bytes(committed))
	})
	if err != nil || !inJournal(committed) {
		t.Errorf("a commit returned %v, or its message is not in the journal", err)
	}
}
