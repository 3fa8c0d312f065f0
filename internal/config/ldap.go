package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/auth/directory"
)

// LDAP is a directory.Settings. Zero means the default.
type LDAP struct {
	Servers          LDAPServers `key:"servers"`
	CA               Path        `key:"ca"`
	Cleartext        Bool        `key:"cleartext"`
	BindDN           Name        `key:"bind-dn"`
	BindPasswordFile Path        `key:"bind-password-file"`

	UserBase      DN            `key:"user-base"`
	UserFilter    LDAPFilter    `key:"user-filter"`
	UserScope     LDAPScope     `key:"user-scope"`
	NameAttribute LDAPAttribute `key:"name-attribute"`

	GroupBase          DN             `key:"group-base"`
	GroupFilter        LDAPFilter     `key:"group-filter"`
	GroupScope         LDAPScope      `key:"group-scope"`
	GroupNameAttribute LDAPAttribute  `key:"group-name-attribute"`
	GroupAttribute     LDAPAttribute  `key:"group-attribute"`
	NestedFilter       LDAPFilter     `key:"nested-filter"`
	GroupMap           []GroupMapping `key:"group-map"`
	DefaultGroups      []Name         `key:"default-groups"`

	Timeout Duration `key:"timeout" min:"100ms" max:"10s"`
	Cache   Duration `key:"cache" min:"1s" max:"1d"`
	Grace   Duration `key:"grace" min:"10s" max:"30d"`

	Place Place
}

func (l *LDAP) check() error { return l.Settings().Check() }

// Settings returns what directory.New takes.
func (l *LDAP) Settings() directory.Settings {
	s := directory.Settings{
		Servers: l.Servers, CAFile: string(l.CA), Cleartext: bool(l.Cleartext), BindDN: string(l.BindDN), BindPasswordFile: string(l.BindPasswordFile),
		Users:         directory.Search{Base: string(l.UserBase), Filter: directory.Filter(l.UserFilter), OneLevel: l.UserScope == oneLevel},
		Groups:        directory.Search{Base: string(l.GroupBase), Filter: directory.Filter(l.GroupFilter), OneLevel: l.GroupScope == oneLevel},
		NameAttribute: string(l.NameAttribute), GroupNameAttribute: string(l.GroupNameAttribute), GroupAttribute: string(l.GroupAttribute),
		NestedFilter: directory.Filter(l.NestedFilter), DefaultGroups: namesAsText(l.DefaultGroups),
		Timeout: time.Duration(l.Timeout), CacheTime: time.Duration(l.Cache), Grace: time.Duration(l.Grace),
	}
	for _, m := range l.GroupMap {
		s.GroupMap = append(s.GroupMap, directory.Mapping{From: string(m.From), To: namesAsText(m.To)})
	}
	return s
}

func namesAsText(names []Name) (texts []string) {
	for _, name := range names {
		texts = append(texts, string(name))
	}
	return texts
}

// checkLDAP checks that the groups which the section names exist.
func (c *Config) checkLDAP() error {
	if c.LDAP == nil {
		return nil
	}
	if len(c.Groups) == 0 {
		return fmt.Errorf("%s: ldap: its users would have no rights: add groups with the names of the directory's groups", c.LDAP.Place)
	}
	var known []string
	for _, g := range c.Groups {
		known = append(known, string(g.Name))
	}
	slices.Sort(known)
	for _, m := range append([]GroupMapping{{To: c.LDAP.DefaultGroups, Place: c.LDAP.Place}}, c.LDAP.GroupMap...) {
		for _, name := range m.To {
			if _, found := slices.BinarySearch(known, string(name)); !found {
				return fmt.Errorf("%s: ldap: there is no group %s%s", m.Place, quote(string(name)), suggestGroup(name, known))
			}
		}
	}
	return nil
}

// GroupMapping is a directory.Mapping.
type GroupMapping struct {
	From Name   `key:"from"`
	To   []Name `key:"to"`

	Place Place
}

func (m *GroupMapping) check() error {
	if m.From == "" || len(m.To) == 0 {
		return fmt.Errorf("an entry needs %q, a group of the directory or the provider, and %q, the broker's groups for its members", "from", "to")
	}
	return nil
}

// LDAPServers is URLs, with commas or spaces between them.
type LDAPServers []directory.Server

func (s *LDAPServers) UnmarshalText(text []byte) error {
	*s = nil
	for _, url := range splitList(text) {
		server, err := directory.ParseServer(url)
		if err != nil {
			return err
		}
		if !slices.Contains(*s, server) {
			*s = append(*s, server)
		}
	}
	return nil
}

// DN is the distinguished name of an entry in a directory.
type DN string

func (d *DN) UnmarshalText(text []byte) error {
	*d = DN(text)
	return directory.CheckDN(string(text))
}

// LDAPFilter is a directory.Filter.
type LDAPFilter directory.Filter

func (f *LDAPFilter) UnmarshalText(text []byte) error {
	parsed, err := directory.ParseFilter(string(text))
	*f = LDAPFilter(parsed)
	return err
}

// LDAPAttribute is the name of an attribute.
type LDAPAttribute string

var attributeName = regexp.MustCompile(`^[A-Za-z][\w-]*$`)

func (a *LDAPAttribute) UnmarshalText(text []byte) error {
	if *a = LDAPAttribute(text); !attributeName.Match(text) {
		return fmt.Errorf("%s is not the name of an attribute, such as uid or memberOf", quote(string(text)))
	}
	return nil
}

// LDAPScope is how far below its base a search goes.
type LDAPScope string

const (
	subtree  LDAPScope = "subtree"
	oneLevel LDAPScope = "one-level"
)

func (s *LDAPScope) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "subtree", "sub":
		*s = subtree
	case "one-level", "onelevel", "one":
		*s = oneLevel
	default:
		return fmt.Errorf("%s is neither subtree nor one-level", quote(string(text)))
	}
	return nil
}
