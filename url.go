package keelmq

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/brokerurl"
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
	u, err := brokerurl.Split(raw)
	if err != nil {
		return nil, err
	}

	p := urlParser{settings: defaultSettings(), url: u}
	shared := defaultEndpoint()
	if err := p.applyQuery(u.Query, &shared); err != nil {
		return nil, err
	}
	for i, member := range u.Members {
		e := shared
		if err := p.parseEndpoint(member, &e); err != nil {
			if len(u.Members) > 1 {
				err = fmt.Errorf("address %d: %w", i+1, err)
			}
			return nil, err
		}
		p.endpoints = append(p.endpoints, e)
	}
	return p.settings, p.finish()
}

type urlParser struct {
	*settings
	url brokerurl.URL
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
	l, err := p.url.ParseLocation(text)
	if l.HasUser {
		p.user, p.password = l.User, l.Password
	}
	return l.Address, l.TLS, err
}

func (p *urlParser) applyQuery(query string, e *endpoint) error {
	afterPassword := false
	for _, o := range brokerurl.Options(query) {
		name := o.Name
		apply, known := findOption(name)
		if !known && (afterPassword || p.url.Secret && !isOptionName(name)) {
			return errors.New(`an option is unknown, and not shown since it may be part of the password: write "&" in one as %26`)
		}
		if !known {
			return fmt.Errorf("the option %q is not supported", name)
		}
		if !o.HasValue {
			return fmt.Errorf("the option %s has no value", name)
		}
		value, err := url.QueryUnescape(o.Escaped)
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
