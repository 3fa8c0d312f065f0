package openwire

import (
	"context"
	"maps"
	"math"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/transport"
)

// Members tells the clients of one listener the URLs of a cluster's members, as ActiveMQ's updateClusterClients
// does. It never asks a client to move, since only the leader serves. The zero value tells nothing until Set.
type Members struct {
	mu      sync.Mutex
	list    memberList
	clients map[*connection]struct{}
}

type memberList struct {
	urls []string
	// local is set if a URL is on loopback. To a client on another machine, it would name that client's machine.
	local bool
}

// Handle is a transport.Handler.
func (m *Members) Handle(ctx context.Context, shared *transport.Shared, socket net.Conn) {
	handle(ctx, shared, socket, m)
}

// Set tells every client a new list. With no URLs, the clients keep what they were last told, and new clients are
// told nothing. Call it from one goroutine only.
func (m *Members) Set(urls []string) {
	list := memberList{urls, slices.ContainsFunc(urls, isLoopbackURL)}
	var clients map[*connection]struct{}
	m.mu.Lock()
	if !slices.Equal(m.list.urls, urls) {
		m.list, clients = list, maps.Clone(m.clients)
	}
	m.mu.Unlock()
	for c := range clients {
		list.tell(c)
	}
}

// add queues the list while it holds the mutex, so that a later list cannot overtake it.
func (m *Members) add(c *connection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.clients == nil {
		m.clients = map[*connection]struct{}{}
	}
	m.clients[c] = struct{}{}
	m.list.tell(c)
}

func (m *Members) remove(c *connection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.clients, c)
}

func (l memberList) tell(c *connection) {
	if brokers := l.textFor(c.Socket.RemoteAddr(), c.urlQuery); brokers != "" {
		c.answer(&wire.ConnectionControl{ConnectedBrokers: brokers})
	}
}

func (l memberList) textFor(client net.Addr, query string) string {
	if address, _ := netip.ParseAddrPort(client.String()); l.urls == nil || l.local && !address.Addr().IsLoopback() {
		return ""
	}
	return strings.Join(l.urls, query+",") + query
}

func isLoopbackURL(text string) bool {
	u, err := url.Parse(text)
	return err != nil || strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback()
}

// javaOptions returns a query with the options by which a Java client's offer differs from Java's defaults. Java
// dials a URL from the list without the options that the addresses in its own URL have.
func javaOptions(offer wire.Offer) string {
	// Other clients have other names for the options, and other defaults.
	if offer.ProviderName != "ActiveMQ" || offer.PlatformDetails != "Java" && !strings.HasPrefix(offer.PlatformDetails, "JVM:") {
		return ""
	}
	defaults, query := wire.DefaultOffer(), url.Values{}
	if offer.MaxInactivity != defaults.MaxInactivity {
		query.Set("wireFormat.maxInactivityDuration", strconv.FormatInt(offer.MaxInactivity.Milliseconds(), 10))
	}
	if offer.InitialDelay != defaults.InitialDelay {
		query.Set("wireFormat.maxInactivityDurationInitalDelay", strconv.FormatInt(offer.InitialDelay.Milliseconds(), 10))
	}
	if offer.MaxFrameBytes > 0 && offer.MaxFrameBytes < math.MaxInt64 {
		query.Set("wireFormat.maxFrameSize", strconv.FormatInt(offer.MaxFrameBytes, 10))
	}
	if !offer.Cache {
		query.Set("wireFormat.cacheEnabled", "false")
	}
	if !offer.Tight {
		query.Set("wireFormat.tightEncodingEnabled", "false")
	}
	return strings.TrimSuffix("?"+query.Encode(), "?")
}
