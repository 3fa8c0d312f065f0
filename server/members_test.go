package server

import (
	"fmt"
	"testing"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

func TestClientsAreNeverToldAListThatLacksAVoter(t *testing.T) {
	up := func(id peer.ID, listeners peer.Listeners) peer.Member {
		return peer.Member{ID: id, NodeAddress: peer.NodeAddress{Name: fmt.Sprint(uint64(id))}, Connected: true, Listeners: listeners}
	}
	down := func(id peer.ID) peer.Member { m := up(id, nil); m.Connected = false; return m }
	learner := func(m peer.Member) peer.Member { m.Learner = true; return m }
	a, b := up(1, peer.Listeners{"safe": "ssl://a:1", "plain": "tcp://a:2"}), up(2, peer.Listeners{"safe": "ssl://b:1"})
	var known directory
	for _, step := range []struct {
		what   string
		second peer.Member
		want   string
	}{
		{"a voter that has not been heard", down(2), "[] 2"},
		{"a voter of an earlier release", up(2, nil), "[] 2"},
		{"a voter without TLS", up(2, peer.Listeners{"safe": "tcp://b:1"}), "[] 2"},
		{"a voter with another listener", up(2, peer.Listeners{"other": "ssl://b:1"}), "[] 2"},
		{"a learner that has not been heard", learner(down(3)), "[ssl://a:1] "},
		{"a learner", learner(b), "[ssl://a:1 ssl://b:1] "},
		{"a voter", b, "[ssl://a:1 ssl://b:1] "},
		{"a voter that is down", down(2), "[ssl://a:1 ssl://b:1] "},
		{"a voter that has moved", up(2, peer.Listeners{"safe": "ssl://c:1"}), "[ssl://a:1 ssl://c:1] "},
		{"voters behind one balancer", up(2, a.Listeners), "[ssl://a:1] "},
	} {
		members := []peer.Member{a, step.second}
		known = known.updated(members)
		if urls, lacking := known.urls(members, "safe", "ssl://"); fmt.Sprint(urls, " ", lacking) != step.want || len(known) != 2 {
			t.Errorf("%s: got %v and %q from %v, want %s", step.what, urls, lacking, known, step.want)
		}
	}
}

func TestANodeRefusesToAdvertiseWhatClientsCannotUse(t *testing.T) {
	own := testcert.Authority(t).Issue(t, "mq1.example.com")
	for yaml, want := range map[string]string{
		"advertise: mq1.example.com": "it listens only on 127.0.0.1:",
		fmt.Sprintf("advertise: mq2.example.com:1\ntls: {cert: %q, key: %q}", own.CertFile, own.KeyFile): "does not name mq2.example.com",
	} {
		s, err := Start(t.Context(), configure(t, "node: a\ncluster: a=127.0.0.1:1\ncluster-listen: 127.0.0.1:0\n"+yaml))
		if wantError(t, err, want); err == nil {
			s.Close()
		}
	}
}
