package importconfig

import (
	"cmp"
	"log/slog"
	"maps"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/config"
)

type tlsSettings struct {
	Cert     string   `yaml:"cert,omitempty"`
	Key      string   `yaml:"key,omitempty"`
	ClientCA string   `yaml:"client-ca,omitempty"`
	Except   []string `yaml:"except,flow,omitempty"`
}

// transport is what a connector's scheme stands for.
type transport struct {
	listener string
	secure   bool
}

var transports = map[string]transport{
	"tcp": {"openwire", false}, "nio": {"openwire", false}, "auto": {"openwire", false}, "auto+nio": {"openwire", false},
	"ssl": {"openwire", true}, "nio+ssl": {"openwire", true}, "auto+ssl": {"openwire", true}, "auto+nio+ssl": {"openwire", true},
	"stomp": {"stomp", false}, "stomp+nio": {"stomp", false}, "stomp+ssl": {"stomp", true}, "stomp+nio+ssl": {"stomp", true},
	"ws": {"websocket", false}, "wss": {"websocket", true},
}

type connector struct {
	transport
	element *element
	uri     *url.URL
	options url.Values

	needsCertificate bool
	// These are zero if there is no limit.
	connections int64
	frameBytes  config.Size
}

// strength ranks the connectors of one protocol. The strongest becomes the listener.
func (k *connector) strength() int {
	switch {
	case k.needsCertificate:
		return 3
	case k.secure:
		return 2
	case !k.isLocal():
		return 1
	}
	return 0
}

func (k *connector) isLocal() bool {
	ip, _ := netip.ParseAddr(k.uri.Hostname())
	return ip.IsLoopback() || strings.EqualFold(k.uri.Hostname(), "localhost")
}

func (c *converter) convertConnectors(broker *element) {
	refused := len(c.refusals)
	elements := broker.find("transportConnector", "transportConnectors")
	chosen := map[string]*connector{}
	for _, e := range elements {
		k := c.parseConnector(e)
		if k == nil {
			continue
		}
		loser := k
		if rival := chosen[k.listener]; rival == nil || k.strength() > rival.strength() {
			chosen[k.listener], loser = k, rival
		}
		if loser != nil {
			c.skip(loser.element, "there is one %s listener, and another connector has it", loser.listener)
		}
	}
	c.out.OpenWire, c.out.STOMP = string(config.Off), string(config.Off)
	if len(chosen) == 0 {
		if len(c.refusals) == refused {
			c.refuse(broker, "it has no <transportConnector> for OpenWire, STOMP or WebSocket, so no client could connect: add one")
		}
		return
	}
	connectors := slices.SortedFunc(maps.Values(chosen), func(a, b *connector) int { return cmp.Compare(a.listener, b.listener) })
	addresses := map[string]*string{"openwire": &c.out.OpenWire, "stomp": &c.out.STOMP, "websocket": &c.out.WebSocket}
	for _, k := range connectors {
		*addresses[k.listener] = k.uri.Host
		c.describe(k)
	}
	c.convertTLS(connectors)
	c.convertConnectorLimits(connectors)
	exposed := slices.IndexFunc(connectors, func(k *connector) bool { return !k.isLocal() })
	if exposed >= 0 && len(c.out.Users) == 0 && !c.out.Anonymous {
		c.out.Anonymous = true
		c.note(connectors[exposed].element, "ActiveMQ asks other machines for no password, so anonymous is true: add users and remove it")
	}
}

func (c *converter) parseConnector(e *element) *connector {
	e.raw("name")
	// If the protocol is left out, its port does not matter.
	text, _ := e.raw("uri")
	if scheme, _, _ := strings.Cut(text, ":"); !strings.Contains(scheme, "{") && c.skipsScheme(e, scheme) {
		return nil
	}
	text, ok := c.text(e, "uri")
	if scheme, _, _ := strings.Cut(text, ":"); !ok || c.skipsScheme(e, scheme) {
		return nil
	}
	k := &connector{element: e}
	var err error
	if k.uri, err = url.Parse(strings.Join(strings.Fields(text), "")); err == nil {
		k.options, err = url.ParseQuery(k.uri.RawQuery)
	}
	if err != nil || k.uri.Port() == "" || k.uri.Fragment != "" || new(config.Address).UnmarshalText([]byte(k.uri.Host)) != nil {
		c.refuse(e, "uri must have the form tcp://HOST:PORT?option=value&amp;option=value")
		return nil
	}
	k.transport = transports[k.uri.Scheme]
	for _, name := range slices.Sorted(maps.Keys(k.options)) {
		for _, value := range k.options[name] {
			known, err := k.setOption(name, value)
			if err != nil {
				c.refuse(e, "uri: %.100s: %v", name, err)
			}
			if known {
				delete(k.options, name)
			}
		}
	}
	return k
}

func (c *converter) skipsScheme(e *element, scheme string) bool {
	scheme = strings.ToLower(strings.TrimSpace(scheme))
	if _, ok := transports[scheme]; ok {
		return false
	}
	c.skip(e, "KeelMQ has no %.40q transport, so its clients cannot connect", scheme)
	return true
}

func (k *connector) setOption(name, value string) (known bool, err error) {
	switch {
	// Accept any spelling, since the author clearly wanted client certificates.
	case k.secure && strings.HasSuffix(strings.ToLower(name), "needclientauth"):
		var need config.Bool
		err = need.UnmarshalText([]byte(value))
		k.needsCertificate = k.needsCertificate || bool(need)
	case name == "maximumConnections":
		err = (*config.Count)(&k.connections).UnmarshalText([]byte(value))
	case name == "wireFormat.maxFrameSize":
		err = k.frameBytes.UnmarshalText([]byte(value))
	default:
		return false, nil
	}
	return true, err
}

func (c *converter) describe(k *connector) {
	for _, name := range slices.Sorted(maps.Keys(k.options)) {
		c.note(k.element, "the option %.100q is left out: KeelMQ has nothing like it", name)
	}
	if strings.HasPrefix(k.uri.Scheme, "auto") {
		c.note(k.element, "this port now serves OpenWire alone")
	}
	if k.listener == "websocket" {
		c.note(k.element, "this port now serves STOMP alone, and web pages from other machines must be listed in websocket-origins")
	}
}

func (c *converter) convertTLS(connectors []*connector) {
	strongest := slices.MaxFunc(connectors, func(a, b *connector) int { return cmp.Compare(a.strength(), b.strength()) })
	files := auth.TLSFiles{Cert: c.options.TLSCert, Key: cmp.Or(c.options.TLSKey, c.options.TLSCert), ClientCA: c.options.TLSClientCA}
	switch e := strongest.element; {
	case !strongest.secure && files != auth.TLSFiles{}:
		c.refuse(e, "no connector uses TLS, so the --tls flags have no place: set tls in the converted file")
		return
	case !strongest.secure:
		return
	case files.Cert == "":
		c.refuse(e, "it uses TLS, and KeelMQ reads no Java key store: export the certificate and key as PEM, and give them with --tls-cert and --tls-key")
		return
	case strongest.needsCertificate && files.ClientCA == "":
		c.refuse(e, "it needs clients' certificates, and KeelMQ reads no Java trust store: export that as PEM, and give it with --tls-client-ca")
		return
	case !strongest.needsCertificate && files.ClientCA != "":
		c.refuse(e, "no connector has needClientAuth, so --tls-client-ca would lock clients out: set tls.client-ca in the converted file")
		return
	}
	if _, err := auth.LoadTLS(files, slog.New(slog.DiscardHandler)); err != nil {
		c.refuse(strongest.element, "%v", err)
	}
	c.out.TLS = tlsSettings{Cert: absolute(files.Cert), Key: absolute(files.Key), ClientCA: absolute(files.ClientCA)}
	for _, k := range connectors {
		if !k.secure {
			c.out.TLS.Except = append(c.out.TLS.Except, k.listener)
		} else if strongest.needsCertificate && !k.needsCertificate {
			c.note(k.element, "its clients now need a certificate, since all listeners share one TLS setting")
		}
	}
}

// absolute makes a path absolute, so that it stays right wherever the converted file is saved.
func absolute(name string) string {
	if full, err := filepath.Abs(name); err == nil && name != "" {
		return full
	}
	return name
}

// The bounds of max-frame-size.
const leastFrame, mostFrame config.Size = 64 << 10, 2047 << 20

// convertConnectorLimits turns the connectors' limits into limits for the whole broker, which allow all that any
// connector allowed.
func (c *converter) convertConnectorLimits(connectors []*connector) {
	standard := config.Default().MaxFrameSize
	var frame config.Size
	for _, k := range connectors {
		frame = max(frame, min(max(cmp.Or(k.frameBytes, standard), leastFrame), mostFrame))
	}
	if frame != standard {
		c.out.MaxFrameSize = frame.String()
	}
	unlimited := slices.ContainsFunc(connectors, func(k *connector) bool { return k.connections == 0 })
	for _, k := range connectors {
		if k.frameBytes != 0 && k.frameBytes != frame {
			c.note(k.element, "wireFormat.maxFrameSize is now %s, for all listeners", frame)
		}
		if !unlimited {
			c.out.Limits.Connections += min(k.connections, 1<<28)
		} else if k.connections > 0 {
			c.note(k.element, "maximumConnections is left out: limits.connections is for all listeners together, and another had no limit")
		}
	}
}
