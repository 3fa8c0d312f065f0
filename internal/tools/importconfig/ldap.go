package importconfig

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/auth/directory"
)

type ldapSettings struct {
	Servers            []string `yaml:"servers,flow"`
	BindDN             string   `yaml:"bind-dn,omitempty"`
	BindPasswordFile   string   `yaml:"bind-password-file,omitempty"`
	UserBase           string   `yaml:"user-base"`
	UserFilter         string   `yaml:"user-filter"`
	UserScope          string   `yaml:"user-scope,omitempty"`
	GroupBase          string   `yaml:"group-base,omitempty"`
	GroupFilter        string   `yaml:"group-filter,omitempty"`
	GroupScope         string   `yaml:"group-scope,omitempty"`
	GroupNameAttribute string   `yaml:"group-name-attribute,omitempty"`
	GroupAttribute     string   `yaml:"group-attribute,omitempty"`
	NestedFilter       string   `yaml:"nested-filter,omitempty"`
	DefaultGroups      []string `yaml:"default-groups,flow,omitempty"`

	bindPassword string
}

var ldapOptions = strings.Fields(`initialContextFactory connectionURL connectionUsername connectionPassword connectionProtocol authentication
	userBase userSearchMatching userSearchSubtree roleBase roleName roleSearchMatching roleSearchSubtree userRoleName expandRoles expandRolesMatching`)

// ldapModule reads the options of one LDAPLoginModule.
type ldapModule struct {
	*converter
	loginModule
	// root is the DN in the module's URLs, which Java appends to each base.
	root string
	// unusable is set once an option could not be carried over.
	unusable bool
}

func (c *converter) readLDAPModule(module loginModule) logins {
	known := ldapOptions
	if strings.HasPrefix(module.at.name, "Encryptable") {
		known = append(slices.Clip(known), "encryptionPassword", "passwordEnvName", "algorithm")
	}
	c.checkOptions(module, known...)
	m, s := &ldapModule{converter: c, loginModule: module}, &ldapSettings{}
	if s.Servers = m.servers(); m.unusable {
		return logins{}
	}
	switch authentication := strings.ToLower(m.option("authentication")); authentication {
	case "none":
	case "simple", "":
		if s.BindDN, s.bindPassword = m.option("connectionUsername"), m.exactOption("connectionPassword"); isEncrypted(s.bindPassword) {
			c.refuse(m.at, "connectionPassword: "+encrypted)
		}
	default:
		m.giveUp("KeelMQ binds with a password, and not with %.40q", authentication)
	}
	s.UserBase, s.UserScope, s.UserFilter = m.base("userBase"), m.scope("userSearchSubtree"), m.filter("userSearchMatching", "{0}", "%user%")
	if s.GroupNameAttribute = m.option("roleName"); s.GroupNameAttribute != "" {
		s.GroupBase, s.GroupScope = m.base("roleBase"), m.scope("roleSearchSubtree")
		s.GroupFilter = m.filter("roleSearchMatching", "{0}", "%dn%", "{1}", "%user%")
		if strings.EqualFold(m.option("expandRoles"), "true") {
			s.NestedFilter = m.filter("expandRolesMatching", "{0}", "%dn%")
		}
	}
	// ActiveMQ takes a whole DN for a group's name, and splits an authorizationEntry's groups at commas. KeelMQ would
	// take the DN's first part, and so give rights that the user never had.
	if attribute := m.option("userRoleName"); slices.Contains([]string{"memberof", "ismemberof", "groupmembership"}, strings.ToLower(attribute)) {
		c.harmless(m.at, "userRoleName gives groups whose names are DNs, which no authorizationEntry can name")
	} else {
		s.GroupAttribute = attribute
	}
	if m.unusable {
		return logins{}
	}
	c.harmless(m.at, "a user's name will be spelled as in the directory, and a user in no group with rights will be refused at the login")
	return logins{directory: s}
}

func (m *ldapModule) giveUp(format string, args ...any) {
	m.unusable = true
	m.guard(m.at, format+", so the directory's users will not be able to log in", args...)
}

// exactOption fills in only what JAAS does: a password may well have Spring's "#{".
func (m *ldapModule) exactOption(name string) string {
	value := m.loginModule.options[name]
	if strings.Contains(value, "${") {
		value, _ = m.filled(m.at, value)
	}
	return value
}

func (m *ldapModule) option(name string) string { return strings.TrimSpace(m.exactOption(name)) }

// servers reads connectionURL, in which spaces separate the URLs.
func (m *ldapModule) servers() (servers []string) {
	for i, text := range strings.Fields(m.option("connectionURL")) {
		u, err := url.Parse(text)
		if err != nil {
			u = &url.URL{}
		}
		if u.Scheme == "ldap" && m.option("connectionProtocol") == "ssl" {
			u.Scheme = "ldaps"
		}
		server, err := directory.ParseServer(u.Scheme + "://" + u.Host)
		root := strings.Trim(u.Path, "/")
		if err != nil || i > 0 && root != m.root {
			m.giveUp("connectionURL must have URLs like ldaps://HOST:PORT, all with the same DN or none")
			return nil
		}
		m.root, servers = root, append(servers, string(server))
	}
	if servers == nil {
		m.giveUp("connectionURL is missing")
	}
	return servers
}

func (m *ldapModule) base(name string) string {
	base := strings.Join(slices.DeleteFunc([]string{m.option(name), m.root}, func(part string) bool { return part == "" }), ",")
	if base == "" || directory.CheckDN(base) != nil {
		m.giveUp("%s is not a DN", name)
	}
	return base
}

func (m *ldapModule) scope(name string) string {
	if strings.EqualFold(m.option(name), "true") {
		return ""
	}
	return "one-level"
}

// filter converts a pattern of Java's MessageFormat, in which two apostrophes stand for one and a single one quotes.
func (m *ldapModule) filter(name string, marks ...string) string {
	pattern := m.option(name)
	filter, err := directory.ParseFilter(strings.NewReplacer(append(marks, "''", "'")...).Replace(pattern))
	if err != nil || strings.Contains(strings.ReplaceAll(pattern, "''", ""), "'") {
		m.giveUp("KeelMQ cannot read the filter in %s", name)
	}
	return string(filter)
}

// directoryUsers stands for the users of a directory, with one who is in only that group for each group.
func (l *logins) directoryUsers(r rights) (users []account) {
	if l.directory == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		users = append(users, account{name: "a member of " + name, groups: []string{name, anyGroup}})
	}
	return users
}

func (c *converter) writeLDAP(a *access) {
	s := a.directory
	if g := a.rights[anyGroup]; g != nil {
		s.DefaultGroups = []string{g.Name}
	}
	if s.bindPassword != "" {
		s.BindPasswordFile = c.secrets.add("ldap-password", s.bindPassword)
		c.mention("LDAP's password is in " + s.BindPasswordFile)
	}
	if slices.ContainsFunc(s.Servers, func(server string) bool { return directory.Server(server).Plain() }) {
		c.mention("LDAP will use StartTLS, so set ldap.cleartext if its server has no TLS")
	}
	c.mention("set ldap.ca if the LDAP server's certificate is from a private authority")
	c.out.LDAP = s
}

// addDirectory keeps the first directory.
func (c *converter) addDirectory(to *logins, m loginModule, found *ldapSettings) {
	if found != nil && to.directory != nil {
		c.change(m.at, "KeelMQ has one directory, so the users of this second one will not be able to log in")
	}
	to.directory = cmp.Or(to.directory, found)
}
