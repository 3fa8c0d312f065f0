package model

import (
	"math"
	"testing"
	"time"
)

func TestTimeToLiveCountsByTheBrokersClock(t *testing.T) {
	const now = 1_000_000
	rules := SendRules{DefaultTTL: time.Second, MaxTTL: 5 * time.Second}
	for name, c := range map[string]struct{ timestamp, expiration, wantTimestamp, wantExpiration int64 }{
		"none":                             {now - 7, 0, now, now + 1000},
		"a sender that is behind":          {100, 2100, now, now + 2000},
		"a sender that is ahead":           {2 * now, 2*now + 2000, now, now + 2000},
		"no timestamp":                     {0, now + 9000, 0, now + 5000},
		"a timestamp after the expiration": {3 * now, 2 * now, now, now + 5000},
		"expired when it was sent":         {now - 5, now - 9, now, now - 9},
		"the largest expiration":           {1, math.MaxInt64, now, now + 5000},
	} {
		got := rules.Apply(&Message{Header: Header{Arrival: now, Timestamp: c.timestamp, Expiration: c.expiration}})
		if got.Timestamp != c.wantTimestamp || got.Expiration != c.wantExpiration {
			t.Errorf("%s: timestamp %d and expiration %d, want %d and %d", name, got.Timestamp, got.Expiration, c.wantTimestamp, c.wantExpiration)
		}
		if rules.Apply(got) != got {
			t.Errorf("%s: the rules changed the message a second time", name)
		}
	}
	farthest := &Message{Header: Header{Arrival: now, Timestamp: 1, Expiration: math.MaxInt64}}
	if got := (SendRules{DefaultTTL: time.Second}).Apply(farthest); got.Expiration != math.MaxInt64 {
		t.Errorf("without a ceiling, the largest expiration became %d", got.Expiration)
	}
}
