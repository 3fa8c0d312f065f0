//go:build unix && interop

package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testbroker"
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

	client := connect(t, "ssl://"+tlsAddr, keelmq.WithTLS(&tls.Config{RootCAs: roots}), keelmq.WithCredentials("ada", "s3cret!"))
	q := newQueue()
	send(t, client, q, "over TLS")
	wantEqual(t, texts(drain(t, connect(t, b.URL()+"?jms.userName=ada&jms.password=s3cret%21"), q)), "over TLS")

	err = client.Send(soon(t), keelmq.Queue("payroll"), keelmq.Text("x"))
	wantIs(t, err, keelmq.ErrDenied)
	wantNotStored(t, err)
	wantIs(t, client.Consume(soon(t), keelmq.Queue("payroll"), accept), keelmq.ErrDenied)

	for err = nil; err == nil; {
		err = client.Send(soon(t), keelmq.Queue("test.small"), keelmq.Bytes(make([]byte, 16<<10)))
	}
	wantIs(t, err, keelmq.ErrFull)
	wantNotStored(t, err)

	stranger := connect(t, b.URL(), keelmq.WithCredentials("ada", "guessed"))
	for _, err := range []error{stranger.Send(soon(t), q, keelmq.Text("x")), stranger.Consume(context.Background(), q, accept)} {
		if wantIs(t, err, keelmq.ErrDenied); strings.Contains(err.Error(), "guessed") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}
