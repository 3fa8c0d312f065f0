package javaurl

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

func FuzzExplain(f *testing.F) {
	for _, url := range slices.Sorted(maps.Keys(verdicts)) {
		f.Add(strings.ReplaceAll(url, "HOST", "a:1"))
	}
	for _, name := range numericOptions {
		f.Add("failover:(tcp://a:1?" + name + "=0)?" + name + "=9223372036854775807")
	}
	f.Add("tcp://ada:secret@a_b:1?jms.password=x&" + strings.Repeat("a&", 300))
	f.Fuzz(func(t *testing.T, url string) {
		var r Report
		var err error
		if testheap.Within(t, 256<<10+500*len(url), func() { r, err = Explain(url) }); err != nil {
			return
		}
		for _, w := range r.Waits {
			if w.Limit == "" || strings.Contains(" "+w.Limit, " -") || w.Bounded && w.Add != "" || !strings.Contains(r.Add, w.Add) {
				t.Fatalf("the wait %+v makes no sense, with %q to add", w, r.Add)
			}
		}
		// Following the advice leaves nothing to add.
		if len(r.Problems) > 0 || r.Add == "" || !strings.HasPrefix(url, "tcp:") && !strings.HasPrefix(url, "failover:(") || strings.TrimSpace(url) != url {
			return
		}
		joint := "?"
		if strings.Contains(url[strings.Index(url, ")")+1:], "?") || strings.HasPrefix(url, "tcp:") && strings.Contains(url, "?") {
			joint = "&"
		}
		if mended, err := Explain(url + joint + r.Add); len(url) < maxURLBytes/2 && (err != nil || mended.Add != "") {
			t.Fatalf("after adding %q, there is %q to add (%v)", r.Add, mended.Add, err)
		}
	})
}

func FuzzPasswordIsNeverShown(f *testing.F) {
	for _, slip := range []string{"", "&", "%", ")", "(", ",", "?", "@", "/", " ", ":", "=", "#", "?timeout=1&", "&jms.", "&socket.", ",tcp://a:1?"} {
		f.Add(slip)
	}
	f.Fuzz(func(t *testing.T, slip string) {
		password := "hunter" + slip + "hunter"
		hostless := strings.ReplaceAll(password, "@", "") // what follows an "@" is a host
		for _, url := range []string{
			"tcp://a:1?jms.password=" + password,
			"tcp://ada:" + password + "@a:1",
			"failover:(tcp://a:1?jms.password=" + password + ")",
			"failover:(tcp://a:1)?jms.password=" + password,
			"tcp://ada:" + hostless,
			"failover:(tcp://a:1,tcp://ada:" + hostless + ")",
			"tcp://a:1?jms.passwd=" + password,
			"tcp://a:1?pwd:" + password,
		} {
			r, err := Explain(url)
			shown, _ := json.Marshal(r)
			if err != nil {
				shown = []byte(err.Error())
			}
			if strings.Contains(string(shown), "hunter") {
				t.Errorf("%q: %s", url, shown)
			}
		}
	})
}
