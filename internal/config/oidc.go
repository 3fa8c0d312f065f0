package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/auth/oidc"
)

// OIDC is an oidc.Settings. Zero means the default.
type OIDC struct {
	Issuer   Issuer `key:"issuer"`
	Audience Name   `key:"audience"`
	CA       Path   `key:"ca"`

	UserClaim       []Name         `key:"user-claim"`
	UserPrefix      Name           `key:"user-prefix"`
	SameUsersAsLDAP Bool           `key:"same-users-as-ldap"`
	GroupsClaim     Name           `key:"groups-claim"`
	GroupMap        []GroupMapping `key:"group-map"`

	ClientID         Name   `key:"client-id"`
	ClientSecretFile Path   `key:"client-secret-file"`
	Scopes           []Name `key:"scopes"`

	Place Place
}

func (o *OIDC) check() error {
	switch {
	case o.Issuer == "":
		return errors.New("the section needs issuer, the provider's URL")
	case o.Audience == "":
		return errors.New("the section needs audience, the broker's name in the aud claim: otherwise a token for any other service would let its holder in")
	case o.ClientID == "" && (o.ClientSecretFile != "" || o.Scopes != nil):
		return errors.New("client-secret-file and scopes are for the console's sign-in, which needs client-id")
	case o.UserPrefix != "" && bool(o.SameUsersAsLDAP):
		return errors.New("user-prefix keeps the tokens' users apart from the directory's, and same-users-as-ldap joins them: choose one")
	case strings.ContainsAny(string(o.UserPrefix), "/+#*>,?"):
		return errors.New("user-prefix must have none of / + # * > , ?, or rights with %user% would cover nothing: write one such as sso-")
	}
	return nil
}

// Settings returns what oidc.Open takes.
func (o *OIDC) Settings() oidc.Settings {
	s := oidc.Settings{
		Issuer: string(o.Issuer), Audience: string(o.Audience), CAFile: string(o.CA),
		UserClaims: []string{"sub"}, UserPrefix: string(o.UserPrefix), GroupsClaim: cmp.Or(string(o.GroupsClaim), "groups"), GroupMap: map[string][]string{},
		ClientID: string(o.ClientID), ClientSecretFile: string(o.ClientSecretFile), Scopes: []string{"profile"},
	}
	if len(o.UserClaim) > 0 {
		s.UserClaims = namesAsText(o.UserClaim)
	}
	if o.Scopes != nil {
		// Providers' manuals write scopes with spaces between them.
		s.Scopes = strings.Fields(strings.ReplaceAll(strings.Join(namesAsText(o.Scopes), " "), ",", " "))
	}
	for _, m := range o.GroupMap {
		s.GroupMap[string(m.From)] = append(s.GroupMap[string(m.From)], namesAsText(m.To)...)
	}
	return s
}

// checkOIDC checks that the groups which the section names exist, and that no token is taken for a directory's user by chance.
func (c *Config) checkOIDC() error {
	if c.OIDC == nil {
		return nil
	}
	if len(c.Groups) == 0 {
		return fmt.Errorf("%s: oidc: its users would have no rights: add groups with the names that the tokens list", c.OIDC.Place)
	}
	if c.LDAP != nil && c.OIDC.UserPrefix == "" && !c.OIDC.SameUsersAsLDAP {
		return fmt.Errorf("%s: oidc: a token could name one of the LDAP directory's users, and would own that user's subscriptions and transactions: "+
			"add a user-prefix such as sso-, or same-users-as-ldap: true if a name means the same user in both", c.OIDC.Place)
	}
	var known []string
	for _, g := range c.Groups {
		known = append(known, string(g.Name))
	}
	slices.Sort(known)
	for _, m := range c.OIDC.GroupMap {
		for _, name := range m.To {
			if _, found := slices.BinarySearch(known, string(name)); !found {
				return fmt.Errorf("%s: oidc: there is no group %s%s", m.Place, quote(string(name)), suggestGroup(name, known))
			}
		}
	}
	return nil
}

// Issuer is the URL of an OpenID Connect provider.
type Issuer string

func (i *Issuer) UnmarshalText(text []byte) error {
	issuer, err := oidc.ParseIssuer(string(text))
	*i = Issuer(issuer)
	return err
}
