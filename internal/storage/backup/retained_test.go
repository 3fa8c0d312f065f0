package backup_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/store"
)

func topic(name string) openwire.Destination {
	return openwire.Destination{Kind: openwire.Topic, Name: name}
}

func (b *broker) retain(name, text string) {
	m := b.withProperty(name, text, model.RetainProperty, primitive.Bool(true))
	m.Destination = topic(name)
	must(b.t, b.Call(m))
}

// wantRetained subscribes to every topic under "t", up to a message of its own that it sends last.
func (b *broker) wantRetained(want map[string]string) {
	b.t.Helper()
	must(b.t, b.Call(&openwire.SessionInfo{SessionID: openwire.SessionID{ConnectionID: b.ID, Value: 99}}))
	id := openwire.ConsumerID{ConnectionID: b.ID, SessionID: 99, Value: 1}
	must(b.t, b.Call(&openwire.ConsumerInfo{ConsumerID: id, Destination: topic("t.>"), PrefetchSize: 1000, Retroactive: true}))
	must(b.t, b.Call(b.producer.Message(topic("t"), []byte("end"))))
	got := map[string]string{}
	for d := b.receive(); string(d.Message.Content) != "end"; d = b.receive() {
		got[d.Message.Destination.Name] += string(d.Message.Content)
	}
	if !maps.Equal(got, want) {
		b.t.Errorf("the retained messages are %.12q, want %.12q", got, want)
	}
}

func TestRetainedMessagesAreBackedUpCheckedAndSalvaged(t *testing.T) {
	t.Parallel()
	b, want := start(t, t.TempDir()), map[string]string{}
	retain := func(b *broker, name, text string) {
		if b.retain(name, text); text == "" {
			delete(want, name)
		} else {
			want[name] = text
		}
	}
	for i, size := range []int{10, 10, 10, 20_000, 2 << 20} {
		retain(b, fmt.Sprint("t.", i), body(i, size))
	}
	r := restored(t, b.backUp())
	r.wantRetained(want)
	r.stop()
	cutJournal(t, r.dir)

	// The journal replaces and removes messages that are in the store, and some of its own.
	dir := crashed(t, r.dir, func(b *broker) {
		retain(b, "t.0", "first")
		retain(b, "t.0", "second")
		retain(b, "t.1", "")
		retain(b, "t.3", "small")
		retain(b, "t.new", "gone")
		retain(b, "t.new", "")
	})
	f, salvaged := salvage(t, dir)
	if len(f.Damage) > 0 || len(f.Holdings) != 1 || f.Holdings[0] != (store.Holding{Name: "retained messages", Intact: 4}) {
		t.Errorf("the findings are %+v", f)
	}
	salvaged.wantRetained(want)

	spoil(t, r.dir, "store/*.blob", body(3, 100))
	f, _ = salvage(t, r.dir)
	if _, lost := f.Totals(); len(f.Damage) == 0 || lost == 0 {
		t.Errorf("with a damaged body, the findings are %+v", f)
	}
}
