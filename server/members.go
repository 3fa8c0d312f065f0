package server

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/node/peer"
)

// listenerURLs returns what this node tells the others about its listeners.
func (s *Server) listenerURLs(self peer.NodeAddress) (peer.Listeners, error) {
	urls := peer.Listeners{}
	for _, l := range s.listeners {
		switch {
		case l.Advertise.Host != "":
			url, err := l.advertisedURL()
			if err != nil {
				return nil, fmt.Errorf("the listener %s cannot advertise %s: %w", l.Name, l.Advertise, err)
			}
			urls[string(l.Name)] = url
		case l.Protocol == config.HTTP && !l.bound.IP.IsLoopback():
			urls[string(l.Name)] = l.httpURL(self)
		case l.Protocol == config.HTTP:
			// A redirect to loopback works only if the nodes share a machine.
			if host, _, _ := net.SplitHostPort(self.Address); isLoopback(host) {
				urls[string(l.Name)] = l.httpURL(self)
			}
		}
	}
	return urls, nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// advertisedURL refuses an address that clients could evidently not use.
func (l *listener) advertisedURL() (string, error) {
	address, host := l.Advertise, string(l.Advertise.Host)
	if address.Port == 0 && l.bound.IP.IsLoopback() && !isLoopback(host) {
		return "", fmt.Errorf("it listens only on %s: give it an address that clients can reach, or advertise the HOST:PORT of the proxy before it", l.bound)
	}
	if l.tls != nil && !l.tls.Names(host) {
		return "", fmt.Errorf("its certificate does not name %s, so clients would refuse it: advertise a name that the certificate has", host)
	}
	address.Port = cmp.Or(address.Port, uint16(l.bound.Port))
	return l.scheme() + address.String(), nil
}

// schemes has the start of each protocol's URLs, without TLS and with it.
var schemes = map[config.Protocol]struct{ plain, secure string }{
	config.OpenWire: {"tcp://", "ssl://"}, config.AMQP: {"amqp://", "amqps://"}, config.WebSocket: {"ws://", "wss://"},
}

func (l *listener) scheme() string {
	if l.tls != nil {
		return schemes[l.Protocol].secure
	}
	return schemes[l.Protocol].plain
}

// setMembers gives a listener's protocol the members' URLs. OpenWire lists every node, and AMQP the other nodes.
func (l *listener) setMembers(urls []string) {
	if l.members != nil {
		l.members.Set(urls)
		return
	}
	own, _ := l.advertisedURL() // it was checked at the start
	var others []*url.URL
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil && text != own && u.Port() != "" {
			others = append(others, u)
		}
	}
	l.serving.SetMembers(others)
}

// watchMembers starts a goroutine that keeps the listeners' lists of members up to date, until the broker stops. The
// returned function waits for that goroutine.
//
// It runs on followers too. A node that comes to lead then knows the address of the leader that it has lost.
func (s *Server) watchMembers() (wait func()) {
	updating := slices.DeleteFunc(slices.Clone(s.listeners), func(l *listener) bool { return !l.leaderOnly || !l.UpdatesClients() })
	if len(updating) == 0 {
		return func() {}
	}
	done := make(chan struct{})
	go s.node.Guard(func() {
		defer close(done)
		var known directory
		logged := make([]string, len(updating))
		for {
			changed, status := s.node.ClusterChanged(), s.node.ClusterStatus()
			known = known.updated(status.Members)
			for i, l := range updating {
				urls, lacking := known.urls(status.Members, string(l.Name), l.scheme())
				if l.setMembers(urls); status.Role != node.RoleLeader || lacking == logged[i] {
					continue
				}
				if logged[i] = lacking; lacking != "" {
					s.logger.Warn("clients are not told the members until each has advertised a listener of this name and scheme",
						"listener", l.Name, "member", lacking)
				}
			}
			select {
			case <-changed:
			case <-s.stopping.Done():
				return
			}
		}
	})
	return func() { awaitBriefly(done) }
}

// directory is what each member last said about its listeners.
type directory map[peer.ID]peer.Listeners

// updated keeps a member that is down, and forgets one that was removed.
func (d directory) updated(members []peer.Member) directory {
	next := directory{}
	for _, m := range members {
		if next[m.ID] = d[m.ID]; m.Connected {
			next[m.ID] = m.Listeners
		}
	}
	return next
}

// urls returns the members' URLs for one listener. If a voter has none, it returns that voter's name instead: the C++
// client uses the list in place of its own addresses, and would not find that voter as the leader.
//
// A learner is listed as soon as it is known, so that clients have its address before it can lead.
func (d directory) urls(members []peer.Member, listener, scheme string) (urls []string, lacking string) {
	for _, m := range members {
		switch url := d[m.ID][listener]; {
		case !strings.HasPrefix(url, scheme) && !m.Learner:
			return nil, m.Name
		case strings.HasPrefix(url, scheme) && !slices.Contains(urls, url):
			urls = append(urls, url)
		}
	}
	return urls, ""
}
