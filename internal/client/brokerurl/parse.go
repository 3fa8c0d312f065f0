package brokerurl

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Parse reads a broker URL in ActiveMQ's syntax, and applies its options to the Go client's defaults.
func Parse(raw string) (*Config, error) {
	u, err := Split(raw)
	if err != nil {
		return nil, err
	}

	p := urlParser{Config: defaultConfig(), url: u}
	inMember := func(i int, err error) error {
		if len(u.Members) > 1 {
			return fmt.Errorf("address %d: %w", i+1, err)
		}
		return err
	}
	// Check the addresses first. If the URL is tcp://user:password, what looks like an option may be the
	// rest of the password, and an error about that option would show it.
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
		p.Endpoints = append(p.Endpoints, e)
	}
	return p.Config, p.finish()
}

type urlParser struct {
	*Config
	url URL
}

func (p *urlParser) parseEndpoint(text string, e *Endpoint) error {
	location, query, _ := strings.Cut(text, "?")
	address, tls, err := p.parseLocation(location)
	if err != nil {
		return err
	}
	e.Address, e.TLS = address, e.TLS || tls
	return p.applyQuery(query, e)
}

func (p *urlParser) parseLocation(text string) (address string, tls bool, err error) {
	l, err := p.url.ParseLocation(text)
	if l.HasUser {
		p.User, p.Password = l.User, l.Password
	}
	return l.Address, l.TLS, err
}

func (p *urlParser) applyQuery(query string, e *Endpoint) error {
	for _, o := range Options(query) {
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
		p.Retry = java.policy()
	}
	p.Reconnect.limit = max(p.Reconnect.limit, time.Millisecond)
	if p.StartupMaxAttempts < 0 {
		p.StartupMaxAttempts = p.MaxAttempts
	}
	for _, address := range p.PriorityAddresses {
		if !slices.ContainsFunc(p.Endpoints, func(e Endpoint) bool { return e.Address == address }) {
			return fmt.Errorf("the option priorityURIs names %s, which is not in the list of brokers", address)
		}
	}
	switch {
	case !p.priorityBackup:
		p.PriorityAddresses = nil
	case p.PriorityAddresses == nil:
		p.PriorityAddresses = []string{p.Endpoints[0].Address}
	}
	return nil
}
