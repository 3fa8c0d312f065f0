package directory

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-ldap/ldap/v3"
)

// These are above real use, and below the sizes at which a server hangs up.
const (
	maxNameBytes     = 256
	maxPasswordBytes = 1024
)

var (
	// errRefused is the directory's "no". Its details are for the log, since they show whether a user exists.
	errRefused = errors.New("the directory refuses the user")
	// errWrongPassword is errRefused for a user who exists.
	errWrongPassword = fmt.Errorf("%w", errRefused)
	// errUnusable is a refusal that the directory's or the broker's administrator should hear of.
	errUnusable = fmt.Errorf("%w, whose entry cannot be used", errRefused)
)

// A user is what the directory said of someone at one time.
type user struct {
	// name is as the directory spells it, and is "" if there is no such user.
	name    string
	groups  []string
	checked time.Time
}

// credentials is a name as a client typed it, and a password.
type credentials struct{ name, password string }

// plausible is false for what must not be sent to a server. A bind with an empty password succeeds on many, as an
// anonymous one, and some end a password at a zero byte.
func (c credentials) plausible() bool {
	return isName(c.name) && c.password != "" && len(c.password) <= maxPasswordBytes && !strings.Contains(c.password, "\x00")
}

func isName(name string) bool {
	return strings.TrimSpace(name) != "" && len(name) <= maxNameBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// logIn finds a user, checks the password and lists the groups.
func (s *Settings) logIn(c *connection, given credentials) (u user, err error) {
	u.checked = time.Now()
	entry, err := s.findUser(c, s.Users.Filter.fill(given.name, ""))
	if err != nil {
		return u, err
	}
	if err := c.checkPassword(entry.DN, given.password); err != nil {
		return u, err
	}
	if u.name, err = s.nameOf(entry); err != nil {
		return u, err
	}
	// The name owns subscriptions and stands in the audit trail, so no other user may have it.
	switch namesake, err := s.findUser(c, s.Users.Filter.named(s.NameAttribute, u.name)); {
	case err != nil:
		return u, err
	case namesake.DN != entry.DN:
		return u, fmt.Errorf("%w: %q and %q have the same %s", errUnusable, entry.DN, namesake.DN, s.NameAttribute)
	}
	u.groups, err = s.groupsOf(c, entry, u.name)
	return u, err
}

// lookUp lists the groups of a user who has logged in before.
func (s *Settings) lookUp(c *connection, name string) (u user, err error) {
	u.checked = time.Now()
	entry, err := s.findUser(c, s.Users.Filter.named(s.NameAttribute, name))
	if err != nil {
		return u, err
	}
	if u.name, _ = s.nameOf(entry); u.name != name {
		return u, fmt.Errorf("%w: the user has been renamed", errRefused)
	}
	u.groups, err = s.groupsOf(c, entry, name)
	return u, err
}

func (s *Settings) findUser(c *connection, filter string) (*ldap.Entry, error) {
	attributes := []string{s.NameAttribute}
	if s.GroupAttribute != "" {
		attributes = append(attributes, s.GroupAttribute)
	}
	switch entries, err := c.search(s.Users, filter, attributes...); {
	case err != nil:
		return nil, err
	case len(entries) == 0 || entries[0].DN == "":
		return nil, fmt.Errorf("%w: no entry below user-base matches user-filter", errRefused)
	case len(entries) > 1:
		return nil, fmt.Errorf("%w: both %q and %q match user-filter", errUnusable, entries[0].DN, entries[1].DN)
	default:
		return entries[0], nil
	}
}

// nameOf gives an entry one name, whichever spelling or alias the client typed. Of several values it takes the one
// in the entry's DN, or else the lowest.
func (s *Settings) nameOf(entry *ldap.Entry) (string, error) {
	names := slices.DeleteFunc(slices.Clone(entry.GetEqualFoldAttributeValues(s.NameAttribute)), func(name string) bool { return !isName(name) })
	if len(names) == 0 {
		return "", fmt.Errorf("%w: %q shows no %s: check name-attribute, and that bind-dn may read it", errUnusable, entry.DN, s.NameAttribute)
	}
	if dn, err := ldap.ParseDN(entry.DN); err == nil {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, firstValue(dn)) }); i >= 0 {
			return names[i], nil
		}
	}
	return slices.Min(names), nil
}

// firstValue returns "ann" for uid=ann,ou=people.
func firstValue(dn *ldap.DN) string {
	if len(dn.RDNs) == 0 || len(dn.RDNs[0].Attributes) == 0 {
		return ""
	}
	return dn.RDNs[0].Attributes[0].Value
}
