package jolokia

import "strings"

// maxListed bounds the beans that one list describes in full, at a few KiB each.
const maxListed = 2000

// list describes beans by domain and name. The path is domain/keys/attr/NAME, or any start of that, and maxDepth is 0 for no limit.
func (r *registry) list(path string, maxDepth int, canonical bool) (any, error) {
	pattern := objectName{domain: "*", open: true}
	domain, rest := cutSegment(path)
	keys, inner := cutSegment(rest)
	if keys != "" {
		return r.listOne(domain+":"+keys, inner, maxDepth)
	}
	// depth is what maxDepth leaves for a bean's description.
	depth := maxDepth - 2
	if domain != "" {
		pattern.domain, depth = domain, maxDepth-1
	}
	beans, err := r.find(pattern)
	if err != nil {
		return nil, err
	}
	described := maxDepth == 0 || depth > 0
	if described && len(beans) > maxListed {
		return nil, badRequest("there are %d beans, and a list may describe %d: name one in the path, set maxDepth=2, or use search", len(beans), maxListed)
	}
	if described {
		if err := r.source.AwaitRoom(); err != nil {
			return nil, err
		}
	}
	byKeys := attributes{}
	for _, b := range beans {
		var description attributes
		if described {
			if description, err = b.describe(); err != nil {
				return nil, err
			}
		}
		name, err := r.format(b.name, canonical)
		if err != nil {
			return nil, err
		}
		_, keys, _ := strings.Cut(name, ":")
		byKeys[keys] = description
	}
	if domain != "" {
		return truncate(byKeys, maxDepth), nil
	}
	return truncate(attributes{r.broker.domain: byKeys}, maxDepth), nil
}

func (r *registry) listOne(text, path string, maxDepth int) (any, error) {
	name, err := parseName(text)
	if err != nil || name.isPattern() {
		return nil, badRequest("the path of a list must name one bean, and %.200q does not", text)
	}
	beans, err := r.findSome(name)
	if err != nil {
		return nil, err
	}
	description, err := beans[0].describe()
	if err != nil {
		return nil, err
	}
	value, err := descend(description, path)
	if part, ok := value.(attributes); ok {
		value = truncate(part, maxDepth)
	}
	return value, err
}

// truncate puts 1 in place of the maps that lie deeper than depth, as Jolokia does.
func truncate(value attributes, depth int) attributes {
	if depth == 0 {
		return value
	}
	for key, inner := range value {
		if inner, ok := inner.(attributes); ok && depth == 1 {
			value[key] = 1
		} else if ok {
			truncate(inner, depth-1)
		}
	}
	return value
}

func (b bean) describe() (attributes, error) {
	values, err := b.read()
	if err != nil {
		return nil, err
	}
	attr := attributes{}
	for name, value := range values {
		attr[name] = attributes{"type": javaType(value), "desc": name, "rw": false}
	}
	op := attributes{}
	for _, o := range b.class.operations {
		args := []any{}
		for _, p := range o.parameters {
			args = append(args, attributes{"name": p.name, "type": p.javaType, "desc": ""})
		}
		description := attributes{"args": args, "ret": o.returns, "desc": o.about}
		switch earlier := op[o.name].(type) {
		case attributes:
			op[o.name] = []any{earlier, description}
		case []any:
			op[o.name] = append(earlier, description)
		default:
			op[o.name] = description
		}
	}
	return attributes{"class": "org.apache.activemq.broker.jmx." + b.class.name, "desc": b.class.name, "attr": attr, "op": op}, nil
}

func javaType(value any) string {
	switch value.(type) {
	case bool:
		return "boolean"
	case int:
		return "int"
	case int64, uint64:
		return "long"
	case deferred, []any:
		return "[Ljavax.management.ObjectName;"
	}
	return javaString
}
