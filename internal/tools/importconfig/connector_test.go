package importconfig

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

// describeListeners returns each listener's protocol and address, and what its TLS asks of a client.
func describeListeners(cfg *config.Config) string {
	var all []string
	for _, l := range cfg.AllListeners() {
		text := fmt.Sprint(l.Protocol, " ", l.Address)
		switch {
		case l.TLS == nil:
		case bool(l.TLS.ClientOptional):
			text += " wants"
		case l.TLS.ClientCA+l.TLS.TrustStore != "":
			text += " needs"
		default:
			text += " tls"
		}
		if l.UpdatesClients() {
			text += " updates"
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}

func TestEveryConnectorBecomesAListener(t *testing.T) {
	ca := testcert.Authority(t)
	own := ca.Issue(t, "localhost")
	const console = "http 127.0.0.1:8161"
	for _, c := range []struct {
		parts, want string
		anonymous   bool
	}{
		{connectors("tcp://localhost:1"), "openwire localhost:1, " + console, false},
		{connectors("stomp://0.0.0.0:8161"), "stomp 0.0.0.0:8161", true},
		{`<transportConnector uri=" nio://[::]:1 " updateClusterClients="true"/><transportConnector uri="tcp://localhost:2"/>
			<transportConnector uri="tcp://localhost:3" autoStart="false"/>`, "openwire [::]:1 updates, openwire localhost:2, " + console, true},
		{connectors("tcp://0.0.0.0:1", "ssl://localhost:2"), "openwire 0.0.0.0:1, openwire localhost:2 tls, " + console + " tls", true},
		{connectors("auto+ssl://0.0.0.0:1?auto.protocols=default", "stomp://localhost:2"), "openwire 0.0.0.0:1 tls, stomp localhost:2, " + console + " tls", true},
		{connectors("ssl://0.0.0.0:1?transport.needClientAuth=true&amp;needClientAuth=false", "stomp+nio+ssl://0.0.0.0:2?wantClientAuth=true", "wss://0.0.0.0:3/"),
			"openwire 0.0.0.0:1 needs, stomp 0.0.0.0:2 wants, websocket 0.0.0.0:3 tls, " + console + " needs", true},
		{connectors("amqp+nio://localhost:1?transport.transformer=jms&amp;wireFormat.allowNonSaslConnections=true", "mqtt+nio+ssl://localhost:2?allowLinkStealing=true"),
			"amqp localhost:1, mqtt localhost:2 tls, " + console + " tls", false},
		{connectors("amqp+ssl://localhost:1?needClientAuth=true", "auto+nio://localhost:2?auto.protocols=amqp",
			"mqtt://localhost:3?transport.subscriptionStrategy=mqtt-default-subscriptions"),
			"amqp localhost:1 needs, amqp localhost:2, mqtt localhost:3, " + console + " needs", false},
		{`<transportConnector name="openwire" updateClusterClients="true"/>`, "openwire 127.0.0.1:61616 updates, stomp 127.0.0.1:61613, " + console, false},
	} {
		var options Options
		if strings.Contains(c.parts, "ssl:") {
			options.TLSCert, options.TLSKey = own.CertFile, own.KeyFile
		}
		if strings.Contains(c.parts, "ClientAuth") {
			options.TLSClientCA = ca.CertFile
		}
		cfg, _ := load(t, write(t, brokerXML(c.parts)), options)
		if got := describeListeners(cfg); got != c.want || bool(cfg.Anonymous) != c.anonymous {
			t.Errorf("%s:\n got %s, anonymous %v\nwant %s", c.parts, got, cfg.Anonymous, c.want)
		}
	}
}

func TestConnectorsLimitsAllowAllThatAnyAllowed(t *testing.T) {
	if cfg, _ := load(t, fixture, Options{}); cfg.Limits.Connections != 600 || cfg.MaxFrameSize != 10<<20 || cfg.Memory != 1<<30 {
		t.Errorf("got %+v", cfg)
	}
	cfg, _ := load(t, write(t, brokerXML(connectors("tcp://localhost:1?maximumConnections=2147483647&amp;wireFormat.maxFrameSize=9223372036854775807"))), Options{})
	if cfg.MaxFrameSize != mostFrame {
		t.Errorf("max-frame-size is %s", cfg.MaxFrameSize)
	}
}

func TestRightsWithoutConnectorsOrUsersGiveALockedBroker(t *testing.T) {
	// Amazon MQ keeps the connectors and the users outside the file.
	cfg, result := load(t, write(t, "<broker><plugins>"+authorization(`<authorizationEntry queue="a" read="g"/>`)+"</plugins></broker>"), Options{})
	if expectText(t, result.Summary, "loopback only", "LOCKED"); bool(cfg.Anonymous) || len(cfg.Users) != 1 || cfg.Groups[0].Name != "g" {
		t.Errorf("got\n%s", result.YAML)
	}
}

// stores returns the names and contents of a key store and a trust store.
func stores(t *testing.T, password string) []string {
	ca := testcert.Authority(t)
	own := ca.Issue(t, "localhost")
	return []string{
		"broker.ks", string(must(pkcs12.Modern.Encode(own.PrivateKey, must(x509.ParseCertificate(own.Certificate.Certificate[0])), nil, password))),
		"broker.ts", string(must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{must(x509.ParseCertificate(ca.Certificate.Certificate[0]))}, password))),
	}
}

func sslContext(password, more string) string {
	return fmt.Sprintf(`<sslContext><sslContext keyStore="file:${activemq.conf}/broker.ks" keyStorePassword=%q trustStore="broker.ts" trustStorePassword=%[1]q %s/></sslContext>`, password, more)
}

func TestKeyStorePasswordsGoInPrivateFilesThatAreNeverReplaced(t *testing.T) {
	options := Options{SecretsDir: filepath.Join(t.TempDir(), "secrets")}
	file := func(given, real string) string {
		return write(t, brokerXML(sslContext(given, "")+connectors("ssl://0.0.0.0:1?needClientAuth=true")), stores(t, real)...)
	}
	_, err := Convert(file("wrong", "hunter2"), options)
	if _, statErr := os.Stat(options.SecretsDir); !strings.Contains(explain(err), "password") || statErr == nil {
		t.Errorf("a wrong password gave %v, and the directory %v", err, statErr)
	}
	var paths []config.Path
	for _, password := range []string{"hunter2", " hunter3 ", "hunter2"} {
		cfg, result := load(t, file(password, password), options)
		info := must(os.Stat(string(cfg.TLS.KeyStorePasswordFile)))
		if strings.Contains(string(result.YAML), password) || info.Mode().Perm() != 0o600 || cfg.TLS.TrustStore == "" {
			t.Errorf("the password's file has mode %v, in\n%s", info.Mode(), result.YAML)
		}
		paths = append(paths, cfg.TLS.KeyStorePasswordFile)
	}
	if paths[0] == paths[1] || paths[0] != paths[2] {
		t.Errorf("the files are %v", paths)
	}
}

func TestTLSThatCannotBeCarriedOverIsRefused(t *testing.T) {
	mutual := connectors("ssl://0.0.0.0:1?needClientAuth=true")
	for want, parts := range map[string]string{
		"--set javax.net.ssl.keyStore=FILE": mutual,
		"put the store there":               mutual + `<sslContext><sslContext keyStore="gone.ks"/></sslContext>`,
		"reads no revocation list":          mutual + sslContext("p", `crlPath="revoked.crl"`),
		"is encrypted":                      mutual + sslContext("ENC(p)", ""),
		"neither true nor false":            connectors("ssl://0.0.0.0:1?needClientAuth=perhaps") + sslContext("p", ""),
		"no connector uses TLS":             `<plugins><jaasCertificateAuthenticationPlugin/></plugins>`,
	} {
		file := write(t, brokerXML(parts), append(stores(t, "p"), "login.config", "")...)
		_, err := Convert(file, Options{Accept: []string{"crlPath"}, SecretsDir: t.TempDir()})
		expectText(t, explain(err), want)
	}
}

func TestJAASUsersLogInByCertificate(t *testing.T) {
	files := append(stores(t, "p"), "login.config", `activemq-domain { `+passwordModule+` };
		activemq-ssl-domain { org.apache.activemq.jaas.TextFileCertificateLoginModule required
			org.apache.activemq.jaas.textfiledn.user="dns.properties" org.apache.activemq.jaas.textfiledn.group="roles"; };`,
		"users.properties", "ann=p", "roles", "tills=till", "dns.properties", "till=CN=till, O=Shop\nann=CN=ann\nany=/CN=.*/\n")
	dir := filepath.Dir(write(t, "", files...))
	options := Options{SecretsDir: t.TempDir(), Accept: []string{"dns.properties"}, Values: map[string]string{
		"groups": "roles", loginConfigProperty: filepath.Join(dir, "login.config"),
		"javax.net.ssl.keyStore": filepath.Join(dir, "broker.ks"), "javax.net.ssl.keyStorePassword": "p",
		"javax.net.ssl.trustStore": filepath.Join(dir, "broker.ts"), "javax.net.ssl.trustStorePassword": "p",
	}}
	for plugin, want := range map[string]string{
		`<jaasDualAuthenticationPlugin/>`:                                            "ann:password:subject till:subject",
		`<jaasCertificateAuthenticationPlugin configuration="activemq-ssl-domain"/>`: "till:subject ann:subject",
	} {
		cfg, result := load(t, write(t, brokerXML("<plugins>"+plugin+"</plugins>"+connectors("tcp://localhost:1", "ssl://0.0.0.0:2?wantClientAuth=true"))), options)
		var got []string
		for _, u := range cfg.Users {
			got = append(got, string(u.Name)+map[bool]string{true: ":password"}[u.PasswordHash != ""]+map[bool]string{true: ":subject"}[u.CertificateSubject != ""])
		}
		if strings.Join(got, " ") != want || bool(cfg.Anonymous) {
			t.Errorf("%s gave the users %v", plugin, got)
		}
		expectText(t, describeListeners(cfg), "0.0.0.0:2 needs")
		expectText(t, string(result.YAML), "certificate-subject: CN=till, O=Shop", `no regular expression for a certificate's subject, so "any"`)
	}
}
