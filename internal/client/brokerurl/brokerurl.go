// Package brokerurl reads ActiveMQ's broker URLs, as people type them. Split gives only the syntax, and
// Parse turns the options into the Go client's Config.
//
// A URL can hold a password, and a typing slip can put the password anywhere. So errors quote
// nothing that could be part of one.
package brokerurl

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// URL is one broker's address or a failover list.
type URL struct {
	// Text is the URL without the quotes, XML escapes and NMS prefix that it came with.
	Text string
	// Members are the addresses, each with its own options.
	Members []string
	// Query is the options that follow a list in parentheses.
	Query string
	// Secret is set if the URL may hold a password.
	Secret bool
	// public is the part of Text, in lower case, that can hold no password.
	public string
}

// Split separates the addresses of a URL from the options that follow a failover list.
func Split(raw string) (u URL, err error) {
	text := strings.TrimSpace(strings.TrimPrefix(raw, "\ufeff"))
	if n := len(text); n >= 2 && (text[0] == '"' || text[0] == '\'') && text[n-1] == text[0] {
		text = strings.TrimSpace(text[1 : n-1])
	}
	text = strings.ReplaceAll(text, "&amp;", "&")
	text, _ = CutPrefixFold(text, "activemq:") // NMS
	if text == "" {
		return u, errors.New("it is empty: write, for example, tcp://localhost:61616")
	}
	u = URL{Text: text, public: publicPart(strings.ToLower(text))}
	u.Secret = u.public != strings.ToLower(text) || passwordOption.MatchString(u.public)
	u.Members, u.Query, err = split(text)
	return u, err
}

// passwordOption matches up to the value of an option that holds a password, even if its name is mistyped.
var passwordOption = regexp.MustCompile(`(?s)(password|[?&;].*?(pass|pw|secret|credential))[a-z]*=?`)

// publicPart returns the part of a URL that cannot hold a password: after the last "@" and before the value
// of any password option. It does not rely on the parser, which splits a password that contains "@", "?"
// or "," like any other text.
func publicPart(text string) string {
	from, to := strings.LastIndexByte(text, '@')+1, len(text)
	if option := passwordOption.FindStringIndex(text); option != nil {
		to = option[1]
	}
	return text[min(from, to):to]
}

// MayBeSecret reports whether what looks like an option's name could be part of a password.
func (u URL) MayBeSecret(name string) bool {
	name = strings.ToLower(name)
	return u.Secret && (!strings.Contains(u.public, name+"=") || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz.") != "")
}

// nextURL matches where a second URL follows a semicolon, as in other products' lists of servers.
var nextURL = regexp.MustCompile(`(?i);\s*[a-z+]+://`)

var errSeveralBrokers = errors.New("write several brokers as failover:(tcp://a:61616,tcp://b:61616)")

func split(text string) (members []string, outer string, err error) {
	if nextURL.MatchString(text) {
		return nil, "", fmt.Errorf(`";" does not separate brokers: %w`, errSeveralBrokers)
	}
	list, failover := CutPrefixFold(text, "failover:")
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

// quote returns an address for an error message, without anything that could be a password. That includes
// the port: in tcp://user:password, where the "@" and the host were forgotten, the password stands there.
func (u URL) quote(piece string) string {
	if u.Secret {
		return "(not shown, since the URL holds a password)"
	}
	if i := strings.IndexAny(piece, ":="); i >= 0 {
		piece = piece[:i+1] + "…"
	}
	return strconv.Quote(piece)
}

// Location is where one broker is.
type Location struct {
	Address        string
	TLS            bool
	HasUser        bool
	User, Password string
}

// ParseLocation reads the part of a member before its "?".
func (u URL) ParseLocation(text string) (l Location, err error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	port := "61616"
	switch scheme = strings.ToLower(scheme); scheme {
	case "tcp", "nio", "auto", "auto+nio":
	case "ssl", "nio+ssl", "auto+ssl", "auto+nio+ssl":
		l.TLS, port = true, "61617"
	case "static", "masterslave", "discovery", "fanout", "multicast", "peer", "vm", "udp", "http", "https",
		"ws", "wss", "amqp", "amqps", "stomp", "mqtt", "failover":
		return l, fmt.Errorf("the scheme %q is not supported here: use tcp, nio or ssl, alone or in one failover list", scheme)
	default:
		return l, fmt.Errorf("the address %s must start with tcp://, nio:// or ssl://", u.quote(text))
	}
	rest, ok := strings.CutPrefix(rest, "//")
	if !ok && !strings.Contains(rest, ":") { // "tcp:61616" could be a host and a port
		return l, fmt.Errorf(`"//" is missing after "%s:"`, scheme)
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user, password, _ := strings.Cut(rest[:at], ":")
		var userErr, passwordErr error
		l.User, userErr = url.PathUnescape(user)
		l.Password, passwordErr = url.PathUnescape(password)
		if userErr != nil || passwordErr != nil {
			return l, errors.New(`the user or password has a bad escape: write "%" as %25`)
		}
		l.HasUser, rest = true, rest[at+1:]
	}
	rest = strings.TrimSuffix(rest, "/")
	if strings.Contains(rest, ",") || strings.Contains(rest, "://") || strings.Contains(rest, ";") && !strings.Contains(rest, "=") {
		return l, errSeveralBrokers
	}
	if strings.Contains(rest, "/") {
		return l, fmt.Errorf("the address %s has a path, which is not supported", u.quote(rest))
	}
	host, err := url.Parse("//" + rest)
	if err != nil || host.Host != rest || host.Hostname() == "" || strings.ContainsAny(host.Hostname(), "&=;$()[]") ||
		strings.Contains(host.Hostname(), ":") && rest[0] != '[' {
		return l, fmt.Errorf("the address %s is not a host and a port: write tcp://HOST:PORT or tcp://USER:PASSWORD@HOST:PORT", u.quote(rest))
	}
	if host.Port() != "" {
		port = host.Port()
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return l, fmt.Errorf("the port of %s is not between 1 and 65535", u.quote(rest))
	}
	l.Address = net.JoinHostPort(host.Hostname(), port)
	return l, nil
}

// Option is one NAME=VALUE of a query.
type Option struct {
	Name     string
	Escaped  string
	HasValue bool
}

// Options splits a query.
func Options(query string) (options []Option) {
	for pair := range strings.SplitSeq(query, "&") {
		if strings.TrimSpace(pair) != "" {
			name, escaped, hasValue := strings.Cut(pair, "=")
			options = append(options, Option{strings.TrimSpace(name), strings.TrimSpace(escaped), hasValue})
		}
	}
	return options
}

// CutPrefixFold is strings.CutPrefix in any letter case.
func CutPrefixFold(s, prefix string) (string, bool) {
	if len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix) {
		return s[len(prefix):], true
	}
	return s, false
}
