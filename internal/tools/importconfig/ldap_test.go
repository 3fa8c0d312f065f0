package importconfig

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/auth/directory"
)

const ldapLogin = `org.apache.activemq.jaas.LDAPLoginModule sufficient debug=true
	initialContextFactory=com.sun.jndi.ldap.LdapCtxFactory connectionURL="ldap://a.example.com/dc=example ldap://b.example.com:1636/dc=example"
	connectionUsername="cn=mq,dc=example" connectionPassword="#{hunter2 " connectionProtocol=ssl authentication=simple
	userBase="ou=people" userSearchMatching="(uid={0})" userSearchSubtree=true userRoleName=memberOf
	roleBase="ou=groups" roleName=cn roleSearchMatching="(|(member={0})(memberUid={1}))" roleSearchSubtree=false
	expandRoles=true expandRolesMatching="(member={0})";`

func withLDAP(t *testing.T, modules, rights string) string {
	return write(t, plugins("<jaasAuthenticationPlugin/>"+rights), "login.config", "activemq-domain {"+modules+"};")
}

func TestJAASsLDAPModuleIsCarriedOver(t *testing.T) {
	rights := authorization(`<authorizationEntry queue="orders" write="tills"/><authorizationEntry queue="menu" read="*"/>`)
	cfg, result := load(t, withLDAP(t, ldapLogin, rights), Options{SecretsDir: t.TempDir()})
	got := cfg.LDAP.Settings()
	want := directory.Settings{
		Servers: []directory.Server{"ldaps://a.example.com:636", "ldaps://b.example.com:1636"}, BindDN: "cn=mq,dc=example", BindPasswordFile: got.BindPasswordFile,
		Users:              directory.Search{Base: "ou=people,dc=example", Filter: "(uid=%user%)"},
		Groups:             directory.Search{Base: "ou=groups,dc=example", Filter: "(|(member=%dn%)(memberUid=%user%))", OneLevel: true},
		GroupNameAttribute: "cn", NestedFilter: "(member=%dn%)", DefaultGroups: []string{"*"},
	}
	if !reflect.DeepEqual(got, want) || len(cfg.Users) != 0 || len(cfg.Groups) != 2 || bool(cfg.Anonymous) {
		t.Errorf("got\n%s", result.YAML)
	}
	if password, err := os.ReadFile(got.BindPasswordFile); string(password) != "#{hunter2 \n" || strings.Contains(string(result.YAML), "hunter2") {
		t.Errorf("the password's file has %q (%v), and the result is\n%s", password, err, result.YAML)
	}
}

func TestPlainLDAPBecomesStartTLSAndItsUsersKeepEveryRight(t *testing.T) {
	cfg, result := load(t, withLDAP(t, strings.Replace(ldapLogin, "=ssl", "=s", 1), ""), Options{SecretsDir: t.TempDir()})
	if s := cfg.LDAP.Settings(); s.Cleartext || s.Servers[0] != "ldap://a.example.com:389" || s.DefaultGroups[0] != "everyone" || len(cfg.Groups[0].Admin) != 2 {
		t.Errorf("got\n%s", result.YAML)
	}
	expectText(t, result.Summary, "LDAP will use StartTLS")
}

func TestLDAPThatWouldDifferStopsTheImport(t *testing.T) {
	for _, c := range []struct{ from, to, rights, want string }{
		{"=simple", "=GSSAPI", "", `not with "gssapi"`},
		{"#{hunter2 ", "ENC(hunter2)", "", "is encrypted"},
		{"(uid={0})", "(uid='{0}')", "", "the filter in userSearchMatching"},
		{"(uid={0})", "(uid={1})", "", "the filter in userSearchMatching"},
		{"ldap://a.example.com", "ldap://", "", "connectionURL must have"},
		{"1636/dc=example", "1636/dc=other", "", "the same DN"},
		{"debug=true", "referral=follow", "", "referral"},
		{`={0})";`, `={0})";` + ldapLogin, "", "KeelMQ has one directory"},
		{"", "", authorization(`<authorizationEntry queue="Consumer.A.>" read="g"/>`), `"a member of g" will not be able to read`},
	} {
		_, err := Convert(withLDAP(t, strings.Replace(ldapLogin, c.from, c.to, 1), c.rights), Options{SecretsDir: t.TempDir()})
		if got := explain(err); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s:\n got %s\nwant %s", c.to, got, c.want)
		}
	}
}
