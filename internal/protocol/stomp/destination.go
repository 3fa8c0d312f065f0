package stomp

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
)

// prefixes is how each kind of destination is written.
var prefixes = [...]string{
	model.Queue: "/queue/", model.Topic: "/topic/",
	model.TempQueue: "/remote-temp-queue/", model.TempTopic: "/remote-temp-topic/",
}

// aliasPrefixes is how a connection writes its own temporary destinations. The
// real name is the connection's id, a colon and the escaped alias.
var aliasPrefixes = [...]string{model.TempQueue: "/temp-queue/", model.TempTopic: "/temp-topic/"}

func (c *connection) destinationIn(f *wire.Frame) (model.Destination, error) {
	text := f.Get("destination")
	if strings.TrimSpace(text) == "" {
		return model.Destination{}, fmt.Errorf("%s has no destination header", f.Command)
	}
	d, _ := c.parseDestination(text)
	return d, nil
}

// parseDestination also reports whether each member has a known prefix and a name.
func (c *connection) parseDestination(text string) (d model.Destination, prefixed bool) {
	if !strings.Contains(text, ",") {
		return c.parseMember(text)
	}
	parts := slices.DeleteFunc(strings.Split(text, ","), func(part string) bool { return strings.TrimSpace(part) == "" })
	if len(parts) < 2 {
		return c.parseMember(strings.Join(parts, ""))
	}
	var names []string
	prefixed = true
	for _, part := range parts {
		member, ok := c.parseMember(part)
		if names, prefixed = append(names, member.String()), prefixed && ok; d.IsZero() {
			d.Kind = member.Kind
		}
	}
	d.Name = strings.Join(names, ",")
	return d, prefixed
}

func (c *connection) parseMember(text string) (d model.Destination, prefixed bool) {
	// Options after a name are for Java's client, and ActiveMQ drops them.
	text, _, _ = strings.Cut(text, "?")
	text = strings.TrimSpace(text)
	for kind := model.Queue; kind <= model.TempTopic; kind++ {
		if name, ok := strings.CutPrefix(text, prefixes[kind]); ok {
			return model.Destination{Kind: kind, Name: strings.TrimSpace(name)}, name != ""
		}
		if alias, ok := strings.CutPrefix(text, aliasPrefixes[kind]); ok && kind >= model.TempQueue {
			return model.Destination{Kind: kind, Name: c.id + ":" + url.QueryEscape(alias)}, true
		}
	}
	d = model.ParseDestination(text, model.Queue)
	d.Name = strings.TrimSpace(d.Name)
	return d, false
}

func (c *connection) formatDestination(d model.Destination) string {
	if !strings.Contains(d.Name, ",") {
		return c.formatMember(d)
	}
	var members []string
	for part := range strings.SplitSeq(d.Name, ",") {
		members = append(members, c.formatMember(model.ParseDestination(part, d.Kind)))
	}
	return strings.Join(members, ",")
}

func (c *connection) formatMember(d model.Destination) string {
	if escaped, own := c.aliasOf(d); own {
		if alias, err := url.QueryUnescape(escaped); err == nil {
			return aliasPrefixes[d.Kind] + alias
		}
	}
	return prefixes[d.Kind] + d.Name
}

func (c *connection) aliasOf(d model.Destination) (escaped string, own bool) {
	if !d.IsTemporary() {
		return "", false
	}
	return strings.CutPrefix(d.Name, c.id+":")
}

// addTemporaries creates the connection's own temporary destinations when they are first mentioned.
func (c *connection) addTemporaries(destinations ...model.Destination) error {
	for _, d := range destinations {
		if !strings.Contains(d.Name, c.id) {
			continue
		}
		for part := range strings.SplitSeq(d.Name, ",") {
			member := model.ParseDestination(part, d.Kind)
			if _, own := c.aliasOf(member); own {
				if err := c.Session.AddDestination(member); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
