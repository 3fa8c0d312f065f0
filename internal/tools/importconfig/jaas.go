package importconfig

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/magiconair/properties"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/tools/importconfig/schema"
)

const (
	jaasPackage         = "org.apache.activemq.jaas."
	loginConfigProperty = "java.security.auth.login.config"
)

// moduleReaders has a reader for each login module that KeelMQ can stand in for. The first map is for logins with a
// password, and the second for logins with a certificate.
var moduleReaders = map[bool]map[string]func(*converter, loginModule) logins{
	false: {
		jaasPackage + "PropertiesLoginModule":      (*converter).readPasswordFiles,
		jaasPackage + "GuestLoginModule":           (*converter).readGuestModule,
		jaasPackage + "LDAPLoginModule":            (*converter).readLDAPModule,
		jaasPackage + "EncryptableLDAPLoginModule": (*converter).readLDAPModule,
	},
	true: {
		jaasPackage + "TextFileCertificateLoginModule": (*converter).readCertificateFiles,
	},
}

// readJAAS reads the users of a JAAS plugin. hasTLS is whether any connector uses TLS.
func (c *converter) readJAAS(plugin *bean, hasTLS bool) (all logins) {
	names := map[string]string{"configuration": "activemq-domain", "sslConfiguration": "activemq-ssl-domain"}
	for attribute := range names {
		name, _ := c.text(plugin, attribute)
		names[attribute] = cmp.Or(name, names[attribute])
	}
	file := c.locate(strings.TrimPrefix(cmp.Or(c.options.Values[loginConfigProperty], "classpath:login.config"), "="))
	entries, err := readLoginConfig(file)
	if err != nil {
		c.refuse(plugin.place(), "cannot read JAAS's configuration: %v (--set %s=FILE names another file)", err, loginConfigProperty)
		return all
	}
	read := func(attribute string, byCertificate bool) logins {
		modules := entries[names[attribute]]
		if len(modules) == 0 {
			c.refuse(plugin.placeOf(attribute), "%s has no entry %.100q", file, names[attribute])
		}
		return c.readModules(modules, byCertificate)
	}
	switch plugin.kind {
	case "jaasCertificateAuthenticationPlugin":
		if all = read("configuration", true); !hasTLS {
			c.refuse(plugin.place(), "no connector uses TLS, so no client could show a certificate: add one like ssl://HOST:PORT?needClientAuth=true")
		}
		all.byCertificate = true
	case "jaasDualAuthenticationPlugin":
		if all = read("configuration", false); hasTLS {
			all.byCertificate = true
			c.mention("a client with a trusted certificate may also log in by password over TLS")
			c.addAccounts(&all, read("sslConfiguration", true).accounts)
		}
	default:
		all = read("configuration", false)
	}
	return all
}

// readModules reads the modules of one entry. KeelMQ can stand in for modules of which any one lets a client in.
func (c *converter) readModules(modules []loginModule, byCertificate bool) (all logins) {
	modules = slices.DeleteFunc(slices.Clone(modules), func(m loginModule) bool {
		if m.class == jaasPackage+"AuditLoginModule" {
			c.harmless(m.at, schema.LogsOnly)
		}
		return m.class == jaasPackage+"AuditLoginModule"
	})
	for i, m := range modules {
		if i < len(modules)-1 && m.control != "sufficient" {
			c.guard(m.at, "KeelMQ cannot combine login modules unless each is sufficient, so their users will not be able to log in")
			return all
		}
		read := moduleReaders[byCertificate][m.class]
		if read == nil {
			c.guard(m.at, "KeelMQ lacks this login module, so its users will not be able to log in")
			continue
		}
		found := read(c, m)
		c.addAccounts(&all, found.accounts)
		c.addDirectory(&all, m, found.directory)
		all.guest = cmp.Or(all.guest, found.guest)
		// This module takes every client, so JAAS never asks the ones after it.
		if found.guest != nil && !strings.EqualFold(m.options["credentialsInvalidate"], "true") {
			break
		}
	}
	return all
}

// addAccounts adds users. It joins a password and a certificate that belong to one name, if both give the same groups.
func (c *converter) addAccounts(to *logins, more []account) {
	position := map[string]int{}
	for i, u := range to.accounts {
		position[u.name] = i
	}
	for _, u := range more {
		i, known := position[u.name]
		switch {
		case !known:
			to.accounts = append(to.accounts, u)
		case u.subject != "" && to.accounts[i].subject == "" && slices.Equal(u.groups, to.accounts[i].groups):
			to.accounts[i].subject = u.subject
		default:
			c.change(u.at, "an earlier login module has the user %.100q too, who will be able to log in only as that one says", u.name)
		}
	}
}

func (c *converter) readGuestModule(m loginModule) logins {
	c.checkOptions(m, jaasPackage+"guest.user", jaasPackage+"guest.group", "credentialsInvalidate")
	if !strings.EqualFold(m.options["credentialsInvalidate"], "true") {
		c.change(m.at, "a client with a wrong name or password will be refused, where it became a guest")
	}
	return logins{guest: &account{name: auth.Anonymous, groups: []string{cmp.Or(m.options[jaasPackage+"guest.group"], "guests"), anyGroup}}}
}

func (c *converter) readPasswordFiles(m loginModule) (l logins) {
	for _, u := range c.readUserFiles(m, jaasPackage+"properties.") {
		if c.usable(u) {
			l.accounts = append(l.accounts, u)
		}
	}
	return l
}

func (c *converter) readCertificateFiles(m loginModule) (l logins) {
	for _, u := range c.readUserFiles(m, jaasPackage+"textfiledn.") {
		u.subject, u.password = u.password, ""
		if len(u.subject) > 2 && strings.HasPrefix(u.subject, "/") && strings.HasSuffix(u.subject, "/") {
			c.change(u.at, "KeelMQ takes no regular expression for a certificate's subject, so %.100q will not be able to log in", u.name)
		} else if _, err := auth.ParseSubject(u.subject); err != nil {
			c.change(u.at, "%.100q will not be able to log in: %v", u.name, err)
		} else if c.usable(u) {
			l.accounts = append(l.accounts, u)
		}
	}
	return l
}

// readUserFiles reads a module's users and groups. Each user's value in the file is returned as its password.
func (c *converter) readUserFiles(m loginModule, prefix string) (accounts []account) {
	c.checkOptions(m, prefix+"user", prefix+"group", "baseDir", "decrypt", "algorithm")
	users, at := c.readModuleFile(m, prefix, "user")
	groups, groupsAt := c.readModuleFile(m, prefix, "group")
	if users == nil || groups == nil {
		return nil
	}
	groupsOf := map[string][]string{}
	for _, group := range slices.Sorted(slices.Values(groups.Keys())) {
		members, _ := groups.Get(group)
		// ActiveMQ does not trim the names, so in "a, b" it gives b no rights. Nor does the import.
		for name := range strings.SplitSeq(members, ",") {
			groupsOf[name] = append(groupsOf[name], group)
			if _, known := users.Get(name); !known && name != "" {
				c.harmless(groupsAt, "the group %.100q names %.100q, who is not a user in %s", group, name, at.name)
			}
		}
	}
	for _, name := range users.Keys() {
		value, _ := users.Get(name)
		accounts = append(accounts, account{at: at, name: name, password: value, groups: append(slices.Clip(groupsOf[name]), anyGroup)})
	}
	return accounts
}

// readModuleFile returns nil if it refuses the file.
func (c *converter) readModuleFile(m loginModule, prefix, option string) (*properties.Properties, place) {
	dir, dirOK := c.filled(m.at, m.options["baseDir"])
	name, nameOK := c.filled(m.at, cmp.Or(m.options[prefix+option], option))
	if !dirOK || !nameOK {
		return nil, m.at
	}
	file := filepath.Join(cmp.Or(dir, filepath.Dir(m.at.file)), name)
	loaded, err := readProperties(file, "")
	if err != nil {
		c.refuse(m.at, "cannot read %s: %v", filepath.Base(file), err)
		return nil, m.at
	}
	return loaded, place{file: file, name: filepath.Base(file)}
}

// checkOptions reports the options of a module that are neither known to its reader nor harmless.
func (c *converter) checkOptions(m loginModule, known ...string) {
	for _, name := range slices.Sorted(maps.Keys(m.options)) {
		at := place{file: m.at.file, line: m.at.line, name: name, element: m.at.name}
		switch {
		case slices.Contains(known, name):
		case name == "debug":
			c.harmless(at, schema.LogsOnly)
		case name == "reload":
			c.harmless(at, "KeelMQ reads its users when it starts")
		default:
			c.report(at, orUnknown(schema.Rule{}, true))
		}
	}
}
