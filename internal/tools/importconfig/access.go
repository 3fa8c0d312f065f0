package importconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/model"
)

type user struct {
	Name         string   `yaml:"name"`
	PasswordHash string   `yaml:"password-hash"`
	Groups       []string `yaml:"groups,flow,omitempty"`
}

type group struct {
	Name  string   `yaml:"name"`
	Read  []string `yaml:"read,flow,omitempty"`
	Write []string `yaml:"write,flow,omitempty"`
	Admin []string `yaml:"admin,flow,omitempty"`
}

// harmlessPlugins are known not to restrict clients. Any other plugin might.
var harmlessPlugins = []string{
	"camelRoutesBrokerPlugin", "connectionDotFilePlugin", "destinationDotFilePlugin", "destinationPathSeparatorBrokerPlugin",
	"destinationsPlugin", "discardingDLQBrokerPlugin", "forcePersistencyModeBrokerPlugin", "loggingBrokerPlugin",
	"multicastTraceBrokerPlugin", "runtimeConfigurationPlugin", "subQueueSelectorCacheBrokerPlugin", "timeStampingBrokerPlugin",
	"traceBrokerPathPlugin", "udpTraceBrokerPlugin",
}

// anyGroup is ActiveMQ's name for any user who is in at least one group.
const anyGroup = "*"

// rights holds each group under its name in ActiveMQ.
type rights map[string]*group

func (r rights) of(name string) *group {
	if r[name] == nil {
		r[name] = &group{Name: name}
	}
	return r[name]
}

func (c *converter) convertAccess(broker *element) {
	authentication := broker.find("simpleAuthenticationPlugin", "plugins")
	authorization := broker.find("authorizationPlugin", "plugins")
	broker.find("statisticsBrokerPlugin", "plugins") // KeelMQ always has statistics
	refused := len(c.refusals)
	for _, plugins := range broker.find("plugins") {
		c.refuseUnknownPlugins(plugins)
	}
	switch {
	case len(c.refusals) > refused:
	case len(authentication) > 1:
		c.refuse(authentication[1], "a client would have to pass two of these: keep one")
	case len(authorization) > 1:
		c.refuse(authorization[1], "a client would have to pass two of these: keep one")
	case len(authentication) == 0 && len(authorization) > 0:
		c.refuse(authorization[0], "there are no users to have these rights: add a <simpleAuthenticationPlugin>")
	case len(authentication) == 1 && len(authorization) == 0:
		c.convertUsers(authentication[0], nil)
	case len(authentication) == 1:
		c.convertUsers(authentication[0], c.convertRights(authorization[0]))
	}
	for _, plugin := range slices.Concat(authentication, authorization) {
		if len(c.refusals) == refused {
			c.refuseUnread(plugin)
		}
		plugin.dismiss()
	}
}

func (c *converter) refuseUnknownPlugins(list *element) {
	if slices.ContainsFunc(list.attributes, func(a attribute) bool { return !a.used }) ||
		strings.TrimSpace(string(list.text)) != "" {
		c.refuse(list, "a reference is not followed, and the plugins may restrict clients: write them out here")
	}
	for _, e := range list.children {
		switch {
		case e.name == "list":
			c.refuseUnknownPlugins(e)
		case e.used, e.name == "redeliveryPlugin", slices.Contains(harmlessPlugins, e.name):
		case strings.HasPrefix(e.name, "jaas"):
			c.refuse(e, "KeelMQ has no JAAS or LDAP, and leaving this out would open the broker: "+
				"in a copy of the file, list the users in a <simpleAuthenticationPlugin> instead")
			e.dismiss()
		default:
			c.refuse(e, "%s: if it does not, take it out of a copy of the file", wouldOpen)
			e.dismiss()
		}
	}
}

// refuseUnread refuses the file if any part of a security plugin was not understood.
func (c *converter) refuseUnread(plugin *element) {
	plugin.walk(func(e *element) bool {
		if !e.used {
			c.refuse(e, "only <authenticationUser> and <authorizationEntry> are carried over, and leaving this out could open the broker")
			return false
		}
		for _, a := range e.attributes {
			if !a.used {
				c.refuse(e, "%s: %s", a.name, wouldOpen)
			}
		}
		return true
	})
}

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

var everything = []model.Destination{{Kind: model.Queue, Name: ">"}, {Kind: model.Topic, Name: ">"}}

func (c *converter) convertRights(plugin *element) rights {
	r := rights{}
	for _, m := range plugin.find("authorizationMap", "map") {
		for _, e := range m.find("authorizationEntry", "authorizationEntries") {
			c.grant(r, e, c.destinationsOf(e))
		}
		for _, wrapper := range m.find("defaultEntry") {
			for _, e := range wrapper.find("authorizationEntry") {
				e.raw("queue") // a default entry applies to every destination, whichever one it names
				e.raw("topic")
				c.grant(r, e, everything)
			}
		}
		for _, e := range m.find("tempDestinationAuthorizationEntry") {
			c.skip(e, temporaryRights)
		}
	}
	c.note(plugin, "read and write now create a destination, so take admin, which can destroy messages, from groups that had it only for that")
	c.note(plugin, "reading a virtual topic's queue now needs read on the topic too")
	return r
}

const temporaryRights = "every user may make a temporary destination and send to one, and only its owner may read it"

func (c *converter) grant(r rights, e *element, destinations []model.Destination) {
	for action, list := range map[string]func(*group) *[]string{
		"read":  func(g *group) *[]string { return &g.Read },
		"write": func(g *group) *[]string { return &g.Write },
		"admin": func(g *group) *[]string { return &g.Admin },
	} {
		names, _ := c.text(e, action)
		for _, name := range splitList(names) {
			granted := list(r.of(name))
			if c.grants += len(destinations); c.grants > maxGrants {
				c.refuse(e, "at most %d rights are converted", maxGrants)
				return
			}
			for _, d := range destinations {
				*granted = append(*granted, d.String())
			}
		}
	}
}

const (
	maxGrants = 200_000
	// Hashing the passwords of maxUsers users takes about a minute.
	maxUsers = 1000
)

// convertUsers converts the users of a plugin. r is nil if ActiveMQ lets every user do everything.
func (c *converter) convertUsers(plugin *element, r rights) {
	entries := plugin.find("authenticationUser", "users")
	if len(entries) > maxUsers {
		c.refuse(plugin, "at most %d users are converted", maxUsers)
		return
	}
	unrestricted := r == nil
	if unrestricted {
		all := []string{everything[0].String(), everything[1].String()}
		r = rights{anyGroup: {Name: "everyone", Read: all, Write: all, Admin: all}}
		c.note(plugin, "there is no <authorizationPlugin>, so every user may do everything, now in the console too")
	}
	refused := len(c.refusals)
	c.convertAnonymous(plugin, r)
	for _, e := range entries {
		c.convertUser(e, r, unrestricted)
	}
	if len(c.out.Users) == 0 && !c.out.Anonymous && len(c.refusals) == refused {
		c.refuse(plugin, "it lets nobody in, while KeelMQ without users lets everyone in: add a user")
	}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		c.out.Groups = append(c.out.Groups, r[name])
	}
}

// convertAnonymous renames ActiveMQ's group for anonymous clients, because KeelMQ has a fixed name for that group.
func (c *converter) convertAnonymous(plugin *element, r rights) {
	plugin.raw("anonymousUser")
	name, _ := c.text(plugin, "anonymousGroup")
	if c.out.Anonymous = c.flag(plugin, "anonymousAccessAllowed", false); !c.out.Anonymous {
		return
	}
	name = cmp.Or(name, auth.Anonymous)
	own, common := cmp.Or(r[name], &group{}), cmp.Or(r[anyGroup], &group{})
	c.out.Groups = append(c.out.Groups, &group{
		Name: auth.Anonymous,
		Read: slices.Concat(own.Read, common.Read), Write: slices.Concat(own.Write, common.Write), Admin: slices.Concat(own.Admin, common.Admin),
	})
	if namesake := r[auth.Anonymous]; namesake != nil {
		for namesake.Name += "-users"; r[namesake.Name] != nil; {
			namesake.Name += "-"
		}
	}
}

func (c *converter) convertUser(e *element, r rights, unrestricted bool) {
	refused := len(c.refusals)
	name, _ := c.text(e, "username")
	password, _ := c.exact(e, "password")
	list, _ := c.text(e, "groups")
	// If two users have the same name, the last one counts.
	c.out.Users = slices.DeleteFunc(c.out.Users, func(u user) bool { return u.Name == name })
	switch {
	case len(c.refusals) > refused:
		return
	case name == "" || password == "":
		c.skip(e, "a user needs a name and a password")
		return
	case name == auth.Anonymous:
		c.skip(e, "KeelMQ keeps the name anonymous for clients that give none")
		return
	case strings.HasPrefix(strings.TrimSpace(password), "ENC("):
		c.refuse(e, "the password of %.100q is encrypted: give the plain one with --set, or in a copy of the file", name)
		return
	}
	hash, err := auth.Hash(password)
	if err != nil {
		c.refuse(e, "%.100q: %v", name, err)
		return
	}
	u, groups := user{Name: name, PasswordHash: hash}, splitList(list)
	if unrestricted || len(groups) > 0 {
		groups = append(groups, anyGroup)
	}
	for _, name := range groups {
		// A group without rights is left out.
		if g := r[name]; g != nil && !slices.Contains(u.Groups, g.Name) {
			u.Groups = append(u.Groups, g.Name)
		}
	}
	c.out.Users = append(c.out.Users, u)
}
