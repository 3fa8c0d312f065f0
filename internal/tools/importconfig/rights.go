package importconfig

import (
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/model"
)

// rights holds each group under its name in ActiveMQ.
type rights map[string]*group

type group struct {
	Name  string   `yaml:"name"`
	Read  []string `yaml:"read,flow,omitempty"`
	Write []string `yaml:"write,flow,omitempty"`
	Admin []string `yaml:"admin,flow,omitempty"`
}

// anyGroup is ActiveMQ's name for any user who has a principal: every user of JAAS, and any other who is in a group.
const anyGroup = "*"

const maxGrants = 200_000

func (r rights) of(name string) *group {
	if r[name] == nil {
		r[name] = &group{Name: name}
	}
	return r[name]
}

// forGuest returns the group for clients without credentials. KeelMQ has a fixed name for that group, so any other
// group of that name is renamed.
func (r rights) forGuest(guest *account) *group {
	all := &group{Name: auth.Anonymous}
	for _, name := range guest.groups {
		if g := r[name]; g != nil {
			all.Read, all.Write, all.Admin = append(all.Read, g.Read...), append(all.Write, g.Write...), append(all.Admin, g.Admin...)
		}
	}
	if namesake := r[auth.Anonymous]; namesake != nil {
		for namesake.Name += "-users"; r[namesake.Name] != nil; {
			namesake.Name += "-"
		}
	}
	return all
}

func (c *converter) readRights(plugin *bean, users *logins) rights {
	r, grants := rights{}, 0
	m := plugin.one("map", "authorizationMap")
	if m == nil {
		return r
	}
	grant := func(entry *bean, destinations []model.Destination) {
		// ActiveMQ takes the rights to temporary destinations only from tempDestinationAuthorizationEntry.
		destinations = slices.DeleteFunc(slices.Clone(destinations), model.Destination.IsTemporary)
		for _, action := range []string{"read", "write", "admin"} {
			names, _ := c.text(entry, action)
			for _, name := range splitList(names) {
				if grants += len(destinations); grants > maxGrants {
					return
				}
				g := r.of(name)
				list := map[string]*[]string{"read": &g.Read, "write": &g.Write, "admin": &g.Admin}[action]
				for _, d := range destinations {
					*list = append(*list, d.String())
				}
			}
		}
	}
	for _, entry := range m.find("authorizationEntries entries", "authorizationEntry") {
		grant(entry, c.destinationsOf(entry))
	}
	if entry := m.one("defaultEntry", "authorizationEntry"); entry != nil {
		entry.ignore(targetAttributes...)
		grant(entry, everything)
	}
	if grants > maxGrants {
		c.refuse(m.place(), "at most %d rights are converted", maxGrants)
	}
	if entry := m.one("tempDestinationAuthorizationEntry", "tempDestinationAuthorizationEntry"); entry != nil {
		c.checkTemporaryRights(entry, slices.Concat(users.everyone(), users.directoryUsers(r)))
	}
	c.harmless(plugin.place(), "read and write also create a destination, so groups that had admin only for that no longer need it")
	return r
}

// checkTemporaryRights reports a change unless every user already had the rights that KeelMQ gives to all.
func (c *converter) checkTemporaryRights(entry *bean, users []account) {
	entry.ignore(targetAttributes...)
	for _, action := range []string{"read", "write", "admin"} {
		names, _ := c.text(entry, action)
		allowed := splitList(names)
		if len(users) == 0 || slices.ContainsFunc(users, func(u account) bool {
			return !slices.ContainsFunc(u.groups, func(name string) bool { return slices.Contains(allowed, name) })
		}) {
			c.change(entry.place(), "every user will be able to make a temporary destination and to send to one, and only its owner to read it")
		}
	}
}

// checkVirtualTopicRights reports the users who were meant to read a virtual topic's queues, and lack the right to
// the topic. KeelMQ asks for both. The import adds no right, since that one would also let them subscribe to the topic.
func (c *converter) checkVirtualTopicRights(a *access) {
	virtual := []virtualTopic{standardVirtualTopic}
	if c.out.VirtualTopics != nil {
		virtual = *c.out.VirtualTopics
	}
	seen := map[string]bool{}
	for _, u := range slices.Concat(a.everyone(), a.directoryUsers(a.rights)) {
		key := strings.Join(u.groups, ",")
		if seen[key] {
			continue
		}
		seen[key] = true
		var readable []model.Destination
		var topics model.NameTree[struct{}]
		for _, name := range u.groups {
			if g := a.rights[name]; g != nil {
				for _, text := range g.Read {
					if d := model.ParseDestination(text, model.Queue); d.IsQueue() {
						readable = append(readable, d)
					} else {
						topics.Add(d, struct{}{})
					}
				}
			}
		}
		for _, v := range virtual {
			for _, queue := range readable {
				both, ok := intersect(queue.Name, v.QueuePrefix+v.Topic)
				// A right to all queues says nothing about virtual topics, unless the file sets some up.
				if !ok || queue == model.EveryQueue && c.out.VirtualTopics == nil {
					continue
				}
				segments := strings.Split(both, ".")[strings.Count(v.QueuePrefix, "."):]
				topic := model.Destination{Kind: model.Topic, Name: strings.Join(segments, ".")}
				if topic.Name != "" && len(slices.Collect(topics.Covering(topic))) == 0 {
					c.change(place{line: a.authorization.line, name: "virtualTopicRights"},
						"%.100q will not be able to read the virtual topic's queues %.100q, until you grant read on %.100q too", u.name, both, topic.String())
				}
			}
		}
	}
}
