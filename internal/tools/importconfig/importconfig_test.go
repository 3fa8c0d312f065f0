package importconfig

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/model"
)

const fixture = "testdata/activemq.xml"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "activemq.xml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func connectors(uris ...string) (text string) {
	for _, uri := range uris {
		text += fmt.Sprintf("<transportConnector uri=%q/>", uri)
	}
	return "<transportConnectors>" + text + "</transportConnectors>"
}

// brokerXML returns a file's text with parts inside its broker, and a connector unless they have one.
func brokerXML(parts string) string {
	if !strings.Contains(parts, "<transportConnector") {
		parts += connectors("tcp://127.0.0.1:61616")
	}
	return "<beans><broker>" + parts + "</broker></beans>"
}

// load converts a file, and reads the result as the broker does.
func load(t *testing.T, file string, options Options) (*config.Config, string) {
	t.Helper()
	result, err := Convert(file, options)
	if err != nil {
		t.Fatal(err)
	}
	cfg := config.Default()
	if err := cfg.Read("keelmq.yaml", result.YAML); err != nil {
		t.Fatal(err)
	}
	return cfg, strings.Join(result.Notes, "\n")
}

func expectNotes(t *testing.T, notes string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(notes, want) {
			t.Errorf("the notes lack %q:\n%s", want, notes)
		}
	}
}

func destination(text string) model.Destination { return model.ParseDestination(text, model.Queue) }

func TestEachDestinationGetsOnlyTheEntryThatActiveMQChose(t *testing.T) {
	cfg, _ := load(t, fixture, Options{})
	retries := model.RedeliveryPolicy{Max: 4, Delay: 500 * time.Millisecond, MaxDelay: time.Minute, Multiplier: 2}
	for name, change := range map[string]func(*model.Policy){
		"other": func(p *model.Policy) {
			p.PriorityOrder, p.RemoveIdleAfter, p.DeadLetter.Prefix, p.DeadLetter.DiscardExpired = true, time.Minute, "DLQ.", true
		},
		"orders.eu":     func(p *model.Policy) { p.StrictPrefetch, p.Redelivery = true, retries },
		"audit.old":     func(p *model.Policy) { p.DeadLetter.Queue, p.DeadLetter.NonPersistent = "audit.failed", true },
		"topic://other": func(p *model.Policy) { p.RemoveAbandonedAfter = 24 * time.Hour },
		"topic://prices.eu": func(p *model.Policy) {
			p.RemoveAbandonedAfter, p.RetainLast, p.AlwaysRetroactive, p.DeadLetter.Discard = 24*time.Hour, true, true, true
		},
	} {
		want := model.DefaultPolicy()
		want.FullTimeout = 3 * time.Second
		change(&want)
		if got := cfg.Broker().Policy(destination(name)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
	in := cfg.Broker().Policy(destination("orders.in"))
	if !in.KeepCopy || len(in.Forward) != 2 || in.Forward[0].To != destination("topic://orders.seen") || in.Forward[1].Selector.String() != "amount > 100" {
		t.Errorf("orders.in has %+v", in)
	}
	if got, want := cfg.Broker().VirtualTopics, []model.VirtualTopic{{Topics: "events.>", QueuePrefix: "Team.*."}}; !slices.Equal(got, want) {
		t.Errorf("the virtual topics are %v", got)
	}
}

func TestDefaultEntryYieldsToEveryOther(t *testing.T) {
	cfg, notes := load(t, write(t, brokerXML(`<destinationPolicy><policyMap>
		<policyEntry queue="*.eu" usePrefetchExtension="false"/>
		<policyEntry queue="orders.*"/>
		<defaultEntry><policyEntry prioritizedMessages="true"/></defaultEntry></policyMap></destinationPolicy>`)), Options{})
	for name, want := range map[string][2]bool{"x": {true, false}, "topic://x": {true, false}, "x.eu": {false, true}, "orders.eu": {false, false}} {
		if p := cfg.Broker().Policy(destination(name)); [2]bool{p.PriorityOrder, p.StrictPrefetch} != want {
			t.Errorf("%s has %+v", name, p)
		}
	}
	expectNotes(t, notes, "line 3: <policyEntry>: some names match both this entry and the one on line 2")
}

func TestOverlapAgreesWithMatching(t *testing.T) {
	patterns := []string{">", "*", "a", "b", "a.>", "a.*", "a.b", "*.b", "*.a", "*.*.>", "a.b.>", "b.*.a"}
	var names []string
	for _, x := range []string{"a", "b"} {
		names = append(names, x, x+".a", x+".b", x+".a.a", x+".b.a")
	}
	for _, a := range patterns {
		for _, b := range patterns {
			if want := slices.ContainsFunc(names, func(n string) bool { return model.Match(a, n) && model.Match(b, n) }); overlap(a, b) != want {
				t.Errorf("overlap(%q, %q) is not %v", a, b, want)
			}
		}
	}
}

func TestUsersKeepTheirPasswordsAndGainNoRights(t *testing.T) {
	cfg, _ := load(t, fixture, Options{})
	accounts := cfg.Accounts()
	login := auth.Login{User: "shop", Password: "café 42", Address: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	if user, err := accounts.Authenticate(t.Context(), login); user != "shop" {
		t.Errorf("logged in as %q: %v", user, err)
	}
	for _, c := range []struct {
		user   string
		action model.Action
		name   string
		want   bool
	}{
		{"shop", model.Write, "orders.eu", true},
		{"shop", model.Read, "orders.eu", false},
		{"shop", model.Write, "topic://orders.eu", false},
		{"shop", model.Read, "topic://ActiveMQ.Advisory.Queue", true},
		{"anonymous", model.Read, "topic://ActiveMQ.Advisory.Queue", true},
		{"anonymous", model.Read, "topic://prices.eu", true},
		{"anonymous", model.Write, "orders.eu", false},
		// The group that ActiveMQ calls anonymous is not the one of its anonymous clients.
		{"shop", model.Write, "tips", true},
		{"anonymous", model.Write, "tips", false},
	} {
		if accounts.Allows(c.user, c.action, destination(c.name)) != c.want {
			t.Errorf("whether %s may %s %s is not %v", c.user, c.action, c.name, c.want)
		}
	}
}

func users(password string) string {
	return `<simpleAuthenticationPlugin><users><authenticationUser username="u" password="` + password + `" groups=""/></users></simpleAuthenticationPlugin>`
}

func plugins(text string) string { return brokerXML("<plugins>" + text + "</plugins>") }

func TestUsersWithoutAuthorizationMayDoEverythingAndStrangersNothing(t *testing.T) {
	cfg, _ := load(t, write(t, brokerXML(`<property name="plugins"><list>`+users("p")+`</list></property>`+connectors("tcp://0.0.0.0:1"))), Options{})
	if accounts := cfg.Accounts(); bool(cfg.Anonymous) || !accounts.Allows("u", model.Admin, destination("topic://>")) {
		t.Errorf("got %+v", cfg)
	}
}

func TestConnectorsAndWhatIsLeftOut(t *testing.T) {
	cfg, notes := load(t, fixture, Options{})
	if cfg.Name != "café" || cfg.STOMP != "127.0.0.1:0" || cfg.WebSocket != "" ||
		cfg.Limits.Connections != 500 || cfg.MaxFrameSize != 10<<20 || cfg.Memory != 1<<30 {
		t.Errorf("got %+v", cfg)
	}
	expectNotes(t, notes, "line 10: <broker>: dataDirectory is left out", "memoryLimit is left out", "<persistenceAdapter>: left out",
		"<storeUsage>: left out", `no "mqtt" transport`, "maxFrameSize is now 10MiB")

	cfg, notes = load(t, write(t, brokerXML(`<novelty secret="hunter2"/><networkConnectors><networkConnector password="hunter2"/></networkConnectors>`+
		connectors("tcp://localhost:1", " nio://[::]:2?soTimeout=1&amp;a%0Aanonymous:%20x=1 "))), Options{})
	if cfg.OpenWire != "[::]:2" || cfg.STOMP != config.Off || !bool(cfg.Anonymous) || strings.Contains(notes, "hunter2") {
		t.Errorf("got %+v and\n%s", cfg, notes)
	}
	expectNotes(t, notes, "<novelty>: left out", "NO MESSAGES WILL PASS", "one openwire listener", `"soTimeout" is left out`, "anonymous is true")
}

func certificate(t *testing.T) string {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	return write(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})))
}

func TestStrictestConnectorKeepsItsTLS(t *testing.T) {
	pemFile := certificate(t)
	file := write(t, brokerXML(connectors("tcp://0.0.0.0:1", "ssl://0.0.0.0:2?transport.needClientAuth=true", "nio+ssl://0.0.0.0:3", "stomp://localhost:4", "wss://0.0.0.0:5")))
	for want, options := range map[string]Options{"--tls-cert": {}, "--tls-client-ca": {TLSCert: pemFile}, "tls.cert": {TLSCert: file + "x", TLSClientCA: pemFile}} {
		if _, err := Convert(file, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	cfg, notes := load(t, file, Options{TLSCert: pemFile, TLSClientCA: pemFile})
	if tls := cfg.TLS; cfg.OpenWire != "0.0.0.0:2" || !tls.Covers("openwire") || !tls.Covers("websocket") || tls.Covers("stomp") || tls.ClientCA == "" || bool(tls.ClientOptional) {
		t.Errorf("got %+v", cfg)
	}
	expectNotes(t, notes, "its clients now need a certificate")
}

func TestRefusalNamesTheElementAndTheReason(t *testing.T) {
	rights := func(text string) string {
		return plugins(users("p") + "<authorizationPlugin><map>" + text + "</map></authorizationPlugin>")
	}
	virtual := func(text string) string {
		return brokerXML("<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>" + text +
			"</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>")
	}
	missingFile := `<beans><property-placeholder location="file:${activemq.conf}/gone.properties"/>`
	for _, c := range [][2]string{
		{plugins(`<jaasAuthenticationPlugin configuration="activemq"/>`), ":1: <jaasAuthenticationPlugin>: KeelMQ has no JAAS"},
		{plugins(`<bean class="com.example.Gate"/>`), "<bean>: this may restrict clients"},
		{plugins(`<list><ref bean="gate"/></list>`), "<ref>: this may restrict clients"},
		{brokerXML(`<property name="plugins" ref="gates"/>`), "<plugins>: a reference is not followed"},
		{brokerXML(`<property name="plugins" value="#gates"/>`), "<plugins>: a reference is not followed"},
		{strings.Replace(brokerXML(""), "<broker>", `<broker plugins="#gates">`, 1), "<broker>: plugins: this may restrict"},
		{brokerXML(`<messageAuthorizationPolicy><bean/></messageAuthorizationPolicy>`), "<messageAuthorizationPolicy>: this may restrict"},
		{brokerXML("<Plugins>" + users("p") + "</Plugins>"), "<Plugins>: this may restrict"},
		{brokerXML(users("p") + `<extras>` + users("p") + `</extras>`), "<simpleAuthenticationPlugin>: this may restrict"},
		{plugins(`<simpleAuthenticationPlugin/>`), "it lets nobody in"},
		{plugins(users("")), "it lets nobody in"},
		{plugins(users("p") + users("q")), "two of these"},
		{plugins(`<simpleAuthenticationPlugin anonymousAccessAllowed="perhaps"/>`), "neither true nor false"},
		{plugins(`<authorizationPlugin/>`), "there are no users to have these rights"},
		{rights(`<cachedLDAPAuthorizationMap/>`), "<cachedLDAPAuthorizationMap>: only <authenticationUser> and <authorizationEntry>"},
		{rights(`<authorizationMap><authorizationEntry queue="a" read="g" groupClass="x.User"/></authorizationMap>`), "groupClass: this may restrict"},
		{rights(`<authorizationMap><authorizationEntry read="g"/></authorizationMap>`), "either a queue or a topic"},
		{plugins(users("ENC(abc)")), "is encrypted"},
		{plugins(users("${secret}")), "password: ${secret} has no value here: give it with --set secret=VALUE"},
		{strings.Replace(plugins(users("${secret:weak}")), "<beans>", missingFile, 1), "gone.properties cannot be read: give it with --set secret=VALUE"},
		{brokerXML(connectors("tcp://0.0.0.0:#{app.port}")), `--set "app.port=VALUE"`},
		{brokerXML(connectors("tcp://0.0.0.0")), "uri must have the form"},
		{brokerXML(connectors("tcp://0.0.0.0:1?maximumConnections=many")), "not a whole number"},
		{brokerXML(connectors("mqtt+ssl://0.0.0.0:1")), "no client could connect"},
		{virtual(`<virtualTopic postfix=".x"/>`), "no postfix"},
		{virtual(`<compositeTopic name="t"><forwardTo><filteredDestination queue="q" selector="XPATH '/a'"/></forwardTo></compositeTopic>`), "<filteredDestination>: selector:"},
		{"<beans><broker/>\n<broker/></beans>", ":2: <broker>: this is a second broker"},
		{"\n", "is empty, or is not XML"},
		{"<configuration><core/></configuration>", "has no <broker>"},
		{"<beans>\n<broker a='x&y'/></beans>", "line 2"},
		{"<broker a='1' a='2'/>", "has a twice"},
		{strings.Repeat("<a>", 200), "nested over 100 deep"},
		{strings.Repeat(" ", maxFileBytes+1), "larger than 4MiB"},
	} {
		if _, err := Convert(write(t, c[0]), Options{}); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.300s:\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestPlaceholdersComeFromFlagsThenFilesThenTheEnvironment(t *testing.T) {
	configurer := `<beans><property-placeholder location="classpath:a.properties"/>`
	options := Options{
		Values:    map[string]string{"a": "flag", "app.name": "spring"},
		LookupEnv: func(name string) (string, bool) { return "env", name != "d" },
	}
	file := write(t, configurer+`<broker brokerName="${a}-${b}-${c}-${d:${a}}-#{ app.name }">`+connectors("tcp://localhost:1")+"</broker></beans>")
	properties := filepath.Join(filepath.Dir(file), "a.properties")
	if err := os.WriteFile(properties, []byte("a=file\r\nb=file\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, notes := load(t, file, options)
	if cfg.Name != "flag-file-env-flag-spring" {
		t.Errorf("the name is %s", cfg.Name)
	}
	expectNotes(t, notes, "${d} took its default")

	if err := os.WriteFile(properties, []byte("b=${b}${b}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Convert(file, options); err == nil || !strings.Contains(err.Error(), "without end") {
		t.Errorf("got %v", err)
	}
}

func TestPropertiesAreReadInTheEncodingThatSpringIsTold(t *testing.T) {
	const bean = `<bean class="PropertyPlaceholderConfigurer"><property name="location" value="classpath:a.properties"/>%s</bean>`
	for configurer, saved := range map[string]string{
		fmt.Sprintf(bean, ""): "caf\xe9",
		fmt.Sprintf(bean, `<property name="fileEncoding" value="UTF-8"/>`):                    "café",
		`<property-placeholder location="classpath:a.properties" file-encoding="utf8"/>`:      "café",
		`<property-placeholder location="classpath:a.properties" file-encoding="macintosh"/>`: "caf\x8e",
	} {
		file := write(t, "<beans>"+configurer+`<broker brokerName="${name}">`+connectors("tcp://localhost:1")+"</broker></beans>")
		if err := os.WriteFile(filepath.Join(filepath.Dir(file), "a.properties"), []byte("name="+saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if cfg, _ := load(t, file, Options{}); cfg.Name != "café" {
			t.Errorf("%s gave the name %q", configurer, cfg.Name)
		}
	}
}

func TestFileIsReadHoweverItWasSaved(t *testing.T) {
	const text = "<?xml version='1.0' encoding='%s'?>\r\n<amq:broker xmlns:amq='http://activemq.apache.org/schema/core' brokerName='café'>\r\n%s</amq:broker>"
	for label, saved := range map[string]encoding.Encoding{
		"utf-8": unicode.UTF8BOM, "UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "ISO-8859-1": charmap.ISO8859_1, "Cp1252": charmap.Windows1252,
	} {
		cfg, notes := load(t, write(t, must(saved.NewEncoder().String(fmt.Sprintf(text, label, connectors("tcp://localhost:1"))))), Options{})
		if cfg.Name != "café" || notes != "" {
			t.Errorf("%s: got %q and the notes %q", label, cfg.Name, notes)
		}
	}
}
