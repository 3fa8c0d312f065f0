package failover

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
)

func TestABrokerCanOnlyAddAddressesLikeTheOneInUse(t *testing.T) {
	config, err := brokerurl.Parse("failover:(ssl://a:1?connectionTimeout=7,ssl://b:1)")
	if err != nil {
		t.Fatal(err)
	}
	a := newAddresses(config)
	learn := func(list string) []*brokerurl.Endpoint {
		a.learn(list, a.own[0], "127.0.0.1:1")
		return a.all()
	}
	for _, step := range []struct{ list, want string }{
		{"ssl://A:1,ssl://c:1?verifyHostName=false,nio+ssl://d:1,ssl://c:1", " ssl://c:1 ssl://d:1"},
		{"", " ssl://c:1 ssl://d:1"},
		{"ssl://inside:1,ssl://a:2", " ssl://c:1 ssl://d:1"},
		{"tcp://a:1,ssl://e:1", " ssl://c:1 ssl://d:1"},
		{"ssl://a:1,tcp://e:1,ssl://ann:secret@f:1,vm://g,,ssl://[,ssl://d:1", " ssl://d:1"},
		{"ssl://127.0.0.1:1,ssl://e:1", " ssl://127.0.0.1:1 ssl://e:1"},
	} {
		all := learn(step.list)
		if got, want := fmt.Sprint(all), "[ssl://a:1 ssl://b:1"+step.want+"]"; got != want {
			t.Errorf("%q gave %s, want %s", step.list, got, want)
		}
		if last := all[len(all)-1]; last.ConnectTimeout != 7*time.Millisecond || !last.VerifyHostName {
			t.Errorf("%q gave the options %+v", step.list, *last)
		}
	}
	var long strings.Builder
	for port := range 1000 {
		fmt.Fprintf(&long, "ssl://a:%d,", port+1)
	}
	if got := len(learn(long.String())); got != 1+maxLearnt {
		t.Errorf("a long list gave %d addresses", got)
	}
}
