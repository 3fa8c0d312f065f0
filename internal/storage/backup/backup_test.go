package backup_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/backup"
	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/store"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func restored(t *testing.T, stream []byte) *broker {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "restored")
	_, err := backup.Restore(t.Context(), bytes.NewReader(stream), vfs.Default, dir, nil)
	must(t, err)
	return start(t, dir)
}

func (b *broker) withProperty(queue, text, name string, value primitive.Value) (m *openwire.Message) {
	m = b.producer.Message(wiretest.Queue(queue), []byte(text))
	var err error
	m.Properties, err = primitive.AppendMap(nil, primitive.Map{name: value})
	must(b.t, err)
	return m
}

func TestRestoredBrokerHoldsAllThatTheOriginalDid(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	prices := openwire.Destination{Kind: openwire.Topic, Name: "prices"}
	subscribe := func(b *broker) openwire.ConsumerID {
		id := openwire.ConnectionID("subscriber")
		must(t, b.Peer.Close())
		var err error
		b.Peer, err = wiretest.Negotiate(b.OpenWireAddr(), 0)
		must(t, err)
		b.ID = id
		must(t, b.LogIn())
		b.producer, err = b.NewProducer()
		must(t, err)
		consumer := openwire.ConsumerID{ConnectionID: id, SessionID: -1, Value: 99}
		must(t, b.Call(&openwire.ConsumerInfo{ConsumerID: consumer, Destination: prices, SubscriptionName: "s", PrefetchSize: 1}))
		return consumer
	}
	must(t, b.Call(&openwire.RemoveInfo{ObjectID: subscribe(b)}))
	must(t, b.Call(b.producer.Message(prices, []byte("price"))))
	small, large, shared := b.fill("small", 0, 300, 10), b.fill("large", 0, 2, 1<<20+5), b.fill("one,two", 0, 5, 1000)
	b.fill("consumed", 0, 10, 10)
	b.takeAll("consumed")
	must(t, b.Call(b.withProperty("later", "later", "AMQ_SCHEDULED_DELAY", primitive.Long(3_600_000))))
	must(t, b.Call(b.withProperty("keyed", "first", "_AMQ_DUPL_ID", primitive.String("k"))))

	// A prepared branch has sent one message and acknowledged another.
	xid := openwire.TransactionID{XA: true, FormatID: 1, GlobalTransactionID: "g", BranchQualifier: "b"}
	b.fill("xa.in", 0, 1, 1)
	_, err := b.Subscribe(wiretest.Queue("xa.in"), 1)
	must(t, err)
	d, err := b.Receive()
	must(t, err)
	ack, out := wiretest.Ack(d, openwire.AckStandard), b.producer.Message(wiretest.Queue("xa.out"), []byte("out"))
	ack.TransactionID, out.TransactionID = xid, xid
	for _, cmd := range []openwire.Command{&openwire.TransactionInfo{TransactionID: xid}, ack, out, &openwire.TransactionInfo{TransactionID: xid, Operation: openwire.TxPrepare}} {
		must(t, b.Call(cmd))
	}

	stream := b.backUp()
	if m, err := backup.Verify(t.Context(), bytes.NewReader(stream), nil); err != nil || m.Messages != 317 || m.Broker != "localhost" {
		t.Errorf("the backup is %+v, %v", m, err)
	}
	r := restored(t, stream)
	r.stop()
	r = start(t, r.dir)
	consumer := subscribe(r)
	if d := r.receive(); string(d.Message.Content) != "price" || d.RedeliveryCounter != 1 {
		t.Errorf("the subscription has %q, redelivered %d times", d.Message.Content, d.RedeliveryCounter)
	}
	must(t, r.Call(&openwire.RemoveInfo{ObjectID: consumer}))
	r.producer.Sequence = 10_000 // the earlier numbers of this connection are remembered
	must(t, r.Call(&openwire.TransactionInfo{TransactionID: xid, Operation: openwire.TxCommitTwoPhase}))
	must(t, r.Call(r.withProperty("keyed", "repeat", "_AMQ_DUPL_ID", primitive.String("k"))))
	for queue, bodies := range map[string][]string{
		"small": small, "large": large, "one": shared, "two": shared, "consumed": nil, "keyed": {"first"}, "xa.in": nil, "xa.out": {"out"},
	} {
		r.want(queue, bodies)
	}
	r.stop()
	b.stop()
	if f := check(t, r.dir); len(f.Damage) > 0 || len(f.Holdings) != 1 || f.Holdings[0].Name != "schedule" {
		t.Errorf("what is left is %+v, want the scheduled message", f)
	}
	if was, is := identityOf(t, b.dir), identityOf(t, r.dir); was.RaftID == is.RaftID || was.ClusterID == is.ClusterID {
		t.Errorf("the identity is still %+v", is)
	}
}

func TestRestoredDirectoryCannotPassForAnEmptyNode(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, err := backup.Restore(t.Context(), bytes.NewReader(start(t, t.TempDir()).backUp()), vfs.Default, dir, nil)
	must(t, err)
	r, err := store.OpenReader(vfs.Default, filepath.Join(dir, "store"))
	must(t, err)
	applied, _ := r.Applied()
	must(t, r.Close())
	log, err := raftlog.Open(raftlog.Config{
		FS: vfs.Default, Dir: filepath.Join(dir, "journal"), ID: identityOf(t, dir).RaftID, Applied: raftlog.Applied(applied), Join: true,
	})
	must(t, err)
	defer log.Close()
	if status := log.Status(); status.Term == 0 || len(status.Members) != 1 {
		t.Errorf("its log is %+v, want that of a lone broker", status)
	}
}

func identityOf(t *testing.T, path string) datadir.Identity {
	dir, err := datadir.Open(vfs.Default, path)
	must(t, err)
	defer dir.Close()
	id, err := dir.Identity("", strings.NewReader(""))
	must(t, err)
	return id
}

func TestBackupUnderLoadHoldsEveryConfirmedMessageAndWholeTransactions(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	sender := connect(t, b.Server, b.dir)
	var confirmed atomic.Int64
	var stop atomic.Bool
	sending, failure := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for i := 0; err == nil && !stop.Load(); i++ {
			tx := openwire.TransactionID{ConnectionID: sender.ID, Value: int64(i + 1)}
			err = sender.Post(&openwire.TransactionInfo{TransactionID: tx})
			for _, queue := range []string{"debit", "credit"} {
				m := sender.producer.Message(wiretest.Queue(queue), []byte(body(i, 600)))
				m.TransactionID = tx
				err = errors.Join(err, sender.Post(m))
			}
			err = errors.Join(err, sender.Call(&openwire.TransactionInfo{TransactionID: tx, Operation: openwire.TxCommitOnePhase}))
			if confirmed.Add(1) == 50 {
				close(sending)
			}
		}
		failure <- err
	}()
	select {
	case <-sending:
	case err := <-failure:
		t.Fatal(err)
	}
	before := int(confirmed.Load())
	stream := b.backUp()
	stop.Store(true)
	must(t, <-failure)

	r := restored(t, stream)
	debits := r.takeAll("debit")
	if r.want("credit", debits); len(debits) < before {
		t.Errorf("the backup has %d transactions, and %d were confirmed before it", len(debits), before)
	}
	for i, got := range debits {
		if got != body(i, 600) {
			t.Fatalf("message %d is %.8s", i, got)
		}
	}
}

func TestSlowBackupHoldsUpOnlyOtherBackups(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	sent := b.fill("q", 0, 24, 1<<20) // more than the sockets hold
	slow := requestBackup(t, b.HTTPAddr())
	defer slow.Body.Close()
	second := requestBackup(t, b.HTTPAddr())
	if second.Body.Close(); second.StatusCode != http.StatusConflict {
		t.Errorf("a second backup got %s", second.Status)
	}
	b.want("q", sent)
	stream, err := io.ReadAll(slow.Body)
	must(t, err)
	restored(t, stream).want("q", sent)
	if left, err := os.ReadDir(filepath.Join(b.dir, "outgoing")); err != nil || len(left) > 0 {
		t.Errorf("the broker kept %v, %v", left, err)
	}
}

func TestBackupTakesTheRightToAdministerEverything(t *testing.T) {
	t.Parallel()
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	file := filepath.Join(t.TempDir(), "keelmq.yaml")
	must(t, os.WriteFile(file, []byte(strings.ReplaceAll(`
groups:
  - {name: all, admin: &all [queue://>, topic://>], read: *all}
  - {name: queues, read: *all, write: *all, admin: [queue://>]}
  - {name: topics, read: *all, write: *all, admin: [topic://>, shop.>]}
users:
  - {name: root, password-hash: HASH, groups: all}
  - {name: ann, password-hash: HASH, groups: queues}
  - {name: bob, password-hash: HASH, groups: topics}
`, "HASH", string(hash))), 0o600))
	s := startServer(t, t.TempDir(), file)
	for login, want := range map[string]int{"": 401, "ann:secret@": 403, "bob:secret@": 403, "root:secret@": 200} {
		response := requestBackup(t, login+s.HTTPAddr())
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%q got %s, want %d", login, response.Status, want)
		}
	}
}

func TestEveryCutAndEveryChangedByteIsFound(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	b.fill("q", 0, 3, 20)
	stream := b.backUp()
	for i := range stream {
		changed := slices.Clone(stream)
		changed[i] ^= 1 << (i % 8)
		for what, bad := range map[string][]byte{"cut": stream[:i], "change": changed} {
			if _, err := backup.Verify(t.Context(), bytes.NewReader(bad), nil); err == nil {
				t.Errorf("a %s at byte %d of %d passed", what, i, len(stream))
			}
		}
	}
	for want, bad := range map[string]string{
		"is empty": "", "gzip": "\x1f\x8b\x08", "newer KeelMQ": "KeelMQ backup 3\n", "not a KeelMQ backup": `{"code":"denied"}`,
		"other data follows": string(stream) + string(stream),
	} {
		_, err := backup.Verify(t.Context(), strings.NewReader(bad), nil)
		wantError(t, err, want)
	}
}

func TestRestoreNeverOverwritesAndLeavesNoHalf(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	sent := b.fill("q", 0, 50, 20)
	stream := b.backUp()
	b.stop()
	before := fingerprint(t, b.dir)
	_, err := backup.Restore(t.Context(), bytes.NewReader(stream), vfs.Default, b.dir, nil)
	if wantError(t, err, "never overwritten"); fingerprint(t, b.dir) != before {
		t.Error("the directory changed")
	}

	dir := t.TempDir()
	_, err = backup.Restore(t.Context(), bytes.NewReader(stream[:len(stream)-1]), vfs.Default, dir, nil)
	wantError(t, err, "cut short")
	// This is what a killed restore leaves.
	must(t, os.Mkdir(filepath.Join(dir, "store.partial"), 0o700))
	_, err = datadir.Open(vfs.Default, dir)
	wantError(t, err, "store.partial")
	_, err = backup.Restore(t.Context(), bytes.NewReader(stream), vfs.Default, dir, nil)
	must(t, err)
	start(t, dir).want("q", sent)
}

func TestRestoreIsOnDiskWhenItReturns(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	sent := b.fill("q", 0, 50, 2000)
	disk := vfs.NewCrashableMem()
	_, err := backup.Restore(t.Context(), bytes.NewReader(b.backUp()), disk, "/data", nil)
	must(t, err)
	dir := filepath.Join(t.TempDir(), "data")
	_, err = vfs.Clone(disk.CrashClone(vfs.CrashCloneCfg{}), vfs.Default, "/data", dir)
	must(t, err)
	start(t, dir).want("q", sent)
}
