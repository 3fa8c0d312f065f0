package signin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelmq/keelmq/internal/model"
)

// cluster is three stores, of which one may be cut off.
type cluster struct {
	*testing.T
	nodes [3]*Store
	cut   int
	renew Renew
}

func inCluster(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t, cut: -1}
		for i := range c.nodes {
			c.restart(i)
		}
		test(c)
	})
}

func (c *cluster) restart(self int) {
	c.nodes[self] = New(func(_ context.Context, message []byte) (answers [][]byte) {
		for i, node := range c.nodes {
			if i != self && i != c.cut && self != c.cut {
				answer, err := node.Answer(message)
				if err != nil {
					c.Error(err)
				}
				answers = append(answers, answer)
			}
		}
		return answers
	}, 4<<20, func(int) {}, slog.New(slog.DiscardHandler))
}

func (c *cluster) begin() string {
	return c.nodes[0].Begin(c.Context(), Login{Who: model.LocalUser("ann")})
}

func (c *cluster) want(want error, cookie string, nodes ...int) {
	c.Helper()
	for _, i := range nodes {
		if who, err := c.nodes[i].Use(c.Context(), cookie, c.renew); !errors.Is(err, want) || (who.Name == "") != (err != nil) {
			c.Errorf("node %d: got %+v and %v, want %v", i, who, err, want)
		}
	}
}

func TestASessionOutlivesARestartOfEachNode(t *testing.T) {
	inCluster(t, func(c *cluster) {
		cookie := c.begin()
		for i := range c.nodes {
			c.restart(i)
			time.Sleep(comparePeriod)
			c.want(nil, cookie, 2)
		}
		c.want(nil, cookie, 0, 1, 2)
		c.want(ErrEnded, "never given out", 0, 1, 2)
	})
}

func TestASignOutHoldsOnEveryNode(t *testing.T) {
	inCluster(t, func(c *cluster) {
		cookie, other := c.begin(), c.begin()
		c.restart(1)
		c.cut = 2
		if err := c.nodes[1].End(c.Context(), cookie); err != nil {
			c.Fatal(err)
		}
		c.want(ErrEnded, cookie, 0, 1)
		c.cut = -1
		time.Sleep(comparePeriod)
		c.want(ErrEnded, cookie, 2, 1, 0)
		c.want(nil, other, 0, 1, 2)
		c.nodes[0].EndIf(func(who *model.Principal) bool { return who.Name == "ann" })
		time.Sleep(comparePeriod)
		c.want(ErrEnded, other, 1, 2, 0)
	})
}

func TestASessionEndsWhenIdleOrOld(t *testing.T) {
	inCluster(t, func(c *cluster) {
		busy, idle, began := c.begin(), c.begin(), time.Now()
		for range 2 {
			time.Sleep(maxIdle / 2)
			c.want(nil, busy, 0)
		}
		c.want(ErrEnded, idle, 0, 1, 2)
		for ; time.Since(began) < maxAge; time.Sleep(maxIdle / 2) {
			c.want(nil, busy, 1)
		}
		c.want(ErrEnded, busy, 0, 1, 2)
	})
}

func TestARefreshTokenIsUsedOnceAndAnOutageEndsNoSession(t *testing.T) {
	inCluster(t, func(c *cluster) {
		var issued, calls int
		var failure error
		issue := func() Login {
			issued++
			return Login{Who: model.Principal{Name: "ann", Expires: time.Now().Add(2 * time.Minute)}, RefreshToken: fmt.Sprint(issued), RenewAt: time.Now().Add(time.Minute)}
		}
		c.renew = func(_ context.Context, old Login) (Login, error) {
			time.Sleep(time.Second)
			if calls++; old.RefreshToken != fmt.Sprint(issued) {
				c.Errorf("the refresh token %s was used again", old.RefreshToken)
			}
			if failure != nil {
				return old, failure
			}
			return issue(), nil
		}
		cookie := c.nodes[0].Begin(c.Context(), issue())
		time.Sleep(time.Minute)
		c.cut = 2
		var requests sync.WaitGroup
		for range 10 {
			requests.Go(func() { c.want(nil, cookie, 0) })
		}
		requests.Wait()
		c.cut = -1
		c.want(nil, cookie, 1, 2)

		failure = model.UncheckedLoginError{Text: "down"}
		time.Sleep(time.Minute)
		c.want(nil, cookie, 0, 0, 0)
		if calls != 2 {
			c.Errorf("the provider was asked %d times, want 2", calls)
		}
		time.Sleep(time.Minute)
		if _, err := c.nodes[0].Use(c.Context(), cookie, c.renew); err == nil || errors.Is(err, ErrEnded) {
			c.Errorf("after the token's expiry: %v", err)
		}
		failure = nil
		c.want(nil, cookie, 1)

		failure = errors.New("the user has left")
		time.Sleep(time.Minute)
		c.want(failure, cookie, 2)
		c.want(ErrEnded, cookie, 0, 1, 2)
	})
}

func TestOneUsersFloodOfSignInsEndsNobodyElsesSession(t *testing.T) {
	charged := 0
	s := New(func(context.Context, []byte) [][]byte { return nil }, 4<<20, func(bytes int) { charged += bytes }, slog.New(slog.DiscardHandler))
	ann, last := s.Begin(t.Context(), Login{Who: model.LocalUser("ann")}), ""
	for range 30_000 {
		last = s.Begin(t.Context(), Login{Who: model.LocalUser("script")})
	}
	for _, cookie := range []string{ann, last} {
		if _, err := s.Use(t.Context(), cookie, nil); err != nil {
			t.Error(err)
		}
	}
	if len(s.sessions) > 9000 || s.bytes > 4<<20 || charged != s.bytes {
		t.Errorf("there are %d sessions in %d bytes, of which %d are charged", len(s.sessions), s.bytes, charged)
	}
}
