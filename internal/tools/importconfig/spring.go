package importconfig

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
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

// topLevel is the property of <beans> that holds its children.
const topLevel = "top-level"

// maxBeans bounds the copies that references make.
const maxBeans = 500_000

// readBeans returns a bean of the kind "beans", which holds all the top-level beans of a document.
func readBeans(document *element) (*bean, error) {
	s := &spring{named: map[string]*element{}, referenced: map[*element]bool{}}
	top := &property{name: topLevel}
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
		b.kind, b.foreign = kindOf(strings.TrimSpace(class))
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
		if len(p.values)+len(p.beans) > 0 || ruleFor(b.kind, p.name).class == unknown || p.name == "destinationInterceptors" {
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
	case ruleFor(child.name, "").class == unknown:
		return false
	case ruleFor(parent, child.name).class == unknown:
		return true
	}
	return slices.ContainsFunc(child.children, func(e *element) bool { return ruleFor(child.name, e.name).class == holds })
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

// kindOf returns the element that stands for a Java class. For a class that has none, it returns the class's simple name.
func kindOf(class string) (kind string, foreign bool) {
	name := class[strings.LastIndexByte(class, '.')+1:]
	switch {
	case name == "":
		return "bean", true
	case strings.HasSuffix(name, "PlaceholderConfigurer"):
		return "property-placeholder", false
	case class == "java.lang.String", class == "io.fabric8.insight.log.log4j.Log4jLogQuery":
		return name, false
	case strings.HasSuffix(name, "DataSource"):
		return "DataSource", false
	case strings.HasPrefix(class, "org.jasypt."):
		return "jasypt", false
	case !strings.HasPrefix(class, "org.apache.activemq."):
		return name, true
	}
	if kind = cmp.Or(elementNames[name], strings.ToLower(name[:1])+name[1:]); ruleFor(kind, "").class == unknown {
		return name, true
	}
	return kind, false
}

// elementNames lists ActiveMQ's classes whose element is not simply their name with a small first letter.
var elementNames = map[string]string{
	"XBeanBrokerService": "broker", "XBeanAuthorizationEntry": "authorizationEntry", "XBeanAuthorizationMap": "authorizationMap",
	"DefaultAuthorizationMap": "authorizationMap", "SpringSslContext": "sslContext", "DiscoveryNetworkConnector": "networkConnector",
	"ActiveMQQueue": "queue", "ActiveMQTopic": "topic", "ActiveMQTempQueue": "tempQueue", "ActiveMQTempTopic": "tempTopic",
	"DefaultDestinationMapEntry": "destinationEntry", "DiscardingDeadLetterStrategy": "discarding",

	"DestinationPathSeparatorBroker": "destinationPathSeparatorPlugin", "UDPTraceBrokerPlugin": "udpTraceBrokerPlugin",
	"SubQueueSelectorCacheBrokerPlugin": "virtualSelectorCacheBrokerPlugin",

	"FilePendingSubscriberMessageStoragePolicy": "fileCursor", "VMPendingSubscriberMessageStoragePolicy": "vmCursor",
	"FilePendingQueueMessageStoragePolicy": "fileQueueCursor", "VMPendingQueueMessageStoragePolicy": "vmQueueCursor",
	"StorePendingQueueMessageStoragePolicy": "storeCursor", "VMPendingDurableSubscriberMessageStoragePolicy": "vmDurableCursor",
	"FilePendingDurableSubscriberMessageStoragePolicy":  "fileDurableSubscriberCursor",
	"StorePendingDurableSubscriberMessageStoragePolicy": "storeDurableSubscriberCursor",

	"KahaDBPersistenceAdapter": "kahaDB", "MultiKahaDBPersistenceAdapter": "mKahaDB", "FilteredKahaDBPersistenceAdapter": "filteredKahaDB",
	"JobSchedulerStoreImpl": "kahaDBJobScheduler", "JDBCPersistenceAdapter": "jdbcPersistenceAdapter",
	"PersistenceAdapterFactoryBean": "journaledJDBC", "DB2JDBCAdapter": "db2JDBCAdapter", "H2JDBCAdapter": "h2-jdbc-adapter",
	"HsqldbJDBCAdapter": "hsqldb-jdbc-adapter", "MaxDBJDBCAdapter": "maxdb-jdbc-adapter", "MySqlJDBCAdapter": "mysql-jdbc-adapter",
	"PostgresqlJDBCAdapter": "postgresql-jdbc-adapter", "SybaseJDBCAdapter": "sybase-jdbc-adapter",
	"TransactJDBCAdapter": "transact-jdbc-adapter", "DefaultDatabaseLocker": "database-locker",
	"LeaseDatabaseLocker": "lease-database-locker", "TransactDatabaseLocker": "transact-database-locker", "SharedFileLocker": "shared-file-locker",

	"ActiveMQConnectionFactory": "connectionFactory", "ActiveMQXAConnectionFactory": "xaConnectionFactory",
	"PooledConnectionFactoryBean": "pooledConnectionFactory", "ActiveMQPrefetchPolicy": "prefetchPolicy",
}
