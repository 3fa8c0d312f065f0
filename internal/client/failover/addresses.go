package failover

import (
	"slices"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
)

// maxLearnt bounds the addresses that a broker can add. A cluster has at most 15 members.
const maxLearnt = 32

// addresses is the brokers that a client's connectors dial: those of its URL, and those that a broker last told it.
// An Endpoint's pointer is its identity, and stays the same for as long as it is listed.
type addresses struct {
	own []*brokerurl.Endpoint

	mu     sync.Mutex
	learnt []*brokerurl.Endpoint
}

func newAddresses(config *brokerurl.Config) *addresses {
	a := &addresses{}
	for i := range config.Endpoints {
		a.own = append(a.own, &config.Endpoints[i])
	}
	return a
}

func (a *addresses) all() []*brokerurl.Endpoint {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Concat(a.own, a.learnt)
}

func (a *addresses) allIn(set map[*brokerurl.Endpoint]bool) bool {
	return !slices.ContainsFunc(a.all(), func(e *brokerurl.Endpoint) bool { return !set[e] })
}

// learn takes the list of brokers that arrived on a connection to from, whose socket is connected to remote.
//
// A list that lacks that broker is ignored. It describes a network that this client is not on, as behind a NAT or a
// port forward, and its addresses may lead to other brokers from here.
func (a *addresses) learn(list string, from *brokerurl.Endpoint, remote string) {
	var told []brokerurl.Endpoint
	for member := range strings.SplitSeq(list, ",") {
		// A broker cannot set options or credentials, and cannot turn TLS on or off.
		location, _, _ := strings.Cut(member, "?")
		if l, err := (brokerurl.URL{}).ParseLocation(location); err == nil && l.TLS == from.TLS && !l.HasUser {
			told = append(told, *from)
			told[len(told)-1].Address = l.Address
		}
		if len(told) == maxLearnt {
			break
		}
	}
	if !slices.ContainsFunc(told, func(e brokerurl.Endpoint) bool {
		return strings.EqualFold(e.Address, from.Address) || e.Address == remote
	}) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	var learnt []*brokerurl.Endpoint
	for _, e := range told {
		same := func(other *brokerurl.Endpoint) bool {
			return strings.EqualFold(other.Address, e.Address) && other.TLS == e.TLS
		}
		switch i := slices.IndexFunc(a.learnt, same); {
		case slices.ContainsFunc(a.own, same) || slices.ContainsFunc(learnt, same):
		case i >= 0:
			learnt = append(learnt, a.learnt[i])
		default:
			learnt = append(learnt, &e)
		}
	}
	a.learnt = learnt
}
