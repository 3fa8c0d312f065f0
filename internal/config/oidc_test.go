package config

import (
	"cmp"
	"slices"
	"strings"
	"testing"
)

func TestAnOIDCSectionIsCheckedAsAWhole(t *testing.T) {
	const groups, start = "groups: [{name: sales}]\n", "oidc: {issuer: 'https://id.example.com', audience: keelmq"
	read := func(yaml string) (*Config, error) {
		c := Default()
		return c, cmp.Or(c.Read("f", []byte(yaml)), c.Check())
	}
	for yaml, want := range map[string]string{
		groups + "oidc: {audience: keelmq}":                                                                             "needs issuer",
		groups + "oidc: {issuer: 'https://id.example.com'}":                                                             "needs audience",
		groups + "oidc: {issuer: 'http://id.example.com'}":                                                              "must start with https://",
		groups + start + ", client-secret-file: secret}":                                                                "needs client-id",
		groups + start + ", group-map: [{from: /staff, to: sale}]}":                                                     `did you mean "sales"`,
		groups + start + ", user-prefix: sso/}":                                                                         "would cover nothing",
		groups + start + ", user-prefix: sso-, same-users-as-ldap: true}":                                               "choose one",
		groups + start + "}\nldap: {servers: 'ldaps://ldap.example.com', user-base: dc=example, default-groups: sales}": "add a user-prefix",
		start + "}": "would have no rights",
	} {
		if _, err := read(yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
	c, err := read(groups + start + ", client-id: console, scopes: profile offline_access}")
	if err != nil || c.Accounts() == nil || !slices.Equal(c.OIDC.Settings().Scopes, []string{"profile", "offline_access"}) {
		t.Errorf("got %+v, %v", c.OIDC, err)
	}
}
