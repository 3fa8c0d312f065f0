package importconfig

import (
	"slices"
	"strconv"
	"strings"
)

// bean is an object that the file configures, whichever way the file spells it. Reading a part marks it as read.
// So the parts that no converter has read can be classified, even those that this package does not know.
type bean struct {
	// kind is the name of the element in ActiveMQ's schema. If foreign is true, it is the name of a Java class.
	kind       string
	foreign    bool
	line       int
	properties []*property

	read, classified bool
}

// property is an attribute of a bean, or a child element that holds values or other beans.
type property struct {
	name   string
	line   int
	values []string
	beans  []*bean
	// dangling is true if a value names a bean that the file does not define.
	dangling bool
	read     bool
}

func (b *bean) property(name string) *property {
	for _, p := range b.properties {
		if p.name == name {
			return p
		}
	}
	return nil
}

// raw returns a property that is one value, with its placeholders.
func (b *bean) raw(name string) (string, bool) {
	p := b.property(name)
	if p == nil || len(p.values) != 1 || len(p.beans) > 0 || p.dangling {
		return "", false
	}
	p.read = true
	return p.values[0], true
}

// list returns a property that is any number of values.
func (b *bean) list(name string) []string {
	p := b.property(name)
	if p == nil || len(p.beans) > 0 || p.dangling {
		return nil
	}
	p.read = true
	return p.values
}

// find returns the beans of some kinds in some properties, and marks them as read. Spaces separate the names of
// properties.
func (b *bean) find(properties string, kinds ...string) (found []*bean) {
	names := strings.Fields(properties)
	for _, p := range b.properties {
		if !slices.Contains(names, p.name) {
			continue
		}
		for _, held := range p.beans {
			if !held.foreign && slices.Contains(kinds, held.kind) {
				held.read, p.read = true, len(p.values) == 0
				found = append(found, held)
			}
		}
	}
	return found
}

// one is find for a property that holds one bean. It leaves any further bean unread, and returns nil if there is none.
func (b *bean) one(property string, kinds ...string) *bean {
	found := b.find(property, kinds...)
	if len(found) == 0 {
		return nil
	}
	for _, extra := range found[1:] {
		extra.read = false
	}
	return found[0]
}

// ignore marks properties as read, because they had no effect in ActiveMQ.
func (b *bean) ignore(names ...string) {
	for _, p := range b.properties {
		if slices.Contains(names, p.name) {
			p.read = true
			for _, held := range p.beans {
				held.dismiss()
			}
		}
	}
}

// dismiss keeps a bean and all that it holds from being classified.
func (b *bean) dismiss() { b.classified = true }

// exact returns a setting with its placeholders filled in. If they cannot be, the file is refused.
func (c *converter) exact(b *bean, name string) (string, bool) {
	raw, ok := b.raw(name)
	if !ok {
		if p := b.property(name); p != nil && p.dangling {
			p.read = true
			c.refuse(b.placeOf(name), "it refers to a bean that is not in this file: write the value out")
		}
		return "", false
	}
	return c.filled(b.placeOf(name), raw)
}

func (c *converter) filled(at place, raw string) (string, bool) {
	value, err := c.expand(raw, 0)
	if err != nil {
		c.refuse(at, "%v", err)
	}
	return value, err == nil
}

// text is like exact, but trims the space around the value.
func (c *converter) text(b *bean, name string) (string, bool) {
	value, ok := c.exact(b, name)
	return strings.TrimSpace(value), ok
}

// parseFlag takes the words that Spring takes.
func parseFlag(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "on", "yes", "1":
		return true, true
	case "false", "off", "no", "0":
		return false, true
	}
	return false, false
}

func (c *converter) flag(b *bean, name string, fallback bool) bool {
	text, ok := c.text(b, name)
	if !ok {
		return fallback
	}
	value, ok := parseFlag(text)
	if !ok {
		c.refuse(b.placeOf(name), "%.40q is neither true nor false", text)
	}
	return value
}

func (c *converter) number(b *bean, name string, fallback int64) int64 {
	text, ok := c.text(b, name)
	if !ok {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		c.refuse(b.placeOf(name), "%.40q is not a whole number", text)
	}
	return n
}

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
