package importconfig

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/config"
)

type listener struct {
	Protocol      string      `yaml:"protocol"`
	Address       string      `yaml:"address"`
	TLS           tlsSettings `yaml:"tls,omitempty"`
	UpdateClients bool        `yaml:"update-clients,omitempty"`
}

const consoleAddress = "127.0.0.1:8161"

// convertConnectors writes a listener for each connector, and one for HTTP. If byCertificate is true, clients over
// TLS log in with their certificates.
func (c *converter) convertConnectors(broker *bean, connectors []*connector, byCertificate bool) {
	strictest := -1
	for i, k := range connectors {
		if k.secure && byCertificate {
			k.clientCertificate = needed
		}
		if k.secure && (strictest < 0 || k.clientCertificate > connectors[strictest].clientCertificate) {
			strictest = i
		}
	}
	if strictest < 0 {
		c.leaveOutTLS(broker)
	}
	if len(connectors) == 0 {
		c.mention("it has no connector for KeelMQ, which will listen on loopback only")
		return
	}
	var stores tlsSettings
	if strictest >= 0 {
		stores = c.convertTLS(broker, connectors[strictest])
	}
	var listeners []listener
	for _, k := range connectors {
		l := listener{Protocol: k.protocol, Address: k.uri.Host, UpdateClients: k.updateClients}
		if k.secure {
			l.TLS = stores.demanding(k.clientCertificate)
		}
		if slices.ContainsFunc(listeners, l.collides) {
			c.refuse(k.at, "an earlier connector has the same port")
		}
		listeners = append(listeners, l)
	}
	// HTTP can read messages too, so it asks as much of a client as any connector does.
	console := listener{Protocol: "http", Address: consoleAddress}
	if strictest >= 0 {
		console.TLS = listeners[strictest].TLS
	}
	hasConsole := !slices.ContainsFunc(listeners, console.collides)
	if !hasConsole {
		c.mention("the console is off, since a connector has its port")
	}
	if !c.writeShortForm(listeners, console, hasConsole) {
		if hasConsole {
			listeners = append(listeners, console)
		}
		c.out.Listeners = listeners
	}
	c.convertConnectorLimits(connectors)
}

// collides reports whether two listeners cannot both be opened.
func (l listener) collides(other listener) bool {
	host, port, _ := net.SplitHostPort(l.Address)
	otherHost, otherPort, _ := net.SplitHostPort(other.Address)
	every := func(host string) bool {
		ip, _ := netip.ParseAddr(host)
		return host == "" || ip.IsUnspecified()
	}
	numeric := strings.NewReplacer("localhost", "127.0.0.1").Replace
	return port == otherPort && port != "0" && (every(host) || every(otherHost) || numeric(host) == numeric(otherHost))
}

// writeShortForm writes a key for each protocol, which flags can override. It returns false if a
// protocol has two listeners, or if two differ in their TLS.
func (c *converter) writeShortForm(listeners []listener, console listener, hasConsole bool) bool {
	out := c.out
	out.OpenWire, out.STOMP, out.TLS.Settings = string(config.Off), string(config.Off), console.TLS
	if !hasConsole {
		out.HTTP = string(config.Off)
	}
	keys := map[string]*string{"openwire": &out.OpenWire, "stomp": &out.STOMP, "amqp": &out.AMQP, "mqtt": &out.MQTT, "websocket": &out.WebSocket}
	for _, l := range listeners {
		if keys[l.Protocol] == nil || l.TLS != console.TLS && l.TLS != (tlsSettings{}) {
			return false
		}
		*keys[l.Protocol], keys[l.Protocol] = l.Address, nil
		if l.TLS != console.TLS {
			out.TLS.Except = append(out.TLS.Except, l.Protocol)
		}
		out.UpdateClients = out.UpdateClients || l.UpdateClients
	}
	c.out = out
	return true
}
