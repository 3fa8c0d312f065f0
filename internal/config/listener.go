package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Listener is a port for clients.
type Listener struct {
	// Name is the same on every node of a cluster.
	Name     ListenerName `key:"name"`
	Protocol Protocol     `key:"protocol"`
	Address  Address      `key:"address"`
	// TLS is nil, in the file, if the listener takes Config.TLS. In the result of AllListeners, nil means plain.
	TLS *TLS `key:"tls"`
	// Advertise is where clients reach this node's listener, for a cluster to tell them.
	Advertise PublicAddress `key:"advertise"`
	// UpdateClients is nil if it is not set, and then follows Advertise.
	UpdateClients *Bool `key:"update-clients"`

	// Place is zero if the address is a default, or comes from the setting with the protocol's name.
	Place Place
}

// Protocol is what a listener speaks. It is also the key of the short form, which gives one listener's address.
type Protocol string

// The protocols.
const (
	OpenWire  Protocol = "openwire"
	STOMP     Protocol = "stomp"
	AMQP      Protocol = "amqp"
	MQTT      Protocol = "mqtt"
	WebSocket Protocol = "websocket"
	HTTP      Protocol = "http"
)

// tellsMembers reports whether a listener's clients can be told the members of a cluster. On a WebSocket, those of AMQP can.
func (p Protocol) tellsMembers() bool { return p == OpenWire || p == AMQP || p == WebSocket }

// shortForm is a protocol's own setting.
type shortForm struct {
	protocol Protocol
	// address is "" if the setting is not set. defaultPort is "" if the protocol is off by default.
	address     Address
	defaultPort string
}

// shortForms lists every protocol.
func (c *Config) shortForms() []shortForm {
	return []shortForm{
		{OpenWire, c.OpenWire, "61616"}, {STOMP, c.STOMP, "61613"}, {AMQP, c.AMQP, ""}, {MQTT, c.MQTT, ""},
		{WebSocket, c.WebSocket, ""}, {HTTP, c.HTTP, "8161"},
	}
}

func (c *Config) defaultAddress(s shortForm) Address {
	if s.defaultPort == "" || c.Listeners != nil {
		return Off
	}
	return Address(net.JoinHostPort(string(c.DefaultHost), s.defaultPort))
}

func (p *Protocol) UnmarshalText(text []byte) error {
	var names []string
	for _, s := range new(Config).shortForms() {
		names = append(names, string(s.protocol))
	}
	name := strings.ToLower(string(text))
	if !slices.Contains(names, name) {
		return fmt.Errorf("%s is not a protocol%s", quote(string(text)), suggest(name, names))
	}
	*p = Protocol(name)
	return nil
}

// ListenerName names a listener in the log, in metrics and between nodes.
type ListenerName string

var listenerNameText = regexp.MustCompile(`^[\w.+-]+$`)

func (n *ListenerName) UnmarshalText(text []byte) error {
	if len(text) > 63 || !listenerNameText.Match(text) {
		return fmt.Errorf("%s cannot name a listener: use up to 63 letters, digits and the signs . _ + -", quote(string(text)))
	}
	*n = ListenerName(text)
	return nil
}

// Host is a host name or an IP address.
type Host string

var hostNameText = regexp.MustCompile(`(?i)^[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?$`)

func (h *Host) UnmarshalText(text []byte) error {
	host := strings.TrimSuffix(strings.TrimPrefix(string(text), "["), "]")
	if ip, err := netip.ParseAddr(host); ip.Zone() != "" || err != nil && (len(host) > 253 || !hostNameText.MatchString(host)) {
		// The text is not quoted, because it may be a URL with a password.
		return errors.New("this is not a host name or an IP address")
	}
	*h = Host(host)
	return nil
}

// PublicAddress is an address that clients dial. Port is 0 if it is the listener's own.
type PublicAddress struct {
	Host Host
	Port uint16
}

func (a *PublicAddress) UnmarshalText(text []byte) error {
	host, port, err := net.SplitHostPort(string(text))
	if err != nil {
		host = string(text)
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	if a.Port = uint16(number); a.Host.UnmarshalText([]byte(host)) != nil || err == nil && (portErr != nil || number == 0) {
		return errors.New("write HOST or HOST:PORT as clients dial it, such as mq1.example.com:61616, with no scheme or options")
	}
	if ip, err := netip.ParseAddr(string(a.Host)); err == nil && ip.IsUnspecified() {
		return fmt.Errorf("clients cannot dial %s: give this node's own host name or IP address", a.Host)
	} else if _, notNumber := strconv.Atoi(host); notNumber == nil {
		return errors.New("a port alone is not enough: write HOST:PORT as clients dial it")
	} else if strings.Contains(host, "_") {
		return errors.New("a Java client cannot dial a host name with an underscore: give another name, or the IP address")
	}
	return nil
}

func (a PublicAddress) String() string {
	if a.Port == 0 {
		return string(a.Host)
	}
	return net.JoinHostPort(string(a.Host), strconv.Itoa(int(a.Port)))
}

// Setting says where the listener's address is set, for an error: "--openwire", or "address (keelmq.yaml:3)".
func (l *Listener) Setting() string {
	if l.Place == (Place{}) {
		return "--" + string(l.Protocol)
	}
	return fmt.Sprintf("the listener's address (%s)", l.Place)
}

// UpdatesClients reports whether a cluster is to tell this listener's clients its members' addresses.
func (l *Listener) UpdatesClients() bool {
	if l.UpdateClients != nil {
		return bool(*l.UpdateClients)
	}
	return l.Advertise.Host != ""
}

func (l *Listener) check() error {
	switch {
	case l.Protocol == "":
		return errors.New("the listener needs a protocol, such as openwire")
	case l.Address == "":
		return errors.New("the listener needs an address, such as 127.0.0.1:61616")
	case !l.Protocol.tellsMembers() && (l.Advertise.Host != "" || l.UpdateClients != nil):
		return errors.New("advertise and update-clients are only for openwire, amqp and websocket")
	case l.TLS == nil || l.TLS.off:
		return nil
	case l.TLS.Except != nil:
		return errors.New("tls.except belongs under the tls at the top: write tls: off for a listener that stays plain")
	case !l.TLS.On():
		return errors.New("the listener's tls takes the place of all of the tls at the top, so it needs a cert or a key-store: write tls: off for a plain listener")
	}
	return l.TLS.checkFiles()
}

// maxListeners keeps what a node tells its peers about its listeners within one frame.
const maxListeners = 100

// check validates a file by itself, before any flag has been applied.
func (c *Config) check() error {
	for _, s := range c.shortForms() {
		if i := firstFor(s.protocol, c.Listeners); i >= 0 && s.address != "" {
			return fmt.Errorf("%s is set both by its key and under listeners, on line %d: move the key's address into the list", s.protocol, c.Listeners[i].Place.Line)
		}
	}
	if len(c.Listeners) > maxListeners {
		return fmt.Errorf("there are %d listeners, and the most is %d", len(c.Listeners), maxListeners)
	}
	return nil
}

func firstFor(p Protocol, listeners []Listener) int {
	return slices.IndexFunc(listeners, func(l Listener) bool { return l.Protocol == p })
}

// AllListeners returns the ports to open, each with a name and with the settings at the top applied to it.
//
// If the file has listeners, no default port is opened. A protocol's own setting, such as --openwire, changes the
// address of the first listener for that protocol, or adds a listener if there is none. Off closes them all.
func (c *Config) AllListeners() []Listener {
	all := slices.Clone(c.Listeners)
	for _, s := range c.shortForms() {
		switch first := firstFor(s.protocol, all); {
		case first < 0:
			all = append(all, Listener{Protocol: s.protocol, Address: cmp.Or(s.address, c.defaultAddress(s))})
		case s.address == Off:
			all = slices.DeleteFunc(all, func(l Listener) bool { return l.Protocol == s.protocol })
		case s.address != "":
			all[first].Address, all[first].Place = s.address, Place{}
		}
	}
	// Names are given before the listeners that are off are dropped, so that turning one off renames no other.
	giveNames(all)
	all = slices.DeleteFunc(all, func(l Listener) bool { return l.Address == Off })
	if first := firstFor(OpenWire, all); first >= 0 {
		all[first].Advertise = cmp.Or(c.Advertise, all[first].Advertise)
	}
	if first := firstFor(AMQP, all); first >= 0 && c.Advertise.Port == 0 { // a port in it would be OpenWire's
		all[first].Advertise = cmp.Or(all[first].Advertise, c.Advertise)
	}
	for i := range all {
		l := &all[i]
		if l.TLS == nil && c.TLS.Covers(l.Protocol) {
			l.TLS = &c.TLS
		} else if l.TLS != nil && l.TLS.off {
			l.TLS = nil
		}
		if l.Protocol == OpenWire || l.Advertise.Host != "" {
			l.UpdateClients = cmp.Or(l.UpdateClients, c.UpdateClients)
		}
	}
	return all
}

// giveNames calls the listeners without a name openwire, openwire-2 and so on.
func giveNames(all []Listener) {
	taken := map[ListenerName]bool{"": true}
	for _, l := range all {
		taken[l.Name] = true
	}
	for i := range all {
		for l, n := &all[i], 1; l.Name == ""; n++ {
			name := ListenerName(l.Protocol)
			if n > 1 {
				name += ListenerName("-" + strconv.Itoa(n))
			}
			if !taken[name] {
				l.Name, taken[name] = name, true
			}
		}
	}
}

func (c *Config) checkListeners() error {
	lines := map[ListenerName]int{}
	for _, l := range c.Listeners {
		if first, twice := lines[l.Name]; twice && l.Name != "" {
			return fmt.Errorf("%s: listeners: %s is already on line %d", l.Place, quote(string(l.Name)), first)
		}
		lines[l.Name] = l.Place.Line
	}
	all := c.AllListeners()
	if c.Advertise.Host != "" && firstFor(OpenWire, all) < 0 && (firstFor(AMQP, all) < 0 || c.Advertise.Port != 0) {
		return errors.New("advertise needs a listener for openwire, or one for amqp and a host without a port")
	}
	for _, l := range all {
		if c.Node != "" && l.UpdatesClients() && l.Advertise.Host == "" {
			return fmt.Errorf("update-clients is on for the listener %s, and a node cannot know at which address clients reach it: give that in advertise", l.Name)
		}
	}
	return nil
}
