package workload

import (
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func TestRefusedRemovalDoesNotShowThePassword(t *testing.T) {
	address := wiretest.Listen(t, "ActiveMQ", nil, func(b *wiretest.BrokerEnd, command openwire.Command) bool {
		_, isRemoval := command.(*openwire.DestinationInfo)
		return !isRemoval || b.Refuse(command, openwire.ClassSecurity, "ada/hunter2 may not remove it")
	})
	queue := &OpenWire{URL: "tcp://ada:hunter2@" + address}
	if err := queue.Open(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := queue.Close(t.Context()); err == nil || !strings.Contains(err.Error(), "ada/*** may not") {
		t.Errorf("got the error %v", err)
	}
}
