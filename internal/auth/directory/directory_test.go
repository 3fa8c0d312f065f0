package directory

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ldap/ldap/v3"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestANameStaysOneValueOfAFilter(t *testing.T) {
	for _, name := range []string{"*", "a)(uid=*", `a\`, `\2a`, "%dn%", "zoë", "\ufffd"} {
		compiled, err := ldap.CompileFilter(Filter("(&(uid=%user%)(member=%dn%))").fill(name, "cn=%user%"))
		if err != nil || len(compiled.Children) != 2 {
			t.Fatalf("%q: %v", name, err)
		}
		for i, want := range []string{name, "cn=%user%"} {
			if part := compiled.Children[i]; part.Tag != ldap.FilterEqualityMatch || part.Children[1].Value != want {
				t.Errorf("%q became %v", want, part.Children[1].Value)
			}
		}
	}
}

func TestTheCacheKeepsItsBoundAndTheEntriesInUse(t *testing.T) {
	charged := 0
	c := cache[int]{maxBytes: 100_000, charge: func(bytes int) { charged += bytes }}
	defer func() {
		if bytes, _ := c.use(); charged != bytes {
			t.Errorf("the cache has %d bytes, and has charged %d", bytes, charged)
		}
		c.close()
		if c.put("late", 1, 1); charged != 0 {
			t.Errorf("a closed cache has charged %d bytes", charged)
		}
	}()
	for i := range 10_000 {
		c.put(fmt.Sprint(i), i, 50)
		if i%100 == 0 {
			c.put("busy", i, 50)
		}
		if _, kept := c.get("busy"); !kept {
			t.Fatalf("the busy entry was dropped at %d", i)
		}
		if bytes, _ := c.use(); bytes > c.maxBytes {
			t.Fatalf("it holds %d bytes", bytes)
		}
	}
	if _, evicted := c.use(); int(evicted)+len(c.newer)+len(c.older) != 10_001 {
		t.Errorf("%d were evicted, and %d are left", evicted, len(c.newer)+len(c.older))
	}
	c.put("busy", 0, c.maxBytes)
	if _, kept := c.get("busy"); kept {
		t.Error("an entry that is too large was kept, or left its old value")
	}
}

func TestFailuresSlowOnlyTheirOwnLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, start := newLimiters(), time.Now()
		guesser := table.of("ann", &net.TCPAddr{IP: net.IPv6loopback, Port: 1})
		if guesser != table.of("ann", &net.TCPAddr{IP: net.IPv6loopback, Port: 2}) {
			t.Error("another port has another limiter")
		}
		for range 1000 {
			guesser.enter(t.Context())
			guesser.leave(false)
		}
		for range failureBurst + 100 {
			guesser.enter(t.Context())
			guesser.leave(true)
		}
		if took := time.Since(start); took != 100*failureInterval {
			t.Errorf("the guesses took %v", took)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if guesser.enter(ctx) {
			t.Error("a further guess did not wait")
		}
		free := 0
		for i := range table.table {
			if len(table.table[i].places) == 0 {
				free++
			}
		}
		if free != limiterCount-1 {
			t.Errorf("%d limiters are free", free)
		}
	})
}

func TestOnlyPlausibleCredentialsAreSent(t *testing.T) {
	long := strings.Repeat("x", 2000)
	for _, c := range []credentials{{"ann", ""}, {"ann", "\x00"}, {"", "p"}, {" ", "p"}, {"a\nb", "p"}, {"\xff", "p"}, {long, "p"}, {"ann", long}} {
		if c.plausible() {
			t.Errorf("%.20q with %.20q is plausible", c.name, c.password)
		}
	}
}
