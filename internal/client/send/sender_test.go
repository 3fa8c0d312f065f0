package send

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/failover"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

type silentCaller struct{}

func (silentCaller) Answer(openwire.Reply, error) {}

// Each connection numbers its commands from 1, so a send's old number can be that of a new call.
func TestSendGivenUpInAFailoverTakesNoOtherCallsAnswer(t *testing.T) {
	config, err := brokerurl.Parse("tcp://" + wiretest.Listen(t, "KeelMQ", nil, func(_ *wiretest.BrokerEnd, command openwire.Command) bool {
		m, isMessage := command.(*openwire.Message)
		_, isPing := command.(*openwire.SessionInfo)
		return !isPing && (!isMessage || m.JMSType != "withhold")
	}))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	connector := failover.NewPool(ctx, config, nil).NewConnector("", nil)
	defer connector.Close(ctx)
	s := New(ctx, config, connector)
	start := func(p *Pending, jmsType string) error {
		return s.Start(ctx, p, wiretest.Queue("q"), func(m *openwire.Message, _ []byte) error {
			m.Destination, m.JMSType = wiretest.Queue("q"), jmsType
			return nil
		}, nil)
	}
	var overtaken, later Pending
	if err := errors.Join(start(&overtaken, "withhold"), start(&later, ""), later.Wait(ctx)); err != nil {
		t.Fatal(err)
	}

	s.mu.Lock() // so that the pings reach the new connection first
	s.conn.Fail(errors.New("cut"))
	c, err := connector.Await(ctx)
	pings := make([]*openwire.SessionInfo, 5)
	for i := 0; i < len(pings) && err == nil; i++ {
		pings[i] = c.SessionInfo()
		err = c.Request(pings[i], silentCaller{})
	}
	if s.mu.Unlock(); err != nil {
		t.Fatal(err)
	}
	if err := overtaken.Wait(ctx); !errors.Is(err, errOvertaken) {
		t.Fatalf("got the error %v", err)
	}
	for _, ping := range pings {
		if c.Forget(ping.CommandID) == nil {
			t.Errorf("the call %d can no longer be answered", ping.CommandID)
		}
	}
}
