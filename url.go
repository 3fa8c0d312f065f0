package keelmq

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
)

// parseURL reads a broker URL in ActiveMQ's syntax. A URL can hold a password, and a typing slip can
// put it anywhere, so errors quote only names that could not be part of one.
func parseURL(raw string) (*settings, error) {
	u, err := brokerurl.Split(raw)
	if err != nil {
		return nil, err
	}

	p := urlParser{settings: defaultSettings(), url: u}
	inMember := func(i int, err error) error {
		if len(u.Members) > 1 {
			return fmt.Errorf("address %d: %w", i+1, err)
		}
		return err
	}
	// The addresses are checked first. After tcp://user:password, an option may be the rest of the password.
	for i, member := range u.Members {
		location, _, _ := strings.Cut(member, "?")
		if _, err := u.ParseLocation(location); err != nil {
			return nil, inMember(i, err)
		}
	}
	shared := defaultEndpoint()
	if err := p.applyQuery(u.Query, &shared); err != nil {
		return nil, err
	}
	for i, member := range u.Members {
		e := shared
		if err := p.parseEndpoint(member, &e); err != nil {
			return nil, inMember(i, err)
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
	for _, o := range brokerurl.Options(query) {
		name := o.Name
		apply, known := findOption(name)
		if !known && p.url.MayBeSecret(name) {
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
	}
	return nil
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
