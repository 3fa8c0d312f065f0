package importconfig

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/tools/importconfig/schema"
)

// spring turns XML into beans. A file may spell one bean as <policyEntry queue="a"/>, as a <bean> with a class and a
// <property>, or as a reference to either.
type spring struct {
	named      map[string]*element
	referenced map[*element]bool
	// open holds the beans that are being built, so that a circle of references ends.
	open  []*element
	built int
}

// maxBeans bounds the copies that references make.
const maxBeans = 500_000

// readBeans returns a bean of the kind "beans", which holds all the top-level beans of a document.
func readBeans(document *element) (*bean, error) {
	s := &spring{named: map[string]*element{}, referenced: map[*element]bool{}}
	top := &property{name: schema.TopLevel}
	root := &bean{kind: "beans", line: 1, read: true, properties: []*property{top}}
	elements := s.flatten(document, root)
	for _, e := range elements {
		top.beans = append(top.beans, s.bean(e))
	}
	if s.built > maxBeans {
		return nil, fmt.Errorf("its references make more than %d beans", maxBeans)
	}
	for i, b := range top.beans {
		// A bean that others refer to is classified where they use it.
		if s.referenced[elements[i]] && !strings.HasPrefix(b.kind, "broker") {
			b.dismiss()
		}
	}
	return root, nil
}

// flatten returns the children of e and of any <beans> in it. It gives the attributes of each <beans> to root.
func (s *spring) flatten(e *element, root *bean) (elements []*element) {
	for _, child := range e.children {
		switch child.name {
		case "description":
		case "beans":
			for _, a := range child.attributes {
				root.properties = append(root.properties, &property{name: a.name, line: child.line, values: []string{a.value}})
			}
			elements = append(elements, s.flatten(child, root)...)
		default:
			id, _ := child.attribute("id")
			if child.name == "bean" && id == "" {
				id, _ = child.attribute("name")
			}
			if id != "" {
				s.named[id] = child
			}
			elements = append(elements, child)
		}
	}
	return elements
}

// lifecycle lists the attributes of a <bean> that only tell Spring when to make it.
var lifecycle = []string{"id", "name", "class", "scope", "singleton", "lazy-init", "init-method", "destroy-method", "depends-on", "primary"}

func (s *spring) bean(e *element) *bean {
	b := &bean{kind: e.name, line: e.line}
	if s.built++; s.built > maxBeans {
		return b
	}
	s.open = append(s.open, e)
	defer func() { s.open = s.open[:len(s.open)-1] }()
	if class, ok := e.attribute("class"); e.name == "bean" && ok {
		b.kind, b.foreign = schema.ElementOf(strings.TrimSpace(class))
	}
	for _, a := range e.attributes {
		p := &property{name: a.name, line: e.line}
		name, isReference := strings.CutSuffix(a.name, "-ref")
		switch {
		case a.shorthand && isReference:
			p.name = name
			s.addReference(p, a.value)
		case a.shorthand:
			p.values = []string{a.value}
		case a.name == "id", e.name == "bean" && slices.Contains(lifecycle, a.name), a.value == "#null":
			continue
		default:
			s.addValue(p, a.value)
		}
		b.properties = append(b.properties, p)
	}
	arguments := 0
	for _, child := range e.children {
		p := &property{name: child.name, line: child.line}
		switch {
		case child.name == "description":
			continue
		case child.name == "property":
			name, _ := child.attribute("name")
			p.name = cmp.Or(name, child.name)
			s.fill(p, child)
		case child.name == "constructor-arg":
			p.name = argumentName(b.kind, child, arguments)
			s.fill(p, child)
			arguments++
		case isBeanIn(b.kind, child):
			held := s.bean(child)
			p.name, p.beans = cmp.Or(homes[held.kind], held.kind), []*bean{held}
		default:
			s.fill(p, child)
		}
		// A known property that is empty sets nothing. Only an empty list of interceptors turns the standard one off.
		if len(p.values)+len(p.beans) > 0 || schema.For(b.kind, p.name).Class == schema.Unknown || p.name == "destinationInterceptors" {
			b.properties = append(b.properties, p)
		}
	}
	return b
}

// isBeanIn reports whether a child of a bean is itself a bean, and not one of its parent's properties. The two may
// have one name, as in <sslContext><sslContext keyStore="…"/></sslContext>.
func isBeanIn(parent string, child *element) bool {
	switch {
	case len(child.attributes) > 0:
		return true
	case schema.For(child.name, "").Class == schema.Unknown:
		return false
	case schema.For(parent, child.name).Class == schema.Unknown:
		return true
	}
	return slices.ContainsFunc(child.children, func(e *element) bool { return schema.For(child.name, e.name).Class == schema.Holds })
}

// homes gives the property that a bean belongs in, for files that leave out the element around it.
var homes = map[string]string{
	"transportConnector": "transportConnectors", "networkConnector": "networkConnectors", "policyMap": "destinationPolicy",
	"policyEntry": "policyEntries", "redeliveryPolicy": "redeliveryPolicyEntries", "authenticationUser": "users",
	"authorizationMap": "map", "authorizationEntry": "authorizationEntries", "virtualTopic": "virtualDestinations",
	"compositeQueue": "virtualDestinations", "compositeTopic": "virtualDestinations",
}

// fill adds to p what an element holds: a value, a reference, beans, or a list of those.
func (s *spring) fill(p *property, e *element) {
	if value, ok := e.attribute("value"); ok {
		p.values = append(p.values, value)
	}
	if id, ok := e.attribute("ref"); ok {
		s.addReference(p, id)
	}
	if e.name == "value" {
		p.values = append(p.values, string(e.text))
	} else if len(bytes.TrimSpace(e.text)) > 0 {
		s.addValue(p, string(e.text))
	}
	for _, child := range e.children {
		switch child.name {
		case "null", "description":
		case "list", "set", "array", "value":
			s.fill(p, child)
		case "ref":
			id, _ := child.attribute("bean")
			local, _ := child.attribute("local")
			s.addReference(p, cmp.Or(id, local))
		default:
			p.beans = append(p.beans, s.bean(child))
		}
	}
}

// addValue adds a value as ActiveMQ's own elements read it: #name refers to a bean, and ## stands for #.
func (s *spring) addValue(p *property, value string) {
	switch rest, marked := strings.CutPrefix(value, "#"); {
	case !marked, strings.HasPrefix(rest, "{"):
		p.values = append(p.values, value)
	case strings.HasPrefix(rest, "#"):
		p.values = append(p.values, rest)
	default:
		s.addReference(p, rest)
	}
}

func (s *spring) addReference(p *property, id string) {
	target := s.named[strings.TrimSpace(id)]
	if target == nil || slices.Contains(s.open, target) || len(s.open) > maxDepth {
		p.values, p.dangling = append(p.values, id), true
		return
	}
	s.referenced[target] = true
	if target.name == "list" || target.name == "set" {
		s.open = append(s.open, target)
		if s.built++; s.built <= maxBeans {
			s.fill(p, target)
		}
		s.open = s.open[:len(s.open)-1]
		return
	}
	b := s.bean(target)
	if value, ok := b.raw("constructor-arg"); ok && b.kind == "String" {
		p.values = append(p.values, value)
		return
	}
	p.beans = append(p.beans, b)
}

// constructors names the arguments of the constructors that files use.
var constructors = map[string][]string{
	"queue": {"physicalName"}, "topic": {"physicalName"}, "authenticationUser": {"username", "password", "groups"},
	"simpleAuthenticationPlugin": {"users"}, "authorizationPlugin": {"map"}, "authorizationMap": {"authorizationEntries"},
}

func argumentName(kind string, argument *element, position int) string {
	names := constructors[kind]
	if name, _ := argument.attribute("name"); slices.Contains(names, name) {
		return name
	}
	if text, ok := argument.attribute("index"); ok {
		position, _ = strconv.Atoi(text)
	}
	if position < 0 || position >= len(names) {
		return argument.name
	}
	return names[position]
}
