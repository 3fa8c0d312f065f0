package keelmq

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings is what a URL and the options of New say. It does not change once New has returned.
type settings struct {
	endpoints []endpoint

	user, password string
	clientID       string
	clientIDPrefix string
	idPrefix       string

	timeout, sendTimeout, closeTimeout, requestTimeout time.Duration

	reconnect            backoff
	reconnectTuned       bool // the URL sets the pauses, so a waiting call does not shorten them
	maxAttempts          int  // rounds for which a call waits; negative for no limit
	startupMaxAttempts   int
	warnAfterAttempts    int
	randomize            bool
	priorityBackup       bool
	priorityAddresses    []string
	compress             bool
	noTimestamps         bool
	sendWindowBytes      int
	queuePrefetch        int
	topicPrefetch        int
	durablePrefetch      int
	browserPrefetch      int
	pendingLimit         int
	exclusive            bool
	retroactive          bool
	ordered              bool
	byPriority           bool
	checkExpiry          bool
	retry                retryPolicy
	javaRedeliveryPolicy *javaRedelivery // nil unless the URL has a redeliveryPolicy option
}

// An endpoint is one broker's address, with the options of connections to it.
type endpoint struct {
	address        string
	tls            bool
	verifyHostName bool
	connectTimeout time.Duration
	writeTimeout   time.Duration
	inactivity     time.Duration
	initialDelay   time.Duration
	noDelay        bool
	keepAlive      bool
	socketBuffer   int
	linger         int
	version        int
	tight          bool
	maxFrameBytes  int
}

func (e *endpoint) String() string {
	if e.tls {
		return "ssl://" + e.address
	}
	return "tcp://" + e.address
}

func defaultSettings() *settings {
	return &settings{
		timeout:            30 * time.Second,
		sendTimeout:        30 * time.Second,
		requestTimeout:     30 * time.Second,
		closeTimeout:       5 * time.Second,
		reconnect:          backoff{first: 10 * time.Millisecond, base: 10 * time.Millisecond, factor: 2, limit: time.Second},
		maxAttempts:        -1,
		startupMaxAttempts: -1,
		warnAfterAttempts:  10,
		randomize:          true,
		sendWindowBytes:    8 << 20,
		queuePrefetch:      1000,
		topicPrefetch:      32766,
		durablePrefetch:    100,
		browserPrefetch:    8,
		checkExpiry:        true,
		retry:              defaultRetry,
	}
}

func defaultEndpoint() endpoint {
	return endpoint{
		verifyHostName: true,
		connectTimeout: 10 * time.Second,
		writeTimeout:   time.Minute,
		inactivity:     30 * time.Second,
		initialDelay:   500 * time.Millisecond,
		noDelay:        true,
		keepAlive:      true,
		linger:         -1,
		version:        12,
		maxFrameBytes:  128 << 20,
	}
}

// parseURL reads a broker URL in ActiveMQ's syntax. A URL can hold a password, and a typing slip can
// put it anywhere, so errors quote only names that could not be part of one.
func parseURL(raw string) (*settings, error) {
	text := strings.TrimSpace(strings.TrimPrefix(raw, "\ufeff"))
	if n := len(text); n >= 2 && (text[0] == '"' || text[0] == '\'') && text[n-1] == text[0] {
		text = strings.TrimSpace(text[1 : n-1])
	}
	text = strings.ReplaceAll(text, "&amp;", "&")
	text, _ = cutPrefixFold(text, "activemq:") // NMS
	if text == "" {
		return nil, errors.New("it is empty: write, for example, tcp://localhost:61616")
	}
	members, outer, err := splitURL(text)
	if err != nil {
		return nil, err
	}

	p := urlParser{settings: defaultSettings(), secret: strings.Contains(strings.ToLower(text), "password") || strings.Contains(text, "@")}
	shared := defaultEndpoint()
	if err := p.applyQuery(outer, &shared); err != nil {
		return nil, err
	}
	for i, member := range members {
		e := shared
		if err := p.parseEndpoint(member, &e); err != nil {
			if len(members) > 1 {
				err = fmt.Errorf("address %d: %w", i+1, err)
			}
			return nil, err
		}
		p.endpoints = append(p.endpoints, e)
	}
	return p.settings, p.finish()
}

// splitURL separates the addresses of a URL from the options that follow a failover list.
func splitURL(text string) (members []string, outer string, err error) {
	list, failover := cutPrefixFold(text, "failover:")
	if !failover && !strings.HasPrefix(text, "(") { // Artemis writes a list without the word
		return []string{text}, "", nil
	}
	list = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(list), "//"))
	if inner, ok := strings.CutPrefix(list, "("); ok || strings.Contains(strings.Split(list, "?")[0], ")") {
		if list, outer, ok = strings.Cut(inner, ")"); !ok {
			return nil, "", errors.New(`the list of brokers has no closing ")"`)
		}
		if strings.Contains(list, "(") {
			return nil, "", errors.New("lists of brokers cannot be nested")
		}
		outer = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(outer), "/"))
		if outer, ok = strings.CutPrefix(outer, "?"); !ok && outer != "" {
			return nil, "", errors.New(`options after ")" must start with "?"`)
		}
	}
	for member := range strings.SplitSeq(list, ",") {
		if member = strings.TrimSpace(member); member != "" {
			members = append(members, member)
		}
	}
	if len(members) == 0 {
		return nil, "", errors.New("the list of brokers is empty")
	}
	return members, outer, nil
}

type urlParser struct {
	*settings
	secret bool // the URL may hold a password
}

// quote shows a piece of the URL in an error, unless it could be part of a password.
func (p *urlParser) quote(piece string) string {
	if p.secret {
		return "(not shown, since the URL holds a password)"
	}
	return strconv.Quote(piece)
}

func (p *urlParser) parseEndpoint(text string, e *endpoint) error {
	location, query, _ := strings.Cut(text, "?")
	address, tls, err := p.parseLocation(location)
	if err != nil {
		return err
	}
	e.address, e.tls = address, e.tls || tls
	return p.applyQuery(query, e)
}

func (p *urlParser) parseLocation(text string) (address string, tls bool, err error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	port := "61616"
	switch scheme = strings.ToLower(scheme); scheme {
	case "tcp", "nio", "auto", "auto+nio":
	case "ssl", "nio+ssl", "auto+ssl", "auto+nio+ssl":
		tls, port = true, "61617"
	case "static", "masterslave", "discovery", "fanout", "multicast", "peer", "vm", "udp", "http", "https",
		"ws", "wss", "amqp", "amqps", "stomp", "mqtt", "failover":
		return "", false, fmt.Errorf("the scheme %q is not supported here: use tcp, nio or ssl, alone or in one failover list", scheme)
	default:
		return "", false, fmt.Errorf("the address %s must start with tcp://, nio:// or ssl://", p.quote(text))
	}
	rest, ok := strings.CutPrefix(rest, "//")
	if !ok && !strings.Contains(rest, ":") { // "tcp:61616" could be a host and a port
		return "", false, fmt.Errorf(`"//" is missing after "%s:"`, scheme)
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user, password, _ := strings.Cut(rest[:at], ":")
		var userErr, passwordErr error
		p.user, userErr = url.PathUnescape(user)
		p.password, passwordErr = url.PathUnescape(password)
		if userErr != nil || passwordErr != nil {
			return "", false, errors.New(`the user or password has a bad escape: write "%" as %25`)
		}
		rest = rest[at+1:]
	}
	rest = strings.TrimSuffix(rest, "/")
	if strings.Contains(rest, ",") {
		return "", false, errors.New("write several brokers as failover:(tcp://a:61616,tcp://b:61616)")
	}
	if strings.Contains(rest, "/") {
		return "", false, fmt.Errorf("the address %s has a path, which is not supported", p.quote(text))
	}
	u, err := url.Parse("//" + rest)
	if err != nil || u.Host != rest || u.Hostname() == "" || strings.ContainsAny(u.Hostname(), "&=;$()") ||
		strings.Contains(u.Hostname(), ":") && rest[0] != '[' {
		return "", false, fmt.Errorf("the address %s is not a host and a port", p.quote(rest))
	}
	if u.Port() != "" {
		port = u.Port()
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", false, fmt.Errorf("the port %s is not between 1 and 65535", p.quote(port))
	}
	return net.JoinHostPort(u.Hostname(), port), tls, nil
}

func (p *urlParser) applyQuery(query string, e *endpoint) error {
	afterPassword := false
	for pair := range strings.SplitSeq(query, "&") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, escaped, hasValue := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		apply, known := findOption(name)
		if !known && (afterPassword || p.secret && !isOptionName(name)) {
			return errors.New(`an option is unknown, and not shown since it may be part of the password: write "&" in one as %26`)
		}
		if !known {
			return fmt.Errorf("the option %q is not supported", name)
		}
		if !hasValue {
			return fmt.Errorf("the option %s has no value", name)
		}
		value, err := url.QueryUnescape(strings.TrimSpace(escaped))
		if err != nil {
			return fmt.Errorf(`the option %s has a bad escape: write "%%" as %%25`, name)
		}
		if err := apply(p, e, value); err != nil {
			return fmt.Errorf("the option %s %w", name, err)
		}
		afterPassword = afterPassword || strings.HasSuffix(strings.ToLower(name), "password")
	}
	return nil
}

func isOptionName(name string) bool {
	return strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz.") == ""
}

// finish works out what depends on several options.
func (p *urlParser) finish() error {
	if java := p.javaRedeliveryPolicy; java != nil {
		p.retry = java.policy()
	}
	p.reconnect.limit = max(p.reconnect.limit, time.Millisecond)
	if p.startupMaxAttempts < 0 {
		p.startupMaxAttempts = p.maxAttempts
	}
	for _, address := range p.priorityAddresses {
		if !slices.ContainsFunc(p.endpoints, func(e endpoint) bool { return e.address == address }) {
			return fmt.Errorf("the option priorityURIs names %s, which is not in the list of brokers", address)
		}
	}
	switch {
	case !p.priorityBackup:
		p.priorityAddresses = nil
	case p.priorityAddresses == nil:
		p.priorityAddresses = []string{p.endpoints[0].address}
	}
	return nil
}

func cutPrefixFold(s, prefix string) (string, bool) {
	if len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix) {
		return s[len(prefix):], true
	}
	return s, false
}
