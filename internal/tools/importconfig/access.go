package importconfig

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/auth"
)

type user struct {
	Name               string   `yaml:"name"`
	PasswordHash       string   `yaml:"password-hash,omitempty"`
	CertificateSubject string   `yaml:"certificate-subject,omitempty"`
	Groups             []string `yaml:"groups,flow,omitempty"`
}

// access is who ActiveMQ lets in, and what each may do.
type access struct {
	logins
	// authentication and authorization are the plugins, or nil.
	authentication, authorization *bean
	rights                        rights
}

// logins is what an authentication plugin knows.
type logins struct {
	accounts []account
	// guest, if not nil, is a client without credentials.
	guest *account
	// directory, if not nil, has further users.
	directory *ldapSettings
	// byCertificate is true if clients over TLS log in with their certificates.
	byCertificate bool
}

type account struct {
	at                      place
	name, password, subject string
	// groups includes anyGroup, if ActiveMQ counts the user in it.
	groups []string
}

// everyone returns the accounts and the guest.
func (l *logins) everyone() []account {
	if l.guest == nil {
		return l.accounts
	}
	return append(slices.Clip(l.accounts), *l.guest)
}

// Hashing the passwords of maxUsers users takes about a minute.
const maxUsers = 1000

func (c *converter) readAccess(broker *bean, connectors []*connector) *access {
	a := &access{
		authentication: c.onlyPlugin(broker, "simpleAuthenticationPlugin", "jaasAuthenticationPlugin",
			"jaasCertificateAuthenticationPlugin", "jaasDualAuthenticationPlugin"),
		authorization: c.onlyPlugin(broker, "authorizationPlugin"),
	}
	if plugin := a.authentication; plugin != nil {
		if plugin.kind == "simpleAuthenticationPlugin" {
			a.logins = c.readSimpleUsers(plugin)
		} else {
			a.logins = c.readJAAS(plugin, slices.ContainsFunc(connectors, func(k *connector) bool { return k.secure }))
		}
		// A part that was not understood may have taken away what the rest gives.
		if !c.understands(plugin) {
			a.logins = logins{byCertificate: a.byCertificate}
		}
		if len(a.accounts) > maxUsers {
			c.refuse(plugin.place(), "at most %d users are converted", maxUsers)
		}
	}
	if plugin := a.authorization; plugin != nil {
		if a.rights = c.readRights(plugin, &a.logins); !c.understands(plugin) {
			a.rights = nil
		}
		c.checkVirtualTopicRights(a)
	}
	return a
}

func (c *converter) onlyPlugin(broker *bean, kinds ...string) *bean {
	found := broker.find("plugins", kinds...)
	if len(found) == 0 {
		return nil
	}
	for _, extra := range found[1:] {
		extra.dismiss()
		c.refuse(extra.place(), "a client would have to pass two of these: keep one")
	}
	return found[0]
}

func (c *converter) readSimpleUsers(plugin *bean) (l logins) {
	guests, _ := c.text(plugin, "anonymousGroup")
	if c.flag(plugin, "anonymousAccessAllowed", false) {
		l.guest = &account{name: auth.Anonymous, groups: []string{cmp.Or(guests, auth.Anonymous), anyGroup}}
	}
	position := map[string]int{}
	for _, b := range plugin.find("users", "authenticationUser") {
		refused := len(c.findings.refusals)
		u := account{at: b.place()}
		u.name, _ = c.text(b, "username")
		u.password, _ = c.exact(b, "password")
		list, _ := c.text(b, "groups")
		if u.groups = splitList(list); len(u.groups) > 0 {
			u.groups = append(u.groups, anyGroup)
		}
		if len(c.findings.refusals) > refused {
			continue
		}
		// If two users have the same name, the last one counts.
		if i, ok := position[u.name]; ok {
			l.accounts[i] = u
		} else {
			position[u.name], l.accounts = len(l.accounts), append(l.accounts, u)
		}
	}
	l.accounts = slices.DeleteFunc(l.accounts, func(u account) bool { return !c.usable(u) })
	return l
}

const encrypted = "the password is encrypted: give the plain one with --set, or in a copy of the file"

func isEncrypted(password string) bool { return strings.HasPrefix(strings.TrimSpace(password), "ENC(") }

// usable reports whether KeelMQ can have an account. If not, it says why.
func (c *converter) usable(u account) bool {
	switch {
	case u.name == "" || u.password+u.subject == "":
		c.change(u.at, "a user without a name or a password is left out, and will not be able to log in")
	case u.name == auth.Anonymous:
		c.change(u.at, "KeelMQ keeps the name anonymous for clients that give none, so this user will not be able to log in")
	case isEncrypted(u.password):
		c.refuse(u.at, "%.100q: "+encrypted, u.name)
	case len(u.password) > auth.MaxPasswordBytes:
		c.change(u.at, "the password of %.100q has over %d bytes, so this user will not be able to log in", u.name, auth.MaxPasswordBytes)
	default:
		return true
	}
	return false
}

// checkAccess refuses a broker that nobody could use, unless the user has to set up its users anyway.
func (c *converter) checkAccess(a *access, connectors []*connector) {
	switch {
	case c.findings.guards > 0, len(c.findings.refusals) > 0:
	case a.authentication != nil && len(a.everyone()) == 0 && a.directory == nil:
		c.refuse(a.authentication.place(), "it lets nobody in, while KeelMQ without users lets everyone in: add a user")
	case a.authentication == nil && a.authorization != nil && len(connectors) > 0:
		c.refuse(a.authorization.place(), "there are no users to have these rights: add a <simpleAuthenticationPlugin>")
	}
}

// writeAccess writes the users and their rights. If a setting that may have restricted clients is left out, it lets
// nobody in without credentials, and grants no right that the file does not list.
func (c *converter) writeAccess(a *access, connectors []*connector) error {
	locked := c.findings.guards > 0
	if a.authentication == nil && a.authorization == nil && !locked {
		if c.out.Anonymous = slices.ContainsFunc(connectors, func(k *connector) bool { return !k.isLocal() }); c.out.Anonymous {
			c.mention("other machines need no password, as before")
		}
		return nil
	}
	if locked && a.guest != nil {
		a.guest = nil
		c.mention("clients without credentials are LOCKED OUT until you set anonymous")
	}
	unlisted := a.rights == nil
	if unlisted {
		a.rights = rights{anyGroup: {Name: "everyone"}}
		if g := a.rights[anyGroup]; !locked {
			g.Read = []string{everything[0].String(), everything[1].String()}
			g.Write, g.Admin = g.Read, g.Read
		} else if len(a.accounts) > 0 || a.directory != nil {
			c.mention("the users have NO RIGHTS until you fill in groups")
		}
	}
	if a.directory != nil {
		c.writeLDAP(a)
	} else if len(a.everyone()) == 0 {
		// KeelMQ without users lets everyone in.
		a.accounts = []account{{name: "nobody", password: rand.Text()}}
		c.mention(`the broker is LOCKED until you replace the user "nobody", whose password is unknown`)
	}
	if a.guest != nil {
		c.out.Anonymous = true
		c.out.Groups = append(c.out.Groups, a.rights.forGuest(a.guest))
	}
	for _, from := range a.accounts {
		u := user{Name: from.name, CertificateSubject: from.subject}
		if from.subject != "" {
			c.mention("a client with a certificate must give no user name, or its own")
		}
		if from.password != "" {
			var err error
			if u.PasswordHash, err = auth.Hash(from.password); err != nil {
				return fmt.Errorf("the user %.100q: %w", from.name, err)
			}
		}
		if unlisted {
			from.groups = []string{anyGroup}
		}
		for _, name := range from.groups {
			// A group without rights is left out.
			if g := a.rights[name]; g != nil && !slices.Contains(u.Groups, g.Name) {
				u.Groups = append(u.Groups, g.Name)
			}
		}
		c.out.Users = append(c.out.Users, u)
	}
	for _, name := range slices.Sorted(maps.Keys(a.rights)) {
		c.out.Groups = append(c.out.Groups, a.rights[name])
	}
	return nil
}
