package openwire_test

import (
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/bulk"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/broker/versions"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/testkit/testdisk"
)

func TestPurgeOnAFullDiskWorksAndIsAudited(t *testing.T) {
	t.Parallel()
	b := start(t, on(testdisk.New(diskBytes), time.Second))
	fillDisk(t, b.dial(), 256<<10, func(*wire.Message) {})
	term := must(b.shared.Node.Lead(t.Context()))
	asAnn := func(f func(*operator.Operator)) {
		term.Call(func(c *broker.Broker) { f(operator.New(t.Context(), c, model.LocalUser("ann"))) })
	}
	asAnn(func(o *operator.Operator) {
		o.Start(bulk.Order{Verb: bulk.Purge, Queue: orders.Name}, func(_ bulk.Status, err error) {
			if err != nil {
				t.Error(err)
			}
		})
	})
	eventually(t, "both entries have committed", func() bool {
		committed := make(chan operator.Trail, 1)
		asAnn(func(o *operator.Operator) { o.Trail(func(trail operator.Trail, _ error) { committed <- trail }) })
		select {
		case trail := <-committed:
			return len(trail.Entries) == 2 && trail.Entries[1].User == "ann" && trail.Entries[1].Outcome == model.AuditDone
		case <-term.Context().Done():
			return false
		}
	})
	if depth := b.depth(orders.Name); depth != 0 {
		t.Errorf("%d messages are left", depth)
	}
}

func TestAFullDiskTakesSmallSettingsAndRefusesLargeOnes(t *testing.T) {
	t.Parallel()
	b := start(t, on(testdisk.New(diskBytes), time.Second))
	fillDisk(t, b.dial(), 256<<10, func(*wire.Message) {})
	term, committed := must(b.shared.Node.Lead(t.Context())), make(chan struct{})
	term.Call(func(c *broker.Broker) {
		add := func(bytes int) error {
			return c.Versions.Add(versions.Prepare(record.SettingsRow{Version: 1}, make([]byte, bytes)), func() {})
		}
		if large, small := add(8<<20), add(256<<10); large == nil || small != nil {
			t.Errorf("the large settings got %v, and the small ones %v", large, small)
		}
		c.Log.WhenCommitted(func() { close(committed) })
	})
	select {
	case <-committed:
	case <-term.Context().Done():
		t.Fatal("the term has ended")
	}
}
