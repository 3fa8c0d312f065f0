package importconfig

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/model"
)

func users(password string) string {
	return `<simpleAuthenticationPlugin><users><authenticationUser username="u" password="` + password + `" groups="g"/></users></simpleAuthenticationPlugin>`
}

func authorization(entries string) string {
	return "<authorizationPlugin><map><authorizationMap><authorizationEntries>" + entries + "</authorizationEntries></authorizationMap></map></authorizationPlugin>"
}

func expectLogin(t *testing.T, cfg *config.Config, name, password string) {
	t.Helper()
	login := auth.Login{User: name, Password: password, Address: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	if user, err := cfg.Accounts().Authenticate(t.Context(), login); user.Name != name {
		t.Errorf("%s logged in as %q: %v", name, user, err)
	}
}

func TestUsersKeepTheirPasswordsAndGainNoRights(t *testing.T) {
	cfg, _ := load(t, fixture, Options{})
	accounts := cfg.Accounts()
	expectLogin(t, cfg, "shop", "café 42")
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
		if accounts.Allows(&model.Principal{Name: c.user}, "", c.action, destination(c.name)) != c.want {
			t.Errorf("whether %s may %s %s is not %v", c.user, c.action, c.name, c.want)
		}
	}
}

func TestUsersWithoutAuthorizationMayDoEverythingAndStrangersNothing(t *testing.T) {
	cfg, _ := load(t, write(t, brokerXML(`<property name="plugins"><list>`+users("p")+`</list></property>`+connectors("tcp://0.0.0.0:1"))), Options{})
	if accounts := cfg.Accounts(); bool(cfg.Anonymous) || !accounts.Allows(&model.Principal{Name: "u"}, "", model.Admin, destination("topic://>")) {
		t.Errorf("got %+v", cfg)
	}
}

func TestAcceptingNeverOpensAProtectedBroker(t *testing.T) {
	const ldap = "activemq-domain { org.apache.activemq.jaas.LDAPLoginModule required connectionPassword=hunter2; };"
	guest := strings.Replace(users("p"), "Plugin>", `Plugin anonymousAccessAllowed="true">`, 1)
	for _, c := range []struct{ name, attributes, parts string }{
		{"Gate", "", `<plugins><bean class="com.example.Gate"/></plugins>`},
		{"Gate", "", `<plugins>` + guest + `<bean class="com.example.Gate"/></plugins>`},
		{"Filter", "", `<destinationInterceptors><bean class="com.example.Filter"/></destinationInterceptors>`},
		{"ShiroPlugin", "", `<plugins><bean class="org.apache.activemq.shiro.ShiroPlugin"/></plugins>`},
		{"plugins", "", `<plugins><list><ref bean="gate"/></list></plugins>`},
		{"plugins", "", `<property name="plugins" value="#gates"/>`},
		{"plugins", `plugins="#gates"`, ""},
		{"parent", `parent="base"`, ""},
		{"Plugins", "", "<Plugins>" + users("p") + "</Plugins>"},
		{"extras", "", "<extras>" + users("p") + "</extras>"},
		{"simpleAuthenticationPlugin", "", users("p")},
		{"messageAuthorizationPolicy", "", `<messageAuthorizationPolicy><bean/></messageAuthorizationPolicy>`},
		{"LDAPLoginModule", "", `<plugins><jaasAuthenticationPlugin/></plugins>`},
		{"userPasswords", "", `<plugins><simpleAuthenticationPlugin anonymousAccessAllowed="true" userPasswords="#map"/></plugins>`},
		{"cachedLDAPAuthorizationMap", "", `<plugins>` + guest + `<authorizationPlugin><map><cachedLDAPAuthorizationMap/></map></authorizationPlugin></plugins>`},
		{"groupClass", "", `<plugins>` + users("p") + authorization(`<authorizationEntry queue="a" read="g" groupClass="x.User"/>`) + `</plugins>`},
		{"needClientAuth", "", connectors("tcp://0.0.0.0:1?needClientAuth=true")},
		{"https", "", connectors("https://0.0.0.0:1?needClientAuth=true")},
		{"allowedHosts", "", connectors("tcp://0.0.0.0:1?transport.allowedHosts=a")},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if !strings.Contains(c.parts, "<transportConnector") {
				c.parts += connectors("tcp://0.0.0.0:1")
			}
			cfg, result := accept(t, write(t, brokerWith(c.attributes, c.parts), "login.config", ldap), c.name)
			if bool(cfg.Anonymous) || len(cfg.Users) != 1 || cfg.Accounts().Allows(&model.Principal{Name: string(cfg.Users[0].Name)}, "", model.Read, destination("a")) ||
				strings.Contains(string(result.YAML), "hunter2") {
				t.Errorf("got\n%s", result.YAML)
			}
			if !strings.Contains(result.Summary, "LOCKED") && !strings.Contains(result.Summary, "NO RIGHTS") {
				t.Errorf("the summary is %s", result.Summary)
			}
		})
	}
}

func TestAcceptingAPluginKeepsTheRightsThatTheFileLists(t *testing.T) {
	cfg, _ := accept(t, write(t, plugins(users("##p")+authorization(`<authorizationEntry queue="a" read="g"/>`)+`<bean class="com.example.Log"/>`)), "Log")
	if expectLogin(t, cfg, "u", "#p"); !cfg.Accounts().Allows(&model.Principal{Name: "u"}, "", model.Read, destination("a")) {
		t.Error("the user lost its right")
	}
}

func TestRightsThatDifferStopTheImport(t *testing.T) {
	const queues = `<authorizationEntry queue="Consumer.A.>" read="g"/>`
	cfg, result := accept(t, write(t, plugins(users("p")+authorization(queues))), "virtualTopicRights")
	if expectText(t, result.Accepted[0], `grant read on "topic://VirtualTopic.>"`); cfg.Accounts().Allows(&model.Principal{Name: "u"}, "", model.Read, destination("topic://VirtualTopic.a")) {
		t.Error("the user gained a right")
	}
	temporary := func(groups string) string {
		return strings.Replace(authorization(queues+`<authorizationEntry topic="VirtualTopic.>" read="*"/>`), "</authorizationMap>",
			`<tempDestinationAuthorizationEntry><tempDestinationAuthorizationEntry read="g" admin="g" write="`+groups+`"/></tempDestinationAuthorizationEntry></authorizationMap>`, 1)
	}
	accept(t, write(t, plugins(users("p")+temporary("others"))), "tempDestinationAuthorizationEntry")
	load(t, write(t, plugins(users("p")+temporary("others,g"))), Options{})
}

const passwordModule = `org.apache.activemq.jaas.PropertiesLoginModule sufficient debug=true
	org.apache.activemq.jaas.properties.user="users.properties
	// The string above ends with its line.
	org.apache.activemq.jaas.properties.group = "${groups}";`

func TestJAASUsersComeFromPropertiesFiles(t *testing.T) {
	file := write(t, plugins(`<jaasAuthenticationPlugin configuration="shop"/>`+authorization(`
		<authorizationEntry queue="orders" write="tills"/><authorizationEntry queue="menu" read="*"/><authorizationEntry queue="tips" write="guests"/>`)),
		"login.config", "\ufeff/* other { }; */\r\nshop {\r\n"+passwordModule+`
			org.apache.activemq.jaas.GuestLoginModule sufficient credentialsInvalidate=true; }; other { x.Y required; };`,
		"users.properties", "# comment\r\nann = caf\xe9 ${x} \r\nbob:b\\\n  ob\n",
		"roles", "tills=ann, bob\n")
	cfg, result := load(t, file, Options{Values: map[string]string{"groups": "roles"}})
	expectLogin(t, cfg, "ann", "café ${x} ")
	expectLogin(t, cfg, "bob", "bob")
	var got []string
	for _, user := range []string{"ann", "bob", "anonymous"} {
		for _, queue := range []string{"orders", "menu", "tips"} {
			if a := cfg.Accounts(); a.Allows(&model.Principal{Name: user}, "", model.Read, destination(queue)) || a.Allows(&model.Principal{Name: user}, "", model.Write, destination(queue)) {
				got = append(got, user+":"+queue)
			}
		}
	}
	if want := strings.Fields("ann:orders ann:menu bob:menu anonymous:menu anonymous:tips"); !slices.Equal(got, want) {
		t.Errorf("the rights are %v, want %v", got, want)
	}
	expectText(t, strings.Join(result.Harmless, "\n"), `the group "tills" names " bob", who is not a user`)
}

func TestJAASModulesThatMustAllAgreeGiveNoUsers(t *testing.T) {
	const module = "org.apache.activemq.jaas.PropertiesLoginModule required;"
	cfg, _ := accept(t, write(t, plugins("<jaasAuthenticationPlugin/>"), "user", "ann=p", "group", "",
		"login.config", "activemq-domain {"+module+" com.example.SecondFactor required; };"), "PropertiesLoginModule")
	if len(cfg.Users) != 1 || cfg.Users[0].Name != "nobody" {
		t.Errorf("got %+v", cfg.Users)
	}
}

func TestAMistakeInJAASsFilesNamesItsPlace(t *testing.T) {
	const module = "activemq-domain { org.apache.activemq.jaas.PropertiesLoginModule required; };"
	for _, c := range []struct{ config, users, want string }{
		{"a {\n x.Y requird; };", "", "login.config:2: expected required, requisite"},
		{"a { x.Y required\n secret=\"hunter2; };", "", "login.config:2: expected an option or ;"},
		{"a { x.Y required };", "", "expected an option or ;"},
		{"a { x.Y required; }", "", "expected ;"},
		{"a { x.Y required;", "", "expected a login module's class"},
		{"a {}; a {};", "", "expected an entry with a new name"},
		{"a {}; /* " + module, "", `has no entry "activemq-domain"`},
		{strings.Replace(module, ";", " baseDir=gone;", 1), "", "cannot read user: open gone"},
		{module, "ann=\\uhunter2", "cannot read user"},
		{module, "ann=ENC(hunter2)", "is encrypted"},
		{module, "", "it lets nobody in"},
	} {
		_, err := Convert(write(t, plugins("<jaasAuthenticationPlugin/>"), "login.config", c.config, "user", c.users, "group", ""), Options{})
		if got := explain(err); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s:\n got %s\nwant %s", c.config, got, c.want)
		}
	}
}

func TestAPrefixGrantsARightOnlyInAList(t *testing.T) {
	cfg, _ := accept(t, write(t, plugins(users("p")+authorization(`<authorizationEntry queue="queue://secret" read="g"/>
		<authorizationEntry queue="topic://>" write="g"/><authorizationEntry queue="a,topic://b" read="g"/>`))), "queue")
	if a := cfg.Accounts(); a.Allows(&model.Principal{Name: "u"}, "", model.Read, destination("secret")) || a.Allows(&model.Principal{Name: "u"}, "", model.Write, destination("topic://b")) ||
		!a.Allows(&model.Principal{Name: "u"}, "", model.Read, destination("topic://b")) {
		t.Errorf("got %+v", cfg.Groups)
	}
}
