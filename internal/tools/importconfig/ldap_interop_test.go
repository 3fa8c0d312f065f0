//go:build interop

package importconfig

import (
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/auth/directory"
	"github.com/keelmq/keelmq/internal/testkit/testldap"
)

func TestAnImportedDirectoryGivesTheGroupsThatActiveMQsModuleGives(t *testing.T) {
	t.Parallel()
	s := testldap.Start(t)
	s.AddUser("ann", "secret", "employeeType: clerks")
	s.AddGroup("tills", s.UserDN("ann"))
	s.AddGroup("staff", s.GroupDN("tills"))
	s.AddGroup("others")
	s.Add(s.GroupDN("unix"), "objectClass: posixGroup", "gidNumber: 1", "memberUid: ann")
	s.Add("cn=too deep,"+s.GroupDN("unix"), "objectClass: groupOfNames", "member: "+s.UserDN("ann"))
	file := withLDAP(t, fmt.Sprintf(`org.apache.activemq.jaas.LDAPLoginModule required
		initialContextFactory=com.sun.jndi.ldap.LdapCtxFactory connectionURL="%s/%s" connectionProtocol=s
		authentication=simple connectionUsername=%q connectionPassword=%q
		userBase="ou=people" userSearchMatching="(uid={0})" userRoleName=employeeType
		roleBase="ou=groups" roleName=cn roleSearchMatching="(|(member={0})(memberUid={1}))" expandRoles=true expandRolesMatching="(member={0})";`,
		s.PlainURL, testldap.Suffix, testldap.BindDN, testldap.BindPassword), authorization(`<authorizationEntry queue="a" read="staff"/>`))

	cfg, _ := load(t, file, Options{SecretsDir: t.TempDir()})
	settings := cfg.LDAP.Settings()
	settings.CAFile, settings.Timeout = s.CAFile, time.Minute
	d := directory.New(settings, 8<<20, func(int) {}, slog.New(slog.NewTextHandler(t.Output(), nil)))
	defer d.Close()
	who, err := d.Authenticate(t.Context(), auth.Login{User: "ann", Password: "secret"})
	if err != nil {
		t.Fatal(err)
	}

	out, err := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-cp", "/usr/share/java/activemq-jaas.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar",
		"-Djava.security.auth.login.config="+filepath.Join(filepath.Dir(file), "login.config"), "testdata/Groups.java", "ann", "secret").CombinedOutput()
	if got, want := strings.Join(who.Groups, ","), strings.TrimSpace(string(out)); err != nil || got != want || len(who.Groups) != 4 {
		t.Errorf("KeelMQ gives %s, and ActiveMQ %s (%v)", got, want, err)
	}
}
