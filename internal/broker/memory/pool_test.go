package memory

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/model"
)

const memoryBytes = 512 << 20

func newBudget(process *Process) *Budget {
	return NewBudget(process, int(Cache.Of(process.MemoryBytes)), math.MaxInt, clock.New(time.Unix(0, 0)))
}

// fill adds things of 1 KiB until one is refused, and returns how many fitted.
func fill(p *Pool, k Kind) (n int) {
	for ; p.Check(k, 1<<10) == nil; n++ {
		p.Add(k, 1<<10)
	}
	return n
}

func TestOneKindMayFillThePoolAndTheOthersKeepALittle(t *testing.T) {
	p := &newBudget(NewProcess(memoryBytes)).Pool
	if n := fill(p, Destinations); n<<10 < p.limit*9/10 {
		t.Errorf("destinations got only %d KiB", n)
	}
	err := p.Check(Destinations, 1<<10)
	if model.CodeOf(err) != model.LimitReached || !strings.Contains(err.Error(), `share "clients"`) || !strings.Contains(err.Error(), "raise memory") {
		t.Errorf("the refusal is %v", err)
	}
	for k := range kindCount {
		if n := fill(p, k); k != Destinations && n < 1000 {
			t.Errorf("only %d KiB were left for %s", n, k)
		}
	}
	if total := p.Holdings().Total(); total > p.limit {
		t.Errorf("the pool holds %d bytes of %d", total, p.limit)
	}
}

func TestSocketsAndTheBrokerDrawOnOnePool(t *testing.T) {
	process := NewProcess(memoryBytes)
	p := &newBudget(process).Pool
	p.Add(Destinations, p.limit/2)
	p.PublishRoom()
	for process.ReserveForSocket(16<<10) == nil {
	}
	if held := p.Holdings(); held.Total() > p.limit || held.ByKind[Connections] < p.limit*4/10 {
		t.Errorf("a pool of %d bytes holds %+v", p.limit, held)
	}
	if p.Check(Destinations, 16<<10) == nil {
		t.Error("a destination got the room that sockets hold")
	}
	p.Add(Destinations, -p.limit/4)
	if p.PublishRoom(); process.ReserveForSocket(16<<10) != nil {
		t.Error("a socket cannot have the room that destinations gave back")
	}
}

func TestUnsettledMessagesLeaveRoomForNewClients(t *testing.T) {
	b := newBudget(NewProcess(memoryBytes))
	u := &b.Unsettled
	for !u.HoldsBack(u.Used()) {
		u.Add(1000)
	}
	if u.Used() < 1_000_000 || u.Allowance() != ScarceUnsettled {
		t.Errorf("one consumer got %d messages, and the others may hold %d", u.Used(), u.Allowance())
	}
	for !u.HoldsBack(ScarceUnsettled - 1) {
		u.Add(ScarceUnsettled)
	}
	if u.HoldsBack(0) || !u.HoldsBack(1) {
		t.Errorf("with its memory used up, a consumer may hold %d messages", u.Allowance())
	}
	if n := fill(&b.Pool, Consumers); n<<10 < b.Pool.limit/10 || b.Pool.Holdings().Total() > b.Pool.limit {
		t.Errorf("%d KiB were left for new consumers, and the pool holds %+v", n, b.Pool.Holdings())
	}
}

func TestALargeCacheComesOutOfThePool(t *testing.T) {
	var sum int64
	for _, g := range NewBudget(NewProcess(memoryBytes), int(MaxCacheBytes(memoryBytes)), 1, nil).Gauges() {
		sum += g.LimitBytes - g.Purpose.Of(memoryBytes)
	}
	if sum != 0 {
		t.Errorf("the shares have grown by %d bytes", sum)
	}
}

func TestClosingAnAccountGivesEverythingBack(t *testing.T) {
	b := newBudget(NewProcess(memoryBytes))
	a := b.NewAccount()
	a.Add(100)
	a.AddForDelivery(200)
	a.Close()
	a.AddForDelivery(-200)
	if held, bytes := b.Pool.Holdings().Total(), b.Unsettled.bytes(); held != 0 || bytes != 0 {
		t.Errorf("%d and %d bytes are still counted", held, bytes)
	}
}

func TestReturnedMessagesLeaveRoomForNewClients(t *testing.T) {
	b := newBudget(NewProcess(memoryBytes))
	for b.Unsettled.Allowance() > 1 {
		b.Unsettled.AddReturned(1000)
	}
	if err := b.Pool.Check(Consumers, b.Pool.Limit()/16); err != nil {
		t.Error(err)
	}
}
