package scripted

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func TestABrokersListIsUsedOnlyIfTheURLAllowsIt(t *testing.T) {
	for _, c := range []struct {
		provider, option string
		follows          bool
	}{
		{"KeelMQ", "", true}, {"KeelMQ", "&updateURIsSupported=false", false},
		{"ActiveMQ", "", false}, {"ActiveMQ", "&updateURIsSupported=true", true},
	} {
		var reached, gone atomic.Bool
		second := listen(t, nil, func(*wiretest.BrokerEnd, openwire.Command) bool { reached.Store(true); return true })
		first := wiretest.Listen(t, c.provider, nil, func(b *wiretest.BrokerEnd, command openwire.Command) bool {
			if gone.Load() {
				return b.Close() != nil
			}
			if _, login := command.(*openwire.ConnectionInfo); login {
				b.Send(&openwire.ConnectionControl{ConnectedBrokers: "tcp://" + second + ",tcp://" + b.LocalAddr().String()})
			}
			return true
		})
		client, ctx := open(t, "failover:(tcp://"+first+")?maxReconnectAttempts=4"+c.option)
		if err := client.Send(ctx, queue, keelmq.Text("before")); err != nil || reached.Load() {
			t.Fatalf("%+v: the first send gave %v, and left the first broker: %v", c, err, reached.Load())
		}
		gone.Store(true)
		// A transaction opens a second connection, which must know what the first was told.
		err := client.Transact(ctx, func(ctx context.Context, tx *keelmq.Tx) error { return tx.Send(ctx, queue, keelmq.Text("after")) })
		if (err == nil) != c.follows || reached.Load() != c.follows {
			t.Errorf("%+v: got %v, and reached the second broker: %v", c, err, reached.Load())
		}
	}
}
