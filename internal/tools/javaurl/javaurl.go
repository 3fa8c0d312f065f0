// Package javaurl explains how ActiveMQ's Java client reads a broker URL: what it refuses, and which of its waits
// have no limit. The package never connects to a broker.
package javaurl

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
)

// Report describes a URL. It holds no password.
type Report struct {
	// Problems lists what Java refuses or ignores. Waits describes the URL as it would be with those problems fixed.
	Problems []string `json:"problems"`
	Waits    []Wait   `json:"waits"`
	// Add has the options, joined with "&", that put a limit on every wait that can have one. It may be empty.
	Add string `json:"add"`
	// Notes describe the drawbacks of the options in Add and in the URL.
	Notes []string `json:"notes"`
}

// Wait is one place where a Java thread can block.
type Wait struct {
	// Name is one of first_connection, reconnection, send_connection, send_confirmation,
	// write, dial, handshake, silence, request and close.
	Name    string `json:"name"`
	What    string `json:"what"`
	Bounded bool   `json:"bounded"`
	// Limit says in words what ends the wait, or why nothing does.
	Limit string `json:"limit"`
	// Add is the option that would put a limit on the wait.
	Add string `json:"add,omitempty"`
}

// reading is a URL as Java reads it.
type reading struct {
	Report
	url      brokerurl.URL
	failover bool
	// outer has the options of the failover transport and of the factory, and members those of each socket.
	outer   map[string]string
	members []map[string]string
}

const maxURLBytes = 64 << 10

// Explain returns an error if the text is not a URL that a client could connect to.
func Explain(raw string) (Report, error) {
	if len(raw) > maxURLBytes {
		return Report{}, fmt.Errorf("it is %d bytes long, and the limit is %d", len(raw), maxURLBytes)
	}
	u, err := brokerurl.Split(raw)
	if err != nil {
		return Report{}, err
	}
	r := &reading{url: u, outer: map[string]string{}, Report: Report{Problems: []string{}, Notes: []string{}}}
	list, named := brokerurl.CutPrefixFold(u.Text, "failover:")
	r.failover = named || strings.HasPrefix(list, "(")
	r.checkSpelling(raw, list, named)

	shared := map[string]string{}
	r.readOuter(u.Query, shared)
	for i, member := range u.Members {
		location, query, _ := strings.Cut(member, "?")
		l, err := u.ParseLocation(location)
		if err != nil {
			return Report{}, err
		}
		r.checkLocation(location, l)
		// Without parentheses, a URL such as failover://tcp://host?jms.x=1 has a query for the factory to read.
		outermost := !r.failover || i == len(u.Members)-1 && strings.HasPrefix(list, "//") && !strings.Contains(list, ")")
		r.readMember(query, outermost, shared)
	}
	r.judgeWaits()
	return r.Report, nil
}

func (r *reading) problem(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Problems, text) {
		r.Problems = append(r.Problems, text)
	}
}

// checkSpelling finds the slips that package brokerurl accepts and Java does not.
func (r *reading) checkSpelling(raw, list string, named bool) {
	if _, nms := brokerurl.CutPrefixFold(strings.TrimLeft(raw, " \t\r\n\ufeff\"'"), "activemq:"); nms {
		r.problem(`The prefix "activemq:" is for .NET. Java refuses it.`)
	}
	if strings.ContainsAny(r.url.Text, " \t\r\n") {
		r.problem("Java refuses a URL with spaces in it.")
	}
	if strings.Contains(raw, "&amp;") {
		r.Notes = append(r.Notes, `"&amp;" is right in an XML file, and there the options to add need it too. Anywhere else Java refuses it.`)
	}
	switch {
	case r.failover && !named:
		r.problem(`A list without "failover:" before it is for Artemis's client. ActiveMQ's refuses it.`)
	case named && !strings.HasPrefix(r.url.Text, "failover:"):
		r.problem("Java refuses a scheme that is not in lower case.")
	case strings.Count(list, "(") != strings.Count(list, ")"):
		r.problem("Java refuses a list whose parentheses do not match.")
	case named && !strings.Contains(list, "("):
		r.Notes = append(r.Notes, "Put the addresses in parentheses before adding options: failover:(ADDRESSES)?OPTIONS.")
	}
}

func endsInPort(address string) bool {
	port := strings.TrimSuffix(address[strings.LastIndexByte(address, ':')+1:], "/")
	return port != "" && strings.Trim(port, "0123456789") == ""
}

func (r *reading) checkLocation(text string, l brokerurl.Location) {
	text = strings.TrimSpace(text)
	switch scheme, rest, _ := strings.Cut(text, ":"); {
	case scheme != strings.ToLower(scheme):
		r.problem("Java refuses a scheme that is not in lower case.")
	case !strings.HasPrefix(rest, "//"):
		r.problem(`Java cannot connect to an address without "//" after its scheme.`)
	case !endsInPort(rest):
		r.problem("Java has no default port: write it, as in tcp://host:61616.")
	}
	if strings.Contains(l.Address, "_") {
		r.problem("Java cannot connect to a host whose name has an underscore.")
	}
	if l.HasUser {
		r.problem("Java ignores a user and password before the host: use jms.userName and jms.password.")
	}
}

func (r *reading) readOuter(query string, shared map[string]string) {
	for _, o := range r.options(query) {
		name, nested := strings.CutPrefix(o.Name, "nested.")
		switch kind := kindOf(name); {
		case kind == socketOption:
			if slices.Contains(listedOptions, name) { // each address gets a copy; the unlisted options affect no wait
				shared[name] = o.Escaped
			}
			if !nested {
				r.problem("Java refuses %s after the list: write nested.%s.", name, name)
			}
		case nested:
			r.outer[name] = o.Escaped
			r.problem("With nested.%s Java never connects: write %s.", name, name)
		default:
			r.outer[name] = o.Escaped
		}
	}
}

func (r *reading) readMember(query string, outermost bool, shared map[string]string) {
	own := map[string]string{}
	for _, o := range r.options(query) {
		name, nested := strings.CutPrefix(o.Name, "nested.")
		switch kind := kindOf(name); {
		case kind == socketOption:
			if own[name] = o.Escaped; nested {
				r.problem("Java refuses nested.%s on an address: write %s.", name, name)
			}
		case kind == factoryOption && outermost:
			r.outer[name] = o.Escaped
		case r.failover:
			r.outer[name] = o.Escaped
			r.problem("With %s on an address Java never connects, and by default keeps trying: put it after the list, as in failover:(ADDRESSES)?%s=….", name, name)
		default:
			r.problem("Java refuses %s here, since it is an option of failover:(…).", name)
		}
	}
	// Java appends the nested options to each address, and the last one counts.
	maps.Copy(own, shared)
	if value, set := own["useInactivityMonitor"]; set && value != "true" {
		for _, name := range monitorOptions {
			if _, set := own[name]; set {
				r.problem("Java refuses %s while useInactivityMonitor is off.", name)
			}
		}
	}
	r.members = append(r.members, own)
}

// mayBeSecret reports whether what looks like an option's name could be the rest of a password.
func (r *reading) mayBeSecret(typed string) bool {
	return listed(typed) == "" && typed != "jms.password" && r.url.MayBeSecret(typed)
}

// options returns those that Java knows, under the names that it knows them by.
func (r *reading) options(query string) (known []brokerurl.Option) {
	for _, o := range brokerurl.Options(query) {
		typed, nested := strings.CutPrefix(o.Name, "nested.")
		name := spelling(typed)
		switch {
		case r.mayBeSecret(typed) && name != "":
			// This is an option that is accepted unchecked, and it affects no wait.
			continue
		case r.mayBeSecret(typed):
			r.problem(`Java refuses an option that is not shown here, since it may be part of the password: write "&" in one as %%26.`)
		case name == "":
			r.problem("Java has no option %.100q, and does not connect with it.", typed)
		case !sameSetter(name, typed):
			r.problem("Java refuses %s: it is spelt %s.", typed, name)
		}
		if _, err := strconv.ParseInt(o.Escaped, 10, 64); err != nil && slices.Contains(numericOptions, name) {
			r.problem("Java refuses the value of %s, which must be a whole number with no unit.", name)
		} else if name != "" {
			if o.Name = name; nested {
				o.Name = "nested." + name
			}
			known = append(known, o)
		}
	}
	return known
}
