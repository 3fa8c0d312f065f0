package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/auth/directory"
)

func readLDAP(lines string) (*Config, error) {
	c := Default()
	text := "groups: [{name: support}]\nldap:\n  " + strings.ReplaceAll(lines, "\n", "\n  ")
	if err := c.Read("/etc/keelmq/keelmq.yaml", []byte(text)); err != nil {
		return nil, err
	}
	return c, c.Check()
}

func TestLDAPTakesWhatPeopleType(t *testing.T) {
	c, err := readLDAP(`servers: LDAPS://DC1.example.com/ ldap://[::1], ldaps://dc1.example.com:636
ca: ca.pem
bind-dn: EXAMPLE\keelmq
bind-password-file: secret
user-base: OU=Staff, DC=example, DC=com
user-filter: |
  (&
    (objectClass=user)
    (sAMAccountName=%user%)
  )
group-base: dc=example,dc=com
group-filter: member=%dn%
group-scope: One
group-map: {from: MQ Support, to: support}
cache: 5 min`)
	if err != nil {
		t.Fatal(err)
	}
	want := directory.Settings{
		Servers: []directory.Server{"ldaps://dc1.example.com:636", "ldap://[::1]:389"}, CAFile: "/etc/keelmq/ca.pem",
		BindDN: `EXAMPLE\keelmq`, BindPasswordFile: "/etc/keelmq/secret",
		Users:    directory.Search{Base: "OU=Staff, DC=example, DC=com", Filter: "(&(objectClass=user)(sAMAccountName=%user%))"},
		Groups:   directory.Search{Base: "dc=example,dc=com", Filter: "(member=%dn%)", OneLevel: true},
		GroupMap: []directory.Mapping{{From: "MQ Support", To: []string{"support"}}}, CacheTime: 5 * time.Minute,
	}
	if got := c.LDAP.Settings(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAMistakeInLDAPNamesItsCause(t *testing.T) {
	const users = "servers: ldaps://a\nuser-base: dc=a\n"
	const whole = users + "group-base: dc=a\n"
	for lines, want := range map[string]string{
		"":                                          "servers is missing",
		"servers: ldap.example.com":                 "a server is a URL",
		"servers: ldaps://me:hunter2@a":             "only a host and a port",
		"servers: ldaps://a/dc=example,dc=com":      "give the rest as user-base",
		"servers: ldaps://a:70000":                  "from 1 to 65535",
		"servers: ldaps://a":                        "user-base is missing",
		"user-base: people":                         "is not a DN",
		users:                                       "would have no rights",
		users + "group-attribute: memberOf":         "group-base is missing",
		users + "nested-filter: (member=%dn%)":      "group-base is missing",
		whole + "bind-dn: cn=a":                     "together",
		whole + "bind-password: hunter2":            "bind-password-file",
		whole + "user-filter: (uid={0})":            "the filter has {0}: write %user%",
		whole + "user-filter: (uid=%s)":             "the filter has %s",
		whole + "user-filter: (uid=%username%)":     "the filter has %username%",
		whole + "user-filter: (uid=ann)":            "needs %user%",
		whole + "user-filter: (&(uid=%user%)":       "is not an LDAP filter",
		whole + "user-filter: (%user%=a)":           "is not an LDAP filter",
		whole + "group-filter: (objectClass=group)": "every user would be in every group",
		whole + "nested-filter: (memberUid=%user%)": "needs %dn%",
		whole + "name-attribute: uid=":              "not the name of an attribute",
		whole + "user-scope: base":                  "neither subtree nor one-level",
		whole + "default-groups: supprot":           `did you mean "support"?`,
		whole + "group-map: {from: a, to: b}":       `keelmq.yaml:6: ldap: there is no group "b"`,
		whole + "group-map: {from: a}":              "an entry needs",
	} {
		_, err := readLDAP(lines)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s\n got %v\nwant %s", lines, err, want)
		}
	}
}
