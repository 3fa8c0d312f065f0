package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/model"
)

// User is an auth.User.
type User struct {
	Name                 Name         `key:"name"`
	PasswordHash         PasswordHash `key:"password-hash"`
	PreviousPasswordHash PasswordHash `key:"previous-password-hash"`
	Certificate          Name         `key:"certificate"`
	CertificateSubject   Subject      `key:"certificate-subject"`
	Groups               []Name       `key:"groups"`
	ClientIDs            ClientIDs    `key:"client-ids"`

	Place Place
}

func (u *User) check() error {
	switch {
	case u.Name == "":
		return errors.New("the user needs a name")
	case u.Name == auth.Anonymous:
		return errors.New("the name anonymous is kept for clients that give none: set anonymous: true to let those in")
	case u.PasswordHash == "" && u.PreviousPasswordHash != "":
		return fmt.Errorf("%s has a previous-password-hash and no password-hash: give the new password's hash too", quote(string(u.Name)))
	case u.PasswordHash == "" && u.Certificate == "" && u.CertificateSubject == "":
		return fmt.Errorf(`%s needs a certificate, or a password-hash from "keelmq hash-password"`, quote(string(u.Name)))
	case strings.HasPrefix(strings.ToUpper(string(u.Certificate)), "CN="):
		return errors.New("give the certificate's name alone, without CN=, or give its whole subject as certificate-subject")
	}
	return nil
}

// Subject is a distinguished name.
type Subject auth.Subject

func (s *Subject) UnmarshalText(text []byte) error {
	parsed, err := auth.ParseSubject(string(text))
	*s = Subject(parsed)
	return err
}

// PasswordHash is a bcrypt hash.
type PasswordHash string

func (h *PasswordHash) UnmarshalText(text []byte) error {
	*h = PasswordHash(text)
	return auth.CheckHash(string(text))
}

// Group is an auth.Group.
type Group struct {
	Name    Name    `key:"name"`
	Monitor []Right `key:"monitor"`
	Browse  []Right `key:"browse"`
	Read    []Right `key:"read"`
	Write   []Right `key:"write"`
	Admin   []Right `key:"admin"`
	Broker  []Power `key:"broker"`

	Place Place
}

func (g *Group) check() error {
	if g.Name == "" {
		return errors.New("the group needs a name")
	}
	return nil
}

// Power is a model.Power, by its name.
type Power model.Power

func (p *Power) UnmarshalText(text []byte) error {
	var names []string
	for _, power := range model.Powers {
		if names = append(names, power.String()); power.String() == string(text) {
			*p = Power(power)
			return nil
		}
	}
	return fmt.Errorf("%s is not a power over the broker: those are %s", quote(string(text)), strings.Join(names, ", "))
}

func (p Power) MarshalText() ([]byte, error) { return []byte(model.Power(p).String()), nil }

// Destination is a Pattern after "queue://" or "topic://", or after STOMP's "/queue/" or "/topic/". With none it is for queues.
type Destination model.Destination

// brokenPrefix is a prefix that lacks a slash or its colon. As a queue's name, it would match nothing that was meant.
var brokenPrefix = regexp.MustCompile(`^(?i:queue|topic)(:|//)`)

func (d *Destination) UnmarshalText(text []byte) error {
	parsed := model.ParseDestination(model.RespellSTOMP(string(text)), model.Queue)
	if parsed.IsTemporary() {
		return errors.New("a temporary destination needs no right: anyone may send to it, and only its owner may read it")
	}
	if parsed.Name == "" || strings.Contains(parsed.Name, "://") || parsed.Name == string(text) && brokenPrefix.MatchString(parsed.Name) {
		return fmt.Errorf("%s is not a destination: write one like queue://orders.> or topic://prices", quote(string(text)))
	}
	*d = Destination(parsed)
	return new(Pattern).set([]byte(parsed.Name))
}

func (c *Config) checkAccounts() error {
	groups := map[Name]*Group{}
	var groupNames []string
	for i := range c.Groups {
		g := &c.Groups[i]
		if first := groups[g.Name]; first != nil {
			return fmt.Errorf("%s: groups: %s is already %s", g.Place, quote(string(g.Name)), first.Place.where())
		}
		groups[g.Name], groupNames = g, append(groupNames, string(g.Name))
	}
	names, certificates, subjects := map[Name]*User{}, map[Name]*User{}, map[Subject]*User{}
	for i := range c.Users {
		u := &c.Users[i]
		if first := names[u.Name]; first != nil {
			return fmt.Errorf("%s: users: %s is already %s", u.Place, quote(string(u.Name)), first.Place.where())
		}
		if first := certificates[u.Certificate]; first != nil && u.Certificate != "" {
			return fmt.Errorf("%s: users: the certificate %s is already %s", u.Place, quote(string(u.Certificate)), first.Place.where())
		}
		if first := subjects[u.CertificateSubject]; first != nil && u.CertificateSubject != "" {
			return fmt.Errorf("%s: users: the same certificate-subject is already %s", u.Place, first.Place.where())
		}
		names[u.Name], certificates[u.Certificate], subjects[u.CertificateSubject] = u, u, u
		if (u.Certificate != "" || u.CertificateSubject != "") && !c.verifiesClients() {
			return fmt.Errorf("%s: users: logging in by certificate needs tls.client-ca or tls.trust-store", u.Place)
		}
		for _, name := range u.Groups {
			if groups[name] == nil {
				return fmt.Errorf("%s: users: there is no group %s%s", u.Place, quote(string(name)), suggestGroup(name, groupNames))
			}
		}
	}
	switch anonymous := bool(c.Anonymous); {
	case len(c.Groups) > 0 && len(c.Users) == 0 && c.LDAP == nil && c.OIDC == nil && !anonymous:
		return fmt.Errorf("%s: groups: there are no users to have these rights: add users, or set anonymous: true", c.Groups[0].Place)
	case anonymous && c.hasAccounts() && groups[auth.Anonymous] == nil:
		return errors.New("anonymous access beside users or groups needs a group named anonymous, to say what such clients may do")
	}
	return c.checkClientIDs(groups)
}

func suggestGroup(wrong Name, names []string) string {
	if name := nearest(string(wrong), names); name != "" {
		return fmt.Sprintf(": did you mean %q?", name)
	}
	return ": add it under groups"
}

func (c *Config) hasAccounts() bool {
	return len(c.Users)+len(c.Groups) > 0 || c.LDAP != nil || c.OIDC != nil
}

// Accounts returns the users and their rights, or nil if everyone may do everything.
func (c *Config) Accounts() *auth.Accounts {
	if !c.hasAccounts() {
		return nil
	}
	var users []auth.User
	if c.Anonymous {
		users = append(users, auth.User{Name: auth.Anonymous, Groups: []string{auth.Anonymous}})
	}
	for _, u := range c.Users {
		user := auth.User{Name: string(u.Name), PasswordHash: string(u.PasswordHash), Certificate: string(u.Certificate), Subject: auth.Subject(u.CertificateSubject)}
		user.ClientIDs, user.PreviousPasswordHash = auth.ClientIDs(u.ClientIDs), string(u.PreviousPasswordHash)
		for _, name := range u.Groups {
			user.Groups = append(user.Groups, string(name))
		}
		users = append(users, user)
	}
	var groups []auth.Group
	for _, g := range c.Groups {
		group := auth.Group{
			Name: string(g.Name), Monitor: destinations(g.Monitor), Browse: destinations(g.Browse),
			Read: destinations(g.Read), Write: destinations(g.Write), Admin: destinations(g.Admin),
		}
		for _, p := range g.Broker {
			group.Powers = append(group.Powers, model.Power(p))
		}
		groups = append(groups, group)
	}
	accounts := auth.New(users, groups)
	if c.OIDC != nil {
		accounts.TokenPrefix = string(c.OIDC.UserPrefix)
	}
	return accounts
}

func destinations(list []Right) (converted []model.Destination) {
	for _, d := range list {
		converted = append(converted, model.Destination(d))
	}
	return converted
}
