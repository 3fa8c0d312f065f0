//go:build unix

package docs

import (
	"strings"
	"testing"
)

func fence(kind string, lines ...string) string {
	return "```" + kind + "\n" + strings.Join(lines, "\n") + "\n```\n"
}

var serving = fence("sh", "keelmq serve")

// brokenPages each have one fault, and a part of what must be said of it.
var brokenPages = []struct {
	name, page, want string
	needsInterop     bool
}{
	{name: "IndentedBlock", page: "- a list\n\n      keelmq version\n", want: "nothing checks a block"},
	{name: "BareFence", page: fence("", "keelmq version"), want: "nothing checks a block"},
	{name: "UnknownLanguage", page: fence("perl", "1;"), want: "nothing checks a block"},
	{name: "Link", page: "[a](clients.md)", want: "docs/clients.md is not in the repository"},
	{name: "Image", page: "![a](none.png)", want: "none.png is not in the repository"},
	{name: "Anchor", page: "[a](client.md#sending)", want: "no heading #sending"},
	{name: "OwnAnchor", page: "# One\n[a](#two)", want: "no heading #two"},
	{name: "PathInText", page: "| a |\n| --- |\n| `internal/broker/none.go` |", want: "none.go is not in the repository"},
	{name: "CommandInText", page: "Run `keelmq queues --deep`.", want: "unknown flag: --deep"},
	{name: "AcceptanceCase", page: "(*no_such_case*)", want: "does not know no_such_case"},
	{name: "RouteInText", page: "See `/api/v1/queue`.", want: "no route /api/v1/queue "},

	{name: "Command", page: fence("sh norun", "keelmq start"), want: `unknown command "start"`},
	{name: "Subcommand", page: fence("sh norun", "keelmq cluster join a"), want: "no command join"},
	{name: "FlagValue", page: fence("sh norun", "echo a | keelmq send orders --ttl soon"), want: `invalid argument "soon"`},
	{name: "Variable", page: fence("sh norun", "KEELMQ_MEMROY=1G keelmq serve"), want: "no variable KEELMQ_MEMROY"},
	{name: "Route", page: fence("sh norun", "curl mq:8161/api/v1/queues/a/shift"), want: "no route /api/v1/queues/a/shift"},
	{name: "Program", page: fence("sh norun", "keelmqctl status"), want: "nothing checks the program"},
	{name: "Syntax", page: fence("sh norun", "keelmq send 'orders"), want: "without closing quote"},
	{name: "Package", page: fence("sh norun", "go test ./server/none"), want: "none is not in the repository"},
	{name: "TestFlag", page: fence("sh norun", "go test ./internal/broker -laps 3"), want: "no flag -laps"},
	{name: "MissingTag", page: fence("sh norun", "go test ./test/cluster -bench Failover"), want: "picks nothing"},
	{name: "ProgramFlag", page: fence("sh norun", "go run -C bench . --java-laps 3"), want: "does not know --java-laps"},
	{name: "Script", page: fence("sh norun", "test/interop/reject"), want: "no such file"},
	{name: "ScriptArgument", page: fence("sh norun", "test/interop/accept test/interop/keelmq recipes.no_such_case"), want: "does not know recipes.no_such_case"},
	{name: "ImportPath", page: fence("sh norun", "go install github.com/keelmq/keelmq/keelmq@latest"), want: "keelmq is not in the repository"},
	{name: "Service", page: fence("sh norun", "sudo systemctl start keelmqd"), want: "keelmqd.service is not in the repository"},
	{name: "InstalledFile", page: fence("sh norun", "sudoedit /etc/keelmq/config.yaml"), want: "config.yaml"},
	{name: "Container", page: fence("sh norun", "docker run --name keelmq keelmq serve --open"), want: "unknown flag: --open"},
	{name: "DebianPackage", page: fence("sh norun", "apt-get install libnone-java"), want: "does not know libnone-java"},

	{name: "FailingCommand", page: fence("sh", "keelmq check none | echo", "keelmq version"), want: "exit status 1"},
	{name: "BrokerThatDoesNotStart", page: fence("sh", "keelmq serve --memory 1KiB"), want: "--memory"},
	{name: "OtherHost", page: fence("sh", "keelmq explain tcp://mq.invalid:61616"), want: "cannot name the host"},
	{name: "OtherPort", page: fence("sh", "keelmq explain tcp://localhost:4222"), want: "usual ports"},
	// No broker starts with so little memory, so these open no port even if the check is broken.
	{name: "EveryInterface", page: fence("sh", "keelmq serve --memory 1KiB --openwire :61616"), want: "must have openwire off"},
	{name: "FixedPort", page: fence("sh", "KEELMQ_HTTP=8161 keelmq serve --memory 1KiB"), want: "must have http off"},
	{name: "HostInAFile", page: fence("yaml file=a.yaml", "http: 0.0.0.0:8161"), want: "cannot name the host"},
	{name: "Output", page: serving + fence("console", "$ keelmq send a one", "$ keelmq receive a", "two"), want: "printed:\none"},
	{name: "ExtraOutput", page: fence("console", "$ keelmq version"), want: "printed:\nkeelmq"},
	{name: "UnexpectedSuccess", page: fence("console fails", "$ echo a", "a"), want: "succeeded, and printed"},

	{name: "GoName", page: fence("go", "client.Publish(ctx, orders, m)"), want: "client.Publish undefined"},
	{name: "GoType", page: fence("go", `err := client.Send(ctx, "orders", m)`), want: "cannot use"},
	{name: "GoProgram", page: fence("go", "package main", "func main() { a := 1 }"), want: "not used"},
	{name: "GoRun", page: fence("go run", `_, err := keelmq.New("amqp://localhost:61616")`, "return err"), want: "broker URL"},
	{name: "YAML", page: fence("yaml", "policies: [{queue: a, max-byte: 1}]"), want: `unknown key "max-byte"`},
	{name: "YAMLAsAWhole", page: fence("yaml", "tls: {key: key.pem}"), want: "cert"},
	{name: "KEDA", page: serving + fence("yaml keda", "triggers: [{metadata: {broker: localhost}}]"), want: "status"},
	{name: "JSONMap", page: serving + fence("json stomp", `{"map":[1]}`), want: "makes no map"},
	{name: "XMLMap", page: serving + fence("xml stomp", "<map><entry>"), want: "makes no map"},
	{name: "GoURL", page: fence("text url", "tcp://a:61616", "  ?jms.sendTimout=1"), want: "Go client refuses"},
	{name: "JavaURL", page: fence("properties", "spring.activemq.broker-url=failover:(tcp://a:1?jms.sendTimeout=1)"), want: "Java client does not take"},
	{name: "Figure", page: fence("text figure", "keelmq serve"), want: "has lines"},

	{name: "Java", page: fence("java", "container.setTransacted(true);"), want: "cannot find symbol", needsInterop: true},
	{name: "JavaRun", page: fence("java run", `new ActiveMQConnectionFactory("tcp://localhost:61616").createConnection();`), want: "Could not connect", needsInterop: true},
	{name: "Python", page: fence("python", "import stomp", "stomp.Connection13"), want: "AttributeError", needsInterop: true},
	{name: "Prometheus", page: fence("yaml prometheus", "scrape_config: []"), want: "scrape_config not found", needsInterop: true},
	{name: "Curl", page: serving + fence("sh", `curl localhost:8161/api/v1/queues/a/messages -d '{"text": "a"}'`), want: "unknown field", needsInterop: true},
}

func TestEachKindOfFaultIsFound(t *testing.T) {
	t.Parallel()
	for _, c := range brokenPages {
		if c.needsInterop && !interop {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if err := checkPage(t, parsePage("docs/broken.md", []byte(c.page))); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got the error %v, want one with %q", err, c.want)
			}
		})
	}
}
