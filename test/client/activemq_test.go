//go:build unix && interop

package client

import (
	"crypto/x509"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

var activeMQ = &sharedBroker{name: "activemq", create: func(dir string) (*testbroker.Broker, error) { return testbroker.ActiveMQ(dir) }}

func init() { brokers = append(brokers, activeMQ) }

func TestActiveMQRefusalsAndTLS(t *testing.T) {
	if activeMQ.broker != nil {
		activeMQ.broker.Kill() // one JVM at a time
	}
	dir, tlsAddr := t.TempDir(), testbroker.FreeAddr()
	keytool := func(args ...string) []byte {
		out, err := exec.Command("keytool", append(args, "-alias", "broker", "-keystore", filepath.Join(dir, "keys"), "-storepass", "changeit")...).Output()
		must(t, err)
		return out
	}
	keytool("-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "SAN=ip:127.0.0.1")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(keytool("-exportcert", "-rfc"))
	b, err := testbroker.ActiveMQ(dir,
		"<plugins>", `<plugins>
			<simpleAuthenticationPlugin><users><authenticationUser username="ada" password="s3cret!" groups="users"/></users></simpleAuthenticationPlugin>
			<authorizationPlugin><map><authorizationMap><authorizationEntries>
				<authorizationEntry queue="test.&gt;" read="users" write="users" admin="users"/>
				<authorizationEntry topic="ActiveMQ.Advisory.&gt;" read="users" write="users" admin="users"/>
			</authorizationEntries></authorizationMap></map></authorizationPlugin>`,
		"<policyEntries>", `<policyEntries><policyEntry queue="test.small" memoryLimit="64kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`,
		"<systemUsage><systemUsage>", `<sslContext><sslContext keyStore="file:`+dir+`/keys" keyStorePassword="changeit"/></sslContext><systemUsage><systemUsage sendFailIfNoSpace="true">`,
		"<transportConnectors>", `<transportConnectors><transportConnector name="ssl" uri="ssl://`+tlsAddr+`"/>`)
	must(t, err)
	must(t, b.Start())
	t.Cleanup(b.Kill)
	checkRefusals(t, tlsAddr, roots)
}
