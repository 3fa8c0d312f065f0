package transport_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// elections is long enough for the members to replace a leader that has fallen silent.
const elections = 3 * time.Second

var storeFiles = string(filepath.Separator) + "store"

// keepsItsTerm fails unless one term outlasts the ordeal. A busy machine can cause an election of its own, so it tries several.
func (m *member) keepsItsTerm(ordeal func(*wiretest.Peer, *node.Term)) {
	m.t.Helper()
	var err error
	for range 4 {
		p := m.dial()
		var term *node.Term
		if term, err = m.node.Lead(m.t.Context()); err != nil {
			continue
		}
		ordeal(p, term)
		if sendAll(p, 1, 0, true) == nil && term.Context().Err() == nil {
			return
		}
		err = context.Cause(term.Context())
	}
	m.t.Errorf("no term lasted: %v", err)
}

func sendAll(p *wiretest.Peer, count, bytes int, persistent bool) error {
	producer, err := p.NewProducer()
	for ; count > 0 && err == nil; count-- {
		message := producer.Message(wiretest.Queue("orders"), make([]byte, bytes))
		message.Persistent = persistent
		err = p.Call(message)
	}
	return err
}

// whileStoresLag sends while the stores of some members write nothing for a few seconds.
func whileStoresLag(members []*member, send func()) {
	for _, m := range members {
		m.stalled.Store(&storeFiles)
	}
	var sending sync.WaitGroup
	sending.Go(send)
	time.Sleep(elections)
	for _, m := range members {
		m.stalled.Store(nil)
	}
	sending.Wait()
}

func TestBurstOfUnloggedWritesDoesNotUnseatTheLeader(t *testing.T) {
	leader := startMembers(t, nil)
	leader.keepsItsTerm(func(p *wiretest.Peer, _ *node.Term) {
		whileStoresLag([]*member{leader}, func() { _ = sendAll(p, 2, 7<<20, false) }) // the term shows a failure
	})
}

func TestStoresThatAreBehindDoNotUnseatTheLeader(t *testing.T) {
	for name, lagging := range map[string]func(*member) []*member{
		"its own":        func(leader *member) []*member { return []*member{leader} },
		"its followers'": (*member).others,
	} {
		t.Run(name, func(t *testing.T) {
			leader := startMembers(t, nil)
			leader.keepsItsTerm(func(p *wiretest.Peer, _ *node.Term) {
				whileStoresLag(lagging(leader), func() { _ = sendAll(p, 3, 7<<20, true) }) // the term shows a failure
			})
		})
	}
}

// Costly selectors keep the broker busy like this.
func TestBusyBrokerKeepsTheLeadership(t *testing.T) {
	startMembers(t, nil).keepsItsTerm(func(_ *wiretest.Peer, term *node.Term) {
		term.Call(func(*broker.Broker) { time.Sleep(elections) })
	})
}

func TestLeaderStuckInTheBrokerStepsDown(t *testing.T) {
	leader := startMembers(t, nil)
	leader.await("a call into the broker has outlasted its term", func() (called bool) {
		leader.lead()
		term, err := leader.node.Lead(t.Context())
		return err == nil && term.Call(func(*broker.Broker) { leader.leaderOf(leader.others()) })
	})
}

func TestLeaderWhoseFollowersTakeNoEntriesDropsItsClients(t *testing.T) {
	leader := startMembers(t, nil)
	p := leader.dial()
	for _, m := range leader.others() {
		m.stalled.Store(&storeFiles)
	}
	if err := sendAll(p, 8, 7<<20, true); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the sends ended with %v", err)
	}
}
