package consumer

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
)

// The list is checked against a plain slice, while it grows to many blocks and shrinks again.
func TestUnsettledDeliveriesAreFoundInAnyOrder(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		var u unsettled
		var want, free []model.Position
		for step := range 24_000 {
			if growing := step%12_000 < 5000; len(want) == 0 || random.IntN(8) < map[bool]int{true: 7, false: 1}[growing] {
				p := model.Position(step + 1)
				if len(free) > 0 && random.IntN(4) < int(seed) {
					p, free = free[len(free)-1], free[:len(free)-1] // a message that has come back
				}
				u.add(Delivery{Entry: queue.Entry{Position: p}})
				want = append(want, p)
				continue
			}
			i := random.IntN(len(want)) * random.IntN(2)
			ref := model.MessageRef{Position: want[i]}
			d := u.find(ref)
			if d == nil {
				t.Fatalf("seed %d, step %d: position %d is not found", seed, step, want[i])
			}
			if u.settle(d); random.IntN(2) == 0 {
				u.tidy()
			}
			if free, want = append(free, want[i]), slices.Delete(want, i, i+1); u.find(ref) != nil {
				t.Fatalf("seed %d, step %d: a settled delivery is found", seed, step)
			}
			if step%100 == 0 {
				u.tidy()
				checkList(t, &u, want)
			}
		}
	}
}

func checkList(t *testing.T, u *unsettled, want []model.Position) {
	t.Helper()
	var got []model.Position
	for d := range u.all() {
		got = append(got, d.Position)
	}
	room := 0
	for _, b := range u.blocks {
		if room += cap(b.list); len(b.list) > blockSize {
			t.Fatalf("a block has %d deliveries", len(b.list))
		}
	}
	if !slices.Equal(got, want) || u.live != len(want) || room > 2*len(want)+4*blockSize {
		t.Fatalf("the list has %d deliveries, counts %d and has room for %d; want %d", len(got), u.live, room, len(want))
	}
}
