package importconfig

import (
	"regexp"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/tools/importconfig/schema"
)

// guardName matches the unknown names that suggest a restriction on clients. A bean with a parent or a factory may
// get one from there.
var guardName = regexp.MustCompile(`(?i)auth|secur|allow|deny|white|black|permi|acl|ssl|tls|plugin|^parent$|^factory-`)

func (b *bean) suggestsGuard() bool {
	return guardName.MatchString(b.kind) || slices.ContainsFunc(b.properties, (*property).suggestsGuard)
}

func (p *property) suggestsGuard() bool {
	return guardName.MatchString(p.name) || slices.ContainsFunc(p.beans, (*bean).suggestsGuard)
}

// classify reports every part of a bean that no converter has read. If guarded is true, an unknown part has the
// class guards. The report never shows a value, which might be a password.
func (c *converter) classify(b *bean, guarded bool) {
	if b.classified {
		return
	}
	b.classified = true
	if !b.read {
		switch r := schema.For(b.kind, ""); {
		case b.foreign:
			c.report(b.place(), orGuards(schema.Rule{Class: schema.Changes, Why: schema.JavaObject}, guarded || b.suggestsGuard()))
			return
		case r.Class == schema.Harmless:
			c.harmless(b.place(), "%s", r.Why)
		default:
			c.report(b.place(), orUnknown(r, guarded || b.suggestsGuard()))
			return
		}
	}
	for _, p := range b.properties {
		r := schema.For(b.kind, p.name)
		inner := guarded || p.name == "plugins" || p.name == "destinationInterceptors"
		switch {
		case p.read, r.Class == schema.Holds && len(p.values) == 0:
			for _, held := range p.beans {
				c.classify(held, inner)
			}
		case r.Class == schema.Holds:
			c.report(b.placeOf(p.name), orGuards(schema.Rule{Class: schema.Changes, Why: "it refers to something that is not in this file, and is left out"}, inner))
		case r.Class == schema.Harmless:
			if r.Why != "" {
				c.harmless(b.placeOf(p.name), "%s", r.Why)
			}
		case c.hasOneOf(p, r.HarmlessValues):
			c.harmless(b.placeOf(p.name), "KeelMQ behaves as this value asks")
		default:
			c.report(b.placeOf(p.name), orUnknown(r, guarded || p.suggestsGuard()))
		}
	}
}

// orGuards raises a rule to the class guards, if its setting is in a place where clients may be restricted.
func orGuards(r schema.Rule, guarded bool) schema.Rule {
	if guarded {
		return schema.Rule{Class: schema.Guards, Why: r.Why + "; it may restrict clients"}
	}
	return r
}

// orUnknown returns the rule for a setting that was not read, although it is not harmless.
func orUnknown(r schema.Rule, guarded bool) schema.Rule {
	switch r.Class {
	case schema.Changes, schema.Guards:
		return r
	case schema.Unknown:
		r = schema.Rule{Class: schema.Changes, Why: "the import does not know this name, so it cannot tell what will change"}
	default:
		r = schema.Rule{Class: schema.Changes, Why: "the import cannot carry it over in this place or form, or it is given twice"}
	}
	return orGuards(r, guarded)
}

func (c *converter) hasOneOf(p *property, wanted []string) bool {
	if len(p.values) != 1 || len(wanted) == 0 {
		return false
	}
	value, err := c.expand(p.values[0], 0)
	value = strings.TrimSpace(value)
	if flag, ok := parseFlag(value); ok && (wanted[0] == "true" || wanted[0] == "false") {
		return flag == (wanted[0] == "true")
	}
	return err == nil && slices.ContainsFunc(wanted, func(w string) bool { return strings.EqualFold(w, value) })
}

// understands classifies the rest of a security plugin, and reports whether all that restricts clients was read.
func (c *converter) understands(plugin *bean) bool {
	before := c.findings.guards
	c.classify(plugin, true)
	return c.findings.guards == before
}
