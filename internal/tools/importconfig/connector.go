package importconfig

import (
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/tools/importconfig/schema"
)

// protocols gives KeelMQ's protocol for a connector's scheme, once +nio and +ssl are taken off.
var protocols = map[string]string{
	"tcp": "openwire", "nio": "openwire", "ssl": "openwire", "auto": "openwire", "stomp": "stomp", "ws": "websocket", "wss": "websocket",
	"amqp": "amqp", "mqtt": "mqtt",
}

type connector struct {
	// at is where the file has the connector, and options holds the options of its URL.
	at      place
	options *bean

	// transport is the first word of the scheme. protocol is KeelMQ's for it, or "" if KeelMQ has none.
	transport, protocol string
	uri                 *url.URL
	secure              bool
	// clientCertificate is whether a client must, or may, show a certificate.
	clientCertificate demand
	updateClients     bool
	// These are zero if there is no limit.
	connections int64
	frameBytes  config.Size
}

type demand uint8

const (
	notAsked demand = iota
	wanted
	needed
)

func (k *connector) isLocal() bool {
	ip, _ := netip.ParseAddr(k.uri.Hostname())
	return ip.IsLoopback() || strings.EqualFold(k.uri.Hostname(), "localhost")
}

// readConnectors returns the connectors that KeelMQ can serve.
func (c *converter) readConnectors(broker *bean) (served []*connector) {
	var all []*connector
	for _, b := range broker.find("transportConnectors", "transportConnector") {
		if !c.flag(b, "autoStart", true) {
			b.dismiss()
			c.harmless(b.place(), "ActiveMQ did not start this connector")
			continue
		}
		b.raw("name")
		updates := c.flag(b, "updateClusterClients", false)
		// Amazon MQ names a connector without a uri, to set its attributes.
		if raw, ok := b.raw("uri"); !ok {
			c.out.UpdateClients = c.out.UpdateClients || updates
		} else if k := c.parseConnector(b.placeOf("uri"), raw); k != nil {
			if k.protocol == "mqtt" {
				c.readLinkStealing(b)
			}
			k.updateClients, all = updates && k.protocol == "openwire", append(all, k)
		}
	}
	for _, list := range broker.list("transportConnectorURIs") {
		for _, raw := range splitList(list) {
			if k := c.parseConnector(broker.placeOf("transportConnectorURIs"), raw); k != nil {
				all = append(all, k)
			}
		}
	}
	served = slices.DeleteFunc(slices.Clone(all), func(k *connector) bool { return k.protocol == "" })
	for _, k := range all {
		const cannotConnect = "KeelMQ lacks this transport, so its clients will not be able to connect"
		switch at := k.placeOfTransport(); {
		case k.protocol != "":
		case len(served) == 0 && k.secure:
			// KeelMQ's default listeners will take its place, and those ask for no certificate.
			c.guard(at, cannotConnect)
		default:
			c.change(at, cannotConnect)
		}
	}
	return served
}

func (k *connector) placeOfTransport() place {
	return place{line: k.at.line, name: k.transport, element: k.at.element}
}

// parseConnector returns nil if it refuses the URL.
func (c *converter) parseConnector(at place, raw string) *connector {
	text, err := c.expand(raw, 0)
	if err != nil {
		text = raw // the rest of the URL does not matter if KeelMQ lacks the transport
	}
	text = strings.Join(strings.Fields(text), "")
	scheme, _, hasScheme := strings.Cut(strings.ToLower(text), ":")
	layers := strings.Split(scheme, "+")
	k := &connector{
		at: at, transport: layers[0], options: &bean{kind: schema.URLOptions, line: at.line, read: true},
		secure: slices.Contains(layers, "ssl") || scheme == "wss" || scheme == "https",
	}
	if !slices.ContainsFunc(layers[1:], func(layer string) bool { return layer != "nio" && layer != "ssl" }) {
		k.protocol = protocols[k.transport]
	}
	switch parsed := k.parseURL(text); {
	case k.protocol == "" && hasScheme && !strings.Contains(scheme, "{"):
		return k
	case err != nil:
		c.refuse(at, "%v", err)
	case !parsed:
		c.refuse(at, "it must have the form tcp://HOST:PORT?option=value&amp;option=value")
	default:
		c.readOptions(k)
		return k
	}
	return nil
}

func (k *connector) parseURL(text string) bool {
	var err error
	if k.uri, err = url.Parse(text); err != nil {
		return false
	}
	options, err := url.ParseQuery(k.uri.RawQuery)
	for _, name := range slices.Sorted(maps.Keys(options)) {
		for _, value := range options[name] {
			k.options.properties = append(k.options.properties, &property{name: strings.TrimPrefix(name, "transport."), line: k.at.line, values: []string{value}})
		}
	}
	return err == nil && k.uri.Port() != "" && k.uri.Fragment == "" && new(config.Address).UnmarshalText([]byte(k.uri.Host)) == nil
}

func (c *converter) readOptions(k *connector) {
	options := k.options
	// Take any spelling, and the strictest of several, since the author clearly wanted client certificates.
	for _, p := range options.properties {
		level := map[string]demand{"needclientauth": needed, "wantclientauth": wanted}[strings.ToLower(p.name[strings.LastIndexByte(p.name, '.')+1:])]
		if on, ok := parseFlag(p.values[0]); ok && level != notAsked && (k.secure || !on) {
			if p.read = true; on {
				k.clientCertificate = max(k.clientCertificate, level)
			}
		} else if level != notAsked && k.secure {
			p.read = true
			c.refuse(options.placeOf(p.name), "%.40q is neither true nor false", p.values[0])
		}
	}
	k.connections = c.number(options, "maximumConnections", 0)
	if text, ok := c.text(options, "wireFormat.maxFrameSize"); ok {
		if n, _ := strconv.ParseInt(text, 10, 64); n > int64(mostFrame) {
			text = mostFrame.String()
		}
		if err := k.frameBytes.UnmarshalText([]byte(text)); err != nil {
			c.refuse(options.placeOf("wireFormat.maxFrameSize"), "%v", err)
		}
	}
	if !c.flag(options, "wireFormat.maxFrameSizeEnabled", true) {
		k.frameBytes = 0
	}
	if versions, ok := c.text(options, "enabledProtocols"); ok && !slices.Contains(splitList(versions), "TLSv1.2") {
		c.change(options.placeOf("enabledProtocols"), "KeelMQ lets in clients with TLS 1.2 or 1.3, and no others")
	}
	if detected, _ := c.text(options, "auto.protocols"); k.transport == "auto" {
		switch detected {
		case "default":
		case "stomp", "amqp", "mqtt":
			k.protocol = detected
		default:
			c.change(k.placeOfTransport(), "this port will serve OpenWire alone, so clients of other protocols will need another")
		}
	}
	switch k.protocol {
	case "websocket":
		c.mention("web pages must be listed in websocket-origins")
	case "amqp":
		// ActiveMQ's default transformer is native. The table has the class of one that is named.
		if options.property("transformer") == nil && options.property("wireFormat.transformer") == nil {
			c.mention("JMS and STOMP clients get AMQP messages converted, not as their raw encoding")
		}
	case "mqtt":
		c.readLinkStealing(options)
	}
	c.classify(options, false)
}

// readLinkStealing is for an MQTT connector, on which a second connection takes the first one's place by default.
func (c *converter) readLinkStealing(b *bean) {
	if !c.flag(b, "allowLinkStealing", true) {
		c.change(b.placeOf("allowLinkStealing"), "a second MQTT connection with the same client id will take the first one's place, where it was refused")
	}
}
