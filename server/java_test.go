//go:build interop

package server

import (
	"context"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

func TestTheJavaClientMeetsTLSLoginsAndRights(t *testing.T) {
	var classpath []string
	for jar := range strings.FieldsSeq(`activemq-client hawtbuf geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec
		geronimo-jta-1.2-spec slf4j-api slf4j-nop jcl-over-slf4j spring3-core spring3-beans spring3-context spring3-aop
		spring3-expression spring3-transaction spring3-messaging spring3-jms`) {
		classpath = append(classpath, "/usr/share/java/"+jar+".jar")
	}
	ca := testcert.Authority(t)
	s := mustStart(t, configure(t, accounts(t, bcrypt.DefaultCost)+tlsSettings(ca, ca.Issue(t, "broker"))))
	cat, keyFile := ca.Issue(t, "cat.example"), filepath.Join(t.TempDir(), "key.der")
	key, err := x509.MarshalPKCS8PrivateKey(cat.PrivateKey)
	must(t, err)
	must(t, os.WriteFile(keyFile, key, 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	// A fixed host and port keep Java's id generator from looking up a name and opening a socket.
	out, err := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=3",
		"-cp", strings.Join(classpath, ":"), "testdata/Access.java", s.OpenWireAddr(), ca.CertFile, cat.CertFile, keyFile).CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
}
