package late

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

func slot(queue, position int) record.Slot {
	return record.Slot{Level: record.Level{Queue: model.QueueID(queue)}, Place: record.Place{Position: model.Position(position)}}
}

func put(slots ...record.Slot) *record.Put {
	return &record.Put{Slots: slots, Content: make([]byte, 100)}
}

func remove(s record.Slot) *record.Remove { return &record.Remove{Ref: record.Ref{Slot: s}} }

func TestMessageThatIsAcknowledgedSoonNeverReachesTheStore(t *testing.T) {
	var w Writes
	for _, op := range []record.Op{put(slot(1, 1)), put(slot(1, 2)), remove(slot(1, 2)), remove(slot(1, 1))} {
		if !w.Absorb(op) || w.Release(nil, 1000) != nil {
			t.Fatalf("%+v goes to the store", op)
		}
	}
	if w.Bytes() != 0 {
		t.Errorf("%d bytes are still held", w.Bytes())
	}
}

func TestPutOfABlobIsNotOvertaken(t *testing.T) {
	shared := put(slot(1, 1))
	if shared.Blob = 7; new(Writes).Absorb(shared) {
		t.Error("it is held, so the removal of another copy could delete the blob first")
	}
}

func TestRemovalsBehindAMessageThatStaysAreBounded(t *testing.T) {
	const keepBytes = 10_000
	var w Writes
	w.Absorb(put(slot(1, 1)))
	for position := 2; position < 10_000; position++ {
		w.Absorb(put(slot(2, position)))
		w.Absorb(remove(slot(2, position)))
		if w.Release(nil, keepBytes); len(w.list)*placeBytes > keepBytes {
			t.Fatalf("the list has %d places", len(w.list))
		}
	}
}

func TestStoreHasEveryEntryAfterAFullRelease(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var w Writes
	var live []record.Slot
	stored := map[record.Slot]bool{}
	apply := func(ops ...record.Op) {
		for _, op := range ops {
			switch op := op.(type) {
			case *record.Put:
				for _, s := range op.Slots {
					stored[s] = true
				}
			case *record.Remove:
				if !stored[op.Slot] {
					t.Fatalf("the store is told to remove %v, which it lacks", op.Slot)
				}
				delete(stored, op.Slot)
			}
		}
	}
	for step := range 20_000 {
		var op record.Op
		if len(live) > random.IntN(30) {
			i := random.IntN(len(live))
			op, live = remove(live[i]), slices.Delete(live, i, i+1)
		} else {
			// Some positions fall, and some occur in two queues.
			slots := []record.Slot{slot(2*step, step+random.IntN(3)), slot(2*step+1, step)}[:1+random.IntN(4)/3]
			op, live = put(slots...), append(live, slots...)
		}
		if !w.Absorb(op) {
			apply(op)
		}
		keepBytes := random.IntN(50) * 200
		if apply(w.Release(nil, keepBytes)...); w.Bytes() > keepBytes {
			t.Fatalf("%d bytes are held, over the limit of %d", w.Bytes(), keepBytes)
		}
		if keepBytes == 0 && (len(stored) != len(live) || slices.ContainsFunc(live, func(s record.Slot) bool { return !stored[s] })) {
			t.Fatalf("the store has %v, want %v", slices.Collect(maps.Keys(stored)), live)
		}
	}
}
