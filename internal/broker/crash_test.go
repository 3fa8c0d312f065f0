package broker_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

func TestCrashAtEveryWriteAndSyncLosesNothing(t *testing.T) {
	t.Parallel()
	c := &crashTest{kept: []int{0, 30, 60, 90, 100}}
	if err := c.run(t, func(fs vfs.FS) vfs.FS { return fs }); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d crashes, each followed by another during recovery", c.checked)
	if c.checked < 100 || c.flaggedRepeats == 0 || c.inDoubt == 0 {
		t.Errorf("the workload is too tame: %d crashes, %d flagged repeats, %d branches in doubt", c.checked, c.flaggedRepeats, c.inDoubt)
	}
}

func TestCrashTestFailsWithoutSyncs(t *testing.T) {
	t.Parallel()
	c := &crashTest{kept: []int{0}}
	if err := c.run(t, func(fs vfs.FS) vfs.FS { return neverSyncs{fs} }); !errors.Is(err, errLost) {
		t.Fatalf("got %v, want a lost message", err)
	}
}

var errLost = errors.New("a confirmed message is lost")

// A parcel is one copy of a message. A transaction or a poison ack moves it to
// another queue, and an ordinary ack consumes it.
type parcel struct {
	sequence int64
	// origin is the queue or subscription that it was first put in.
	origin string
}

type factKind uint8

const (
	sendConfirmed factKind = iota
	wasDelivered
	ackSent
	ackConfirmed
	moveConfirmed
)

// fact is something that a client has done or heard.
type fact struct {
	kind factKind
	parcel
}

// image is the disk after a power cut, with what clients knew at that moment.
type image struct {
	fs    *vfs.MemFS
	where string
	facts []fact
}

type crashTest struct {
	*rig
	// kept is the choices for the percentage of unsynced data that survives.
	kept []int

	// mu guards the next three, since Pebble writes from goroutines of its own.
	mu     sync.Mutex
	random *rand.Rand
	facts  []fact
	images []image

	conn     *session.Session
	producer *session.Sender
	sequence int64
	sizes    map[int64]int
	inboxes  []*inbox

	checked, flaggedRepeats, inDoubt int
}

type inbox struct {
	*session.Receiver
	held []model.Delivery
}

var (
	origins     = []string{"work", "first", "second"}
	crashClient = model.ConnInfo{ID: "app", ClientID: "app"}
)

func (c *crashTest) note(kind factKind, parcels ...parcel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range parcels {
		c.facts = append(c.facts, fact{kind, p})
	}
}

// beforeEachWrite calls f before anything that changes the disk or syncs it.
func (c *crashTest) beforeEachWrite(fs vfs.FS, f func(errorfs.Op)) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() != errorfs.OpIsRead && op.Kind != errorfs.OpFileClose {
			c.mu.Lock()
			defer c.mu.Unlock()
			f(op)
		}
		return nil
	}))
}

// cutPower is called with mu held, so no fact is added meanwhile.
func (c *crashTest) cutPower(fs *vfs.MemFS) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: c.kept[c.random.IntN(len(c.kept))], RNG: c.random})
}

func (c *crashTest) run(t *testing.T, wrap func(vfs.FS) vfs.FS) error {
	c.rig, c.random, c.sizes = newBroker(t), rand.New(rand.NewPCG(1, 1)), map[int64]int{}
	disk := vfs.NewCrashableMem()
	c.cfg.HoldBytes, c.cfg.SegmentBytes = 8<<10, 32<<10
	c.cfg.Broker.Limits.CacheBytes = 8 << 10
	c.cfg.FS = c.beforeEachWrite(wrap(disk), func(op errorfs.Op) {
		c.images = append(c.images, image{fs: c.cutPower(disk), where: fmt.Sprint("operation ", op.Kind, " on ", op.Path), facts: c.facts})
	})
	c.start(0)
	c.connect()
	choices := rand.New(rand.NewPCG(2, 2))
	for round := range 12 {
		c.work(round, choices)
		c.mu.Lock()
		images := c.images
		c.images = nil
		c.mu.Unlock()
		for _, image := range images {
			if err := c.check(image); err != nil {
				return fmt.Errorf("round %d, crash before %s: %w", round, image.where, err)
			}
		}
	}
	return nil
}

func subscribeTo(conn *session.Session, handle int, name string, prefetch int) (*session.Receiver, error) {
	spec := model.ConsumerSpec{Handle: model.Handle{Connection: "app", Value: int64(handle)}, Destination: destination(name), Prefetch: prefetch}
	if slices.Contains(origins[1:], name) {
		spec.Destination, spec.Subscription = destination("topic://news"), name
	}
	return conn.OpenReceiver(spec)
}

func (c *crashTest) connect() {
	c.inboxes = nil
	c.Call(func(b *broker.Broker) {
		var err error
		c.conn, err = session.Open(b, crashClient, output(func(d model.Delivery) bool {
			c.note(wasDelivered, parcelOf(d, origins[d.Consumer.Value]))
			in := c.inboxes[d.Consumer.Value]
			in.held = append(in.held, d)
			return true
		}))
		c.must(err)
		c.producer, err = c.conn.OpenSender(model.Handle{Connection: "app"}, model.Destination{})
		c.must(err)
		for i, origin := range origins {
			consumer, err := subscribeTo(c.conn, i, origin, 3)
			c.must(err)
			c.inboxes = append(c.inboxes, &inbox{Receiver: consumer})
		}
	})
}

// A message's type is its parcel's sequence, and the correlation id of one that a transaction moved is its origin.
func parcelOf(d model.Delivery, from string) parcel {
	sequence, _ := strconv.ParseInt(d.Message.Type, 10, 64)
	subscription, _ := primitive.Lookup(d.Message.Properties, "dlqSubscription")
	switch {
	case from == "moved":
		from = d.Message.CorrelationID
	case from == deadLetters && subscription.Kind() == primitive.KindString:
		from = subscription.Text()[len("app:"):]
	case from == deadLetters:
		from = "work"
	}
	return parcel{sequence, from}
}

func (c *crashTest) compose(to string, parcel int64) *model.Message {
	c.sequence++
	return &model.Message{Content: content(parcel, c.sizes[parcel]), Header: model.Header{
		ID:          model.MessageID{Producer: model.Handle{Connection: "app"}, Sequence: c.sequence},
		Destination: destination(to), Type: strconv.FormatInt(parcel, 10), Persistent: true,
	}}
}

// work is one round: sends, then one way of settling for each consumer, and sometimes a flush or a restart.
func (c *crashTest) work(round int, random *rand.Rand) {
	for i := range 4 {
		sequence := int64(len(c.sizes) + 1)
		c.sizes[sequence] = []int{0, 100, 600, 3000}[random.IntN(4)]
		if round == 10 && i == 0 {
			c.sizes[sequence] = record.PartBytes + 1
		}
		m, parcels := c.compose("work", sequence), []parcel{{sequence, "work"}}
		switch i {
		case 1:
			m.Destination, parcels = destination("work,topic://news"), append(parcels, parcel{sequence, "first"}, parcel{sequence, "second"})
		case 2:
			m.Properties = c.properties(primitive.Map{"AMQ_SCHEDULED_DELAY": primitive.Int(15)})
		case 3:
			m.Persistent, m.Destination, parcels = false, destination("transient"), nil
		}
		c.Call(func(*broker.Broker) {
			c.producer.Send(m, nil, session.Awaited, func(err error) { c.must(err); c.note(sendConfirmed, parcels...) })
		})
		c.Stir(random, 20)
	}
	c.Settle()
	for i, in := range c.inboxes {
		held := in.held[:min(len(in.held), 2)]
		in.held = in.held[len(held):]
		c.Call(func(*broker.Broker) { c.settle(in, origins[i], held, (round+i)%4) })
		c.Stir(random, 20)
	}
	c.Wait(10 * time.Millisecond)
	switch round {
	case 2, 4, 10:
		c.Flush()
	case 6:
		c.Stop()
		c.start(0)
		c.connect()
	}
}

func (c *crashTest) settle(in *inbox, origin string, held []model.Delivery, how int) {
	if len(held) == 0 {
		return
	}
	var parcels []parcel
	for _, d := range held {
		parcels = append(parcels, parcelOf(d, origin))
	}
	run := model.Range{Last: held[len(held)-1].Ref()}
	moved := func(err error) { c.must(err); c.note(moveConfirmed, parcels...) }
	switch how {
	case 0:
		c.note(ackSent, parcels...)
		c.must(in.AcceptRange(run, nil))
		c.conn.Confirm(func() { c.note(ackConfirmed, parcels...) })
	case 1:
		c.must(in.Reject(run, nil, model.Rejection{}))
		c.conn.Confirm(func() { moved(nil) })
	default:
		id := model.TxID{Local: c.sequence}
		if how == 3 {
			id = model.TxID{XA: true, XID: model.XID{Global: strconv.FormatInt(c.sequence, 10)}}
		}
		c.must(errors.Join(c.conn.Begin(id), in.AcceptRange(run, &id)))
		for _, p := range parcels {
			m := c.compose("moved", p.sequence)
			m.CorrelationID = origin
			c.producer.Send(m, &id, session.Awaited, c.must)
		}
		if id.XA {
			c.conn.Prepare(id, func(_ bool, err error) { moved(err) })
		}
		c.conn.Commit(id, id.XA, moved)
	}
}

// check recovers from an image, cuts the power again somewhere in that recovery, and audits both outcomes.
func (c *crashTest) check(first image) error {
	c.checked++
	var second *vfs.MemFS
	writes, recovering := 0, true
	cfg := c.cfg
	cfg.Now = c.Now()
	cfg.FS = c.beforeEachWrite(first.fs, func(errorfs.Op) {
		if writes++; recovering && c.random.IntN(writes) == 0 {
			second = c.cutPower(first.fs)
		}
	})
	err := c.audit(cfg, first.facts, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		recovering = false
	})
	if err != nil {
		return err
	}
	cfg.FS = second
	if err := c.audit(cfg, first.facts, func() {}); err != nil {
		return fmt.Errorf("and again during recovery: %w", err)
	}
	return nil
}

// audit commits what is in doubt, reads every queue, and compares that with the facts.
func (c *crashTest) audit(cfg sim.Config, facts []fact, recovered func()) (err error) {
	node, err := sim.Open(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	node.Wait(20 * time.Millisecond)
	if c.checked%4 == 0 {
		node.Flush()
	}
	recovered()
	type sighting struct {
		model.Delivery
		queue string
	}
	queues, found := slices.Concat(origins, []string{"moved", deadLetters}), map[parcel][]sighting{}
	node.Call(func(b *broker.Broker) {
		conn, err := session.Open(b, crashClient, output(func(d model.Delivery) bool {
			p := parcelOf(d, queues[d.Consumer.Value])
			found[p] = append(found[p], sighting{d, queues[d.Consumer.Value]})
			return true
		}))
		c.must(err)
		for _, xid := range conn.InDoubt() {
			c.inDoubt++
			conn.Commit(model.TxID{XA: true, XID: xid}, true, c.must)
		}
		for i, name := range queues {
			_, err := subscribeTo(conn, i, name, 1000)
			c.must(err)
		}
	})
	node.Settle()
	for _, f := range facts {
		if f.kind == sendConfirmed && len(found[f.parcel]) == 0 && !slices.Contains(facts, fact{ackSent, f.parcel}) {
			return fmt.Errorf("%w: %+v", errLost, f.parcel)
		}
	}
	for p, sightings := range found {
		s := sightings[0]
		repeat := s.queue == p.origin && slices.Contains(facts, fact{wasDelivered, p})
		switch {
		case len(sightings) > 1:
			return fmt.Errorf("%+v is in both %s and %s", p, s.queue, sightings[1].queue)
		case !bytes.Equal(s.Message.Content, content(p.sequence, c.sizes[p.sequence])):
			return fmt.Errorf("%+v has other content", p)
		case slices.Contains(facts, fact{ackConfirmed, p}), s.queue == p.origin && slices.Contains(facts, fact{moveConfirmed, p}):
			return fmt.Errorf("%+v is back in %s after its ack was confirmed", p, s.queue)
		case repeat && s.Redeliveries == 0:
			return fmt.Errorf("%+v is repeated and not flagged", p)
		case repeat:
			c.flaggedRepeats++
		}
	}
	if census := node.Census(); census.Entries != len(found) || census.LooseBlobs+census.Holds+census.Transactions > 0 {
		return fmt.Errorf("%d messages were delivered, and the store holds %+v", len(found), census)
	}
	return nil
}

// neverSyncs is a file system whose syncs do nothing.
type neverSyncs struct{ vfs.FS }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error                { return nil }
func (unsyncedFile) SyncData() error            { return nil }
func (unsyncedFile) SyncTo(int64) (bool, error) { return true, nil }

func unsynced(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (fs neverSyncs) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return unsynced(fs.FS.Create(name, category))
}

func (fs neverSyncs) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return unsynced(fs.FS.OpenReadWrite(name, category, opts...))
}

func (fs neverSyncs) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return unsynced(fs.FS.ReuseForWrite(from, to, category))
}

func (fs neverSyncs) OpenDir(name string) (vfs.File, error) { return unsynced(fs.FS.OpenDir(name)) }
