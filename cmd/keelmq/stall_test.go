//go:build linux && interop

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/watchdog"
)

const stallTimeout = 2 * time.Second

func watchedIn(t *testing.T, dir string, flags ...string) *process {
	return serveIn(t, dir, append(flags, "--watchdog-timeout", stallTimeout.String())...)
}

// inject has strace tamper with a system call of a running process, until the result is stopped.
func (p *process) inject(call, fault string) *process {
	p.t.Helper()
	strace := newProcess(p.t, "strace", "-f", "-e", "trace="+call, "-e", "inject="+call+":"+fault, "-p", strconv.Itoa(p.Process.Pid))
	strace.start().await(`attached with \d+ threads`)
	return strace
}

// sendInBackground returns the outcome, to come, of one send.
func sendInBackground(t *testing.T, client *keelmq.Client, text string) func() error {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- client.Send(ctx, orders, keelmq.Text(text)) }()
	return func() error {
		cancel()
		return <-result
	}
}

// awaitEnd returns once the broker's threads start to exit. strace would hold the one
// that it delays, and with it the exit status, to the end of the delay.
func awaitEnd(strace *process) {
	strace.t.Helper()
	strace.await(`\+\+\+ exited with`)
	strace.kill()
}

func TestABlockedSyncHaltsWithinTwiceTheTimeoutAndNamesTheJournal(t *testing.T) {
	dir := t.TempDir()
	broker := watchedIn(t, dir).start()
	client, advised := broker.client(), make(chan map[string]any, 10)
	sendAll(t, client, "confirmed")
	subscribed, ready := context.WithCancel(soon(t))
	go client.Consume(t.Context(), keelmq.Topic("ActiveMQ.Advisory.Watchdog"), func(_ context.Context, m *keelmq.Message) error { //nolint:errcheck // the broker dies under it
		advised <- m.Properties
		return nil
	}, keelmq.OnSubscribed(ready))
	<-subscribed.Done()

	strace, start := broker.inject("fdatasync", "delay_enter=100s"), time.Now()
	outcome := sendInBackground(t, client, "stuck")
	awaitEnd(strace)
	took := time.Since(start)
	if t.Logf("halted after %v", took); took > 2*stallTimeout {
		t.Errorf("halted after %v", took)
	}
	broker.wantExit(watchdog.ExitStatus)
	broker.await(`stalled" component=journal path=sync`)
	broker.await(`\nkeelmq: .*"journal" is stuck.*\n\z`)
	if first := broker.await(`(?s)\ngoroutine \d+ (.*?)\n\n`); !strings.Contains(first, "internal/storage/journal") {
		t.Errorf("the dump starts with\n%s", first)
	}
	if outcome() == nil {
		t.Error("a send was confirmed without a sync")
	}
	select {
	case got := <-advised:
		if got["component"] != "journal" {
			t.Errorf("the advisory has %v", got)
		}
	case <-time.After(10 * time.Second):
		t.Error("no advisory came")
	}

	broker = watchedIn(t, dir).start()
	broker.await(`stuck in an earlier run.*journal.*last-stall.txt`)
	if got := queuedTexts(t, broker.client()); !slices.Contains(got, "confirmed") {
		t.Errorf("the queue holds %q", got)
	}
}

func TestAShutdownThatOverrunsHalts(t *testing.T) {
	broker := watchedIn(t, t.TempDir(), "--watchdog-policy", "Shutdown").start()
	client := broker.client()
	strace := broker.inject("fdatasync", "delay_enter=100s")
	outcome := sendInBackground(t, client, "stuck")
	awaitEnd(strace)
	broker.wantExit(watchdog.ExitStatus)
	if outcome() == nil {
		t.Error("a send was confirmed without a sync")
	}
	broker.await(`shutdown did not finish`)
}

func TestAHaltNeedsNeitherStandardErrorNorTheDisk(t *testing.T) {
	unread, full, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	defer full.Close()
	must(t, full.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := full.Write(make([]byte, 16<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the pipe did not fill: %v", err)
	}
	address := testbroker.FreeAddr()
	broker := watchedIn(t, t.TempDir(), "--openwire", address)
	broker.Stderr = full
	broker.start()
	client := clientOf(t, address)
	for client.Ping(soon(t)) != nil && broker.running() {
		time.Sleep(10 * time.Millisecond)
	}
	// The stall report is renamed into place.
	strace := broker.inject("fdatasync,/^rename", "delay_enter=100s")
	start := time.Now()
	outcome := sendInBackground(t, client, "stuck")
	if awaitEnd(strace); time.Since(start) > 30*time.Second {
		t.Errorf("halted after %v", time.Since(start))
	}
	broker.wantExit(watchdog.ExitStatus)
	if outcome() == nil {
		t.Error("a send was confirmed without a sync")
	}
}

func TestLogPolicyKeepsFeedingSystemdWhileTheDiskIsStuck(t *testing.T) {
	manager := newSystemd(t)
	broker := watchedIn(t, t.TempDir(), "--watchdog-policy", "log").with(manager.variables()...).start()
	client := broker.client()
	strace := broker.inject("fdatasync", "delay_enter=100s")
	confirmation, err := client.SendAsync(soon(t), orders, keelmq.Text("late"))
	must(t, err)
	broker.await(`stalled" component=journal`)
	for manager.next(time.Millisecond) != "" { // these may be from before the stall
	}
	manager.want("WATCHDOG=1", "WATCHDOG=1", "WATCHDOG=1")
	strace.kill()
	broker.await(`recovered" component=journal`)
	must(t, confirmation.Wait(soon(t)))
}

func TestAFailedSyncStopsTheBrokerAndConfirmsNothing(t *testing.T) {
	dir := t.TempDir()
	broker := serveIn(t, dir).start()
	client := broker.client()
	sendAll(t, client, "confirmed")
	// Only the first fails, so a broker that tried again would get through.
	broker.inject("fdatasync", "error=EIO:when=1")
	outcome := sendInBackground(t, client, "refused")
	broker.wantExit(1)
	broker.await(`\nkeelmq: .*input/output error.*\n\z`)
	if outcome() == nil {
		t.Error("a send was confirmed although its sync failed")
	}
	if got := queuedTexts(t, serveIn(t, dir).start().client()); !slices.Contains(got, "confirmed") {
		t.Errorf("the queue holds %q", got)
	}
}

// saturate keeps the broker's journal busy until the result is called. It counts the confirmations.
func saturate(t *testing.T, broker *process, confirmed *atomic.Int64) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	for i := range 4 {
		client, queue := broker.client(), keelmq.Queue(fmt.Sprint("load", i))
		workers.Go(func() {
			_ = client.Consume(ctx, queue, func(context.Context, *keelmq.Message) error { return nil }) // it is only load
		})
		for range 16 {
			workers.Go(func() {
				for m := keelmq.Bytes(make([]byte, 16<<10)); ctx.Err() == nil; {
					if client.Send(ctx, queue, m) == nil {
						confirmed.Add(1)
					}
				}
			})
		}
	}
	return func() { cancel(); workers.Wait() }
}

func (p *process) wantNeverStalled() {
	p.t.Helper()
	if strings.Contains(p.log.String(), "watchdog") || !p.running() {
		p.t.Fatalf("the watchdog tripped:\n%.5000s", &p.log)
	}
	sendAll(p.t, p.client(), "alive")
}

func TestSaturationOfASlowDiskAndAPauseDoNotTripTheWatchdog(t *testing.T) {
	broker := watchedIn(t, t.TempDir()).start()
	var confirmed atomic.Int64
	defer saturate(t, broker, &confirmed)()
	wantProgressOver := func(d time.Duration) {
		t.Helper()
		before := confirmed.Load()
		time.Sleep(d)
		if broker.wantNeverStalled(); confirmed.Load() == before {
			t.Fatal("there was no load")
		}
	}
	wantProgressOver(2 * stallTimeout)
	// With syncs this slow, the pause all but certainly begins inside one.
	broker.inject("fdatasync", "delay_enter=200ms")
	wantProgressOver(2 * stallTimeout)
	must(t, broker.Process.Signal(syscall.SIGSTOP))
	time.Sleep(2 * stallTimeout)
	must(t, broker.Process.Signal(syscall.SIGCONT))
	wantProgressOver(stallTimeout)
}

func TestAHugeRollbackDoesNotTripTheWatchdog(t *testing.T) {
	broker := watchedIn(t, t.TempDir()).start()
	raw, err := wiretest.Dial(broker.address())
	must(t, err)
	defer raw.Close()
	must(t, raw.SetDeadline(time.Now().Add(5*time.Minute)))
	producer, err := raw.NewProducer()
	must(t, err)
	tx, body := openwire.TransactionID{ConnectionID: raw.ID, Value: 1}, make([]byte, 100)
	must(t, raw.Call(&openwire.TransactionInfo{ConnectionID: raw.ID, TransactionID: tx, Operation: openwire.TxBegin}))
	for range 1_000_000 {
		m := producer.Message(wiretest.Queue("orders"), body)
		m.TransactionID = tx
		must(t, raw.Post(m))
	}
	must(t, raw.Call(&openwire.TransactionInfo{ConnectionID: raw.ID, TransactionID: tx, Operation: openwire.TxRollback}))
	if raw.Pending() > 0 {
		t.Fatal("some sends were refused")
	}
	// The rollback goes on after its answer, and a stall in it would need this long to show.
	time.Sleep(2 * stallTimeout)
	broker.wantNeverStalled()
	wantQueued(t, broker.client(), "alive")
}

func TestALongRecoveryDoesNotTripTheWatchdog(t *testing.T) {
	dir, texts := t.TempDir(), slices.Repeat([]string{strings.Repeat("x", 256<<10)}, 160)
	// With this much memory the store holds all of it back, so the next start replays it from the journal.
	broker := serveIn(t, dir, "--memory", "4G").start()
	sendAll(t, broker.client(), texts...)
	broker.kill()

	broker = watchedIn(t, dir)
	strace, err := exec.LookPath("strace")
	must(t, err)
	broker.Path = strace
	broker.Args = append([]string{"strace", "-f", "--seccomp-bpf", "-o", os.DevNull,
		"-e", "trace=pread64", "-e", "inject=pread64:delay_enter=20ms"}, broker.Args...)
	start := time.Now()
	client := broker.start().client()
	took := time.Since(start)
	// The journal is read twice, to check it and to replay it. Each segment takes longer than the watchdog's timeout.
	if t.Logf("recovered in %v", took); took < 4*stallTimeout {
		t.Errorf("the recovery took only %v, which proves nothing", took)
	}
	broker.wantNeverStalled()
	wantQueued(t, client, append(texts, "alive")...)
}
