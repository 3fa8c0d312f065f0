// Package schema puts every name of ActiveMQ's configuration, from 5.17 to 6.3, in a class. The classes are in
// table.go. To carry a setting over, read it in a converter of package importconfig and move it to a row of the class
// Carried.
package schema

import (
	"strings"
	"sync"
)

// Class says what the import does with a setting.
type Class uint8

const (
	// Unknown is the class of a name that the table lacks. The import treats it as Changes, or as Guards.
	Unknown Class = iota
	// Carried is a setting that a converter reads. For some values the converter reports a change.
	Carried
	// Holds is a property that only holds elements, each of which has its own class.
	Holds
	// Harmless is left out, and the same messages still reach the same clients.
	Harmless
	// Changes stops the import until the user accepts the setting by name.
	Changes
	// Guards is like Changes, for a setting that may keep clients out. Accepting it also locks the broker.
	Guards
)

// Rule is the class of a setting.
type Rule struct {
	Class Class
	// Why says why the setting is harmless, or what will change without it.
	Why string
	// HarmlessValues are the values for which the class is Harmless.
	HarmlessValues []string
}

const (
	// URLOptions is the element under which the table lists the options of a connector's URL.
	URLOptions = "uri"
	// TopLevel is the property of <beans> that holds its children.
	TopLevel = "top-level"
)

// section is some elements that share a class and attributes.
type section struct {
	elements string
	class    Class
	why      string
	rows     []row
}

// row is some attributes that share a class. If why is empty, the section's covers them.
type row struct {
	class Class
	names string
	why   string
}

type setting struct{ element, attribute string }

var rules = sync.OnceValue(func() map[setting]Rule {
	all := map[setting]Rule{}
	for _, s := range table {
		for element := range strings.FieldsSeq(s.elements) {
			all[setting{element, ""}] = Rule{Class: s.class, Why: s.why}
			for _, r := range s.rows {
				for name := range strings.FieldsSeq(r.names) {
					name, values, _ := strings.Cut(name, "=")
					all[setting{element, name}] = Rule{r.class, r.why, strings.FieldsFunc(values, func(r rune) bool { return r == '|' })}
				}
			}
		}
	}
	return all
})

// For returns the rule for an attribute of an element, or for the element itself if attribute is empty.
func For(element, attribute string) Rule {
	r, listed := rules()[setting{element, attribute}]
	if !listed && attribute != "" {
		return rules()[setting{element, "*"}]
	}
	return r
}
