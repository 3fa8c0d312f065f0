// Package testldap runs Debian's slapd for a test, on loopback. Tests that use it need the build tag interop.
package testldap

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

// The entries that every server has. Only BindDN may search, so a test notices a search made as a user.
const (
	Suffix       = "dc=example,dc=com"
	UserBase     = "ou=people," + Suffix
	GroupBase    = "ou=groups," + Suffix
	BindDN       = "cn=keelmq," + Suffix
	BindPassword = "searcher's secret"

	rootDN, rootPassword = "cn=root," + Suffix, "root's secret"
)

// Like Active Directory, the server takes a bind with a DN and no password for an anonymous one, and has memberOf,
// sAMAccountName and userAccountControl. Users may read the top entry, since ActiveMQ checks a password that way.
const configuration = `include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
include /etc/ldap/schema/inetorgperson.schema
attributetype ( 1.2.840.113556.1.4.221 NAME 'sAMAccountName' EQUALITY caseIgnoreMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.15 )
attributetype ( 1.2.840.113556.1.4.8 NAME 'userAccountControl' EQUALITY integerMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.27 )
modulepath /usr/lib/ldap
moduleload back_mdb
moduleload memberof
allow bind_anon_dn
sizelimit size.soft=500 size.hard=500 size.prtotal=unlimited
%s
database mdb
dbnosync
maxsize 268435456
directory %q
suffix %q
rootdn %q
rootpw %q
index objectClass,uid,member eq
access to attrs=userPassword by * auth
access to dn.base=%[3]q by users read
access to * by dn.exact=%[6]q read by * auth
overlay memberof
`

// A Server is a running slapd. Its methods fail the test on an error.
type Server struct {
	// URL is for ldaps, and PlainURL for StartTLS or no TLS.
	URL, PlainURL string
	// CAFile holds the authority of the server's certificate, and BindPasswordFile holds BindPassword.
	CAFile, BindPasswordFile string

	t       testing.TB
	dir     string
	process *exec.Cmd
	root    *ldap.Conn
}

// Start starts a server without users or groups, which stops when the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	ca := testcert.Authority(t)
	own := ca.Issue(t, "slapd")
	s := &Server{t: t, URL: "ldaps://" + testbroker.ReserveAddr(t), CAFile: ca.CertFile}
	return s.create(fmt.Sprintf("TLSCertificateFile %q\nTLSCertificateKeyFile %q", own.CertFile, own.KeyFile))
}

// StartWithoutTLS is Start for a server that has only a PlainURL, and refuses StartTLS.
func StartWithoutTLS(t testing.TB) *Server {
	t.Helper()
	return (&Server{t: t}).create("")
}

func (s *Server) create(tlsLines string) *Server {
	s.t.Helper()
	s.dir, s.PlainURL = s.t.TempDir(), "ldap://"+testbroker.ReserveAddr(s.t)
	s.BindPasswordFile = filepath.Join(s.dir, "bind-password")
	s.check(os.WriteFile(s.BindPasswordFile, []byte(BindPassword+"\n"), 0o600))
	text := fmt.Sprintf(configuration, tlsLines, s.dir, Suffix, rootDN, rootPassword, BindDN)
	s.check(os.WriteFile(filepath.Join(s.dir, "slapd.conf"), []byte(text), 0o600))
	s.t.Cleanup(s.Stop)
	s.Restart()
	s.Add(Suffix, "objectClass: dcObject", "objectClass: organization", "o: Example")
	s.Add(UserBase, "objectClass: organizationalUnit")
	s.Add(GroupBase, "objectClass: organizationalUnit")
	s.Add(BindDN, "objectClass: person", "sn: KeelMQ", "userPassword: "+BindPassword)
	return s
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("slapd: %v", err)
	}
}

// Restart starts the server again, with its entries and on its ports.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	output, err := os.Create(filepath.Join(s.dir, "output"))
	s.check(err)
	defer func() { s.check(output.Close()) }()
	// The flag -d keeps slapd in the foreground.
	process := exec.Command("/usr/sbin/slapd", "-d", "none", "-f", filepath.Join(s.dir, "slapd.conf"), "-h", strings.TrimSpace(s.PlainURL+" "+s.URL))
	process.Stdout, process.Stderr, process.SysProcAttr = output, output, testbroker.DieWithParent()
	s.check(process.Start())
	s.process = process
	for end := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if s.root, err = ldap.DialURL(s.PlainURL, ldap.DialWithDialer(&net.Dialer{Timeout: time.Second})); err == nil {
			s.root.SetTimeout(time.Minute)
			s.check(s.root.Bind(rootDN, rootPassword))
			return
		}
		if time.Now().After(end) {
			text, _ := os.ReadFile(output.Name()) // the message is useful without it
			s.t.Fatalf("slapd did not start: %v\n%s", err, text)
		}
	}
}

// Stop kills the server.
func (s *Server) Stop() {
	if s.process != nil {
		s.check(s.process.Process.Kill())
		_ = s.process.Wait() // it reports the kill
	}
	if s.root != nil {
		_ = s.root.Close() // the server has gone
	}
	s.process, s.root = nil, nil
}

// Freeze makes the server accept connections and answer nothing, until Thaw.
func (s *Server) Freeze() {
	s.check(s.process.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(s.process.Process.Pid, nil, syscall.WUNTRACED, nil)
	s.check(err)
}

func (s *Server) Thaw() { s.check(s.process.Process.Signal(syscall.SIGCONT)) }

// YAML returns the section ldap of a broker that uses the server. More of its keys may follow, indented by two spaces.
func (s *Server) YAML() string {
	return fmt.Sprintf("ldap:\n  servers: [%s]\n  ca: %q\n  bind-dn: %s\n  bind-password-file: %q\n  user-base: %s\n  group-base: %s\n",
		s.URL, s.CAFile, BindDN, s.BindPasswordFile, UserBase, GroupBase)
}
