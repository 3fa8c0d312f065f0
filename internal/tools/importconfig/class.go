package importconfig

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// class says what the import does with a setting.
type class uint8

const (
	// unknown is the class of a name that the schema lacks. It is treated as changes, or as guards.
	unknown class = iota
	// carried is a setting that a converter reads. For some values the converter reports a change.
	carried
	// holds is a property that only holds elements, each of which has its own class.
	holds
	// harmless is left out, and the same messages still reach the same clients.
	harmless
	// changes stops the import until the user accepts the setting by name.
	changes
	// guards is like changes, for a setting that may keep clients out. Accepting it also locks the broker.
	guards
)

// section is some elements that share a class and attributes.
type section struct {
	elements string
	class    class
	why      string
	rows     []row
}

// row is some attributes that share a class. If why is empty, the section's applies.
type row struct {
	class class
	names string
	why   string
}

// urlOptions is the name under which the schema lists the options of a connector's URL.
const urlOptions = "uri"

type rule struct {
	class class
	why   string
	// harmlessValues are the values for which the class is harmless.
	harmlessValues []string
}

// setting names an attribute of an element, or the element itself if attribute is empty.
type setting struct{ element, attribute string }

var rules = sync.OnceValue(func() map[setting]rule {
	all := map[setting]rule{}
	for _, s := range schema {
		for element := range strings.FieldsSeq(s.elements) {
			all[setting{element, ""}] = rule{class: s.class, why: s.why}
			for _, r := range s.rows {
				for name := range strings.FieldsSeq(r.names) {
					name, values, _ := strings.Cut(name, "=")
					all[setting{element, name}] = rule{r.class, r.why, strings.FieldsFunc(values, func(r rune) bool { return r == '|' })}
				}
			}
		}
	}
	return all
})

func ruleFor(element, attribute string) rule {
	r, listed := rules()[setting{element, attribute}]
	if !listed && attribute != "" {
		return rules()[setting{element, "*"}]
	}
	return r
}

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
		switch r := ruleFor(b.kind, ""); {
		case r.class == harmless:
			c.harmless(b.place(), "%s", r.why)
		case b.foreign && r.class == unknown:
			c.report(b.place(), rule{class: changes, why: javaObject}.orGuards(guarded || b.suggestsGuard()))
			return
		default:
			c.report(b.place(), r.orUnknown(guarded || b.suggestsGuard()))
			return
		}
	}
	for _, p := range b.properties {
		r := ruleFor(b.kind, p.name)
		inner := guarded || p.name == "plugins" || p.name == "destinationInterceptors"
		switch {
		case p.read, r.class == holds && len(p.values) == 0:
			for _, held := range p.beans {
				c.classify(held, inner)
			}
		case r.class == holds:
			c.report(b.placeOf(p.name), rule{class: changes, why: "it refers to something that is not in this file, and is left out"}.orGuards(inner))
		case r.class == harmless:
			if r.why != "" {
				c.harmless(b.placeOf(p.name), "%s", r.why)
			}
		case c.hasOneOf(p, r.harmlessValues):
			c.harmless(b.placeOf(p.name), "KeelMQ behaves as this value asks")
		default:
			c.report(b.placeOf(p.name), r.orUnknown(guarded || p.suggestsGuard()))
		}
	}
}

// orGuards raises a rule to the class guards, if its setting is in a place where clients may be restricted.
func (r rule) orGuards(guarded bool) rule {
	if guarded {
		return rule{class: guards, why: r.why + "; it may restrict clients"}
	}
	return r
}

// orUnknown returns the rule for a setting that was not read, although it is not harmless.
func (r rule) orUnknown(guarded bool) rule {
	switch r.class {
	case changes, guards:
		return r
	case unknown:
		r = rule{class: changes, why: "the import does not know this name, so it cannot tell what will change"}
	default:
		r = rule{class: changes, why: "the import cannot carry it over in this place or form, or it is given twice"}
	}
	return r.orGuards(guarded)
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
