package monitor_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/broker/memory"
)

const (
	brokerBean = "org.apache.activemq:type=Broker,brokerName=localhost"
	queueBean  = brokerBean + ",destinationType=Queue,destinationName="
	topicBean  = brokerBean + ",destinationType=Topic,destinationName="

	canonicalOrders  = `"org.apache.activemq:brokerName=localhost,destinationName=orders,destinationType=Queue,type=Broker"`
	canonicalAwkward = `"org.apache.activemq:brokerName=localhost,destinationName=a/b_c&amp;d_<é>!\\,destinationType=Queue,type=Broker"`
)

type response struct {
	Request, Value json.RawMessage
	Status         int
	Timestamp      int64
	ErrorType      string `json:"error_type"`
	Error          string
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return v
}

func sameJSON(t *testing.T, got json.RawMessage, want string) bool {
	t.Helper()
	return got != nil && reflect.DeepEqual(decode[any](t, string(got)), decode[any](t, want))
}

func TestKEDAReadsAQueuesSizeAsAnInteger(t *testing.T) {
	t.Parallel()
	got := decode[struct {
		Value, Status int
		Timestamp     int64
	}](t, startBroker(t).get("/api/jolokia/read/"+queueBean+"orders/QueueSize"))
	if got.Status != http.StatusOK || got.Value != 2 || got.Timestamp == 0 {
		t.Errorf("got %+v, want status 200 and value 2", got)
	}
}

// The forms of these answers are those of Jolokia 1.7.1 in front of ActiveMQ 5.17.2.
func TestJolokiaReadsByGet(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for path, want := range map[string]string{
		"read/" + queueBean + "orders/QueueSize/":                                   `2`,
		"read/" + queueBean + "orders/ConsumerCount":                                `0`,
		"read/" + queueBean + "orders/Paused":                                       `false`,
		"read/" + queueBean + "orders/EnqueueCount,DequeueCount,MemoryPercentUsage": `{"EnqueueCount":3,"DequeueCount":1,"MemoryPercentUsage":25}`,
		"read/" + queueBean + url.PathEscape(`a!/b_c&amp;d_<é>!!\`) + "/Name":       `"a/b:c=d\"<é>!\\"`,
		"read/" + queueBean + "*/QueueSize":                                         `{` + canonicalOrders + `:{"QueueSize":2},` + canonicalAwkward + `:{"QueueSize":1}}`,
		"read/" + queueBean + "o%3Fd*s/QueueSize,Nope":                              `{` + canonicalOrders + `:{"QueueSize":2}}`,
		"read/" + queueBean + "or*/QueueSize/*/QueueSize":                           `{` + canonicalOrders + `:2}`,
		"read/" + queueBean + "or*/QueueSize?canonicalNaming=false":                 `{"` + queueBean + `orders":{"QueueSize":2}}`,
		"read/" + topicBean + "prices/EnqueueCount":                                 `4`,
		"read/" + brokerBean + "/TotalMessageCount,Slave,BrokerName":                `{"TotalMessageCount":3,"Slave":false,"BrokerName":"localhost"}`,
		"read/" + brokerBean + "/Queues/1/objectName":                               canonicalOrders,
		"read/" + brokerBean + ",service=Health":                                    `{"CurrentStatus":"Good"}`,
		"?p=/read/" + url.QueryEscape(queueBean) + "orders/QueueSize":               `2`,
		"read/" + strings.Trim(canonicalOrders, `"`) + "/QueueSize":                 `2`,
		"read/*:destinationName=orders,*/QueueSize":                                 `{` + canonicalOrders + `:{"QueueSize":2}}`,
		"search/org.apache.activemq:*,destinationName=orders":                       `[` + canonicalOrders + `]`,
		"search/java.lang:*":                                                        `[]`,
	} {
		body := b.get("/api/jolokia/" + path)
		if got := decode[response](t, body); got.Status != http.StatusOK || !sameJSON(t, got.Value, want) {
			t.Errorf("%s: got %s, want the value %s", path, body, want)
		}
	}
	for _, path := range []string{"", "/", "/version"} {
		if body := b.get("/api/jolokia" + path); !strings.Contains(body, `"protocol":"7.2"`) {
			t.Errorf("%q does not give the version: %s", path, body)
		}
	}
}

func TestJolokiaRefusesWithTheCauseAndNoValue(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for _, c := range []struct {
		path, post string
		status     int
		cause      string
	}{
		{path: "read/" + queueBean + "missing/QueueSize", status: 404, cause: "InstanceNotFoundException"},
		{path: "read/" + queueBean + "missing_too/QueueSize", status: 404, cause: "InstanceNotFoundException"},
		{path: "read/" + queueBean + "z*/QueueSize", status: 404, cause: "InstanceNotFoundException"},
		{path: "read/" + topicBean + "orders/QueueSize", status: 404, cause: "InstanceNotFoundException"},
		{path: "read/org.apache.activemq:type=Broker,brokerName=old/Slave", status: 404, cause: `name is "localhost"`},
		{path: "read/" + queueBean + "orders/QueueSize,Nope", status: 404, cause: "No such attribute: Nope"},
		{path: "read/" + queueBean + "*/Nope", status: 400, cause: "No matching attributes"},
		{path: "read/nonsense", status: 400, cause: "domain:key=value"},
		{path: "read/a:b=c,b=d", status: 400, cause: "twice"},
		{path: "notification", status: 400, cause: "read, search, list, exec or version"},
		{post: `{"type":"write","mbean":"` + queueBean + `orders","attribute":"Paused","value":true}`, status: 403, cause: "read-only"},
		{post: `{"type":"read","mbean":"` + brokerBean + `","target":{"url":"service:jmx:x"}}`, status: 400, cause: "proxy"},
		{post: `{`, status: 400, cause: "Invalid JSON"},
		{post: `{"type":"read","attribute":7}`, status: 400, cause: "Invalid JSON"},
		{post: `[` + strings.Repeat(`{},`, 5000) + `{}]`, status: 400, cause: "5000 parts"},
		{post: strings.Repeat(" ", 1<<20+1), status: 400, cause: "1048576 bytes"},
	} {
		method := http.MethodGet
		if c.post != "" {
			method = http.MethodPost
		}
		status, body := b.request("admin", method, "/api/jolokia/"+c.path, c.post)
		if got := decode[response](t, body); status != http.StatusOK || got.Status != c.status || got.Value != nil || !strings.Contains(got.Error, c.cause) {
			t.Errorf("%s%.80s: got HTTP %d and %s, want status %d and %q", c.path, c.post, status, body, c.status, c.cause)
		}
	}
	if body := b.get("/api/jolokia/read/" + queueBean + "orders/QueueSize"); !strings.Contains(body, `"value":2`) {
		t.Errorf("the refused requests changed the queue: %s", body)
	}
	if body := b.get("/admin/xml/queues.jsp"); strings.Contains(body, "missing") {
		t.Errorf("a read created a queue: %s", body)
	}
}

// Telegraf's Jolokia input posts a list to /read, and matches the answers by the requests that they repeat.
func TestJolokiaAnswersEachPartOfABulkRequestInOrder(t *testing.T) {
	t.Parallel()
	_, body := startBroker(t).request("admin", http.MethodPost, "/api/jolokia/read", `[
		{"type":"read", "mbean":"java.lang:type=Runtime", "attribute":"Uptime"},
		{"type":"read", "mbean":"`+queueBean+`or*", "attribute":["QueueSize","InFlightCount"]},
		{"type":"READ", "mbean":"`+queueBean+`orders", "attribute":["QueueSize"]},
		{"type":"read", "mbean":"`+queueBean+`orders", "attribute":["QueueSize","Nope"], "config":{"ignoreErrors":true,"canonicalNaming":"false"}},
		{"type":"read", "mbean":"`+brokerBean+`", "attribute":["StorePercentUsage","StoreLimit","TempLimit","MemoryLimit"]}]`)
	got := decode[[]response](t, body)
	if len(got) != 5 || got[0].Status != http.StatusNotFound {
		t.Fatalf("got %s", body)
	}
	for i, want := range []struct{ request, value string }{
		{
			`{"type":"read","mbean":` + strings.Replace(canonicalOrders, "orders", "or*", 1) + `,"attribute":["QueueSize","InFlightCount"]}`,
			`{` + canonicalOrders + `:{"QueueSize":2,"InFlightCount":0}}`,
		},
		{`{"type":"read","mbean":` + canonicalOrders + `,"attribute":"QueueSize"}`, `{"QueueSize":2}`},
		{`{"type":"read","mbean":"` + queueBean + `orders","attribute":["QueueSize","Nope"]}`, `{"QueueSize":2,"Nope":"ERROR: No such attribute: Nope"}`},
	} {
		if r := got[i+1]; !sameJSON(t, r.Request, want.request) || !sameJSON(t, r.Value, want.value) {
			t.Errorf("part %d: got %s and %s, want %+v", i+1, r.Request, r.Value, want)
		}
	}
	usage := decode[map[string]int64](t, string(got[4].Value))
	if usage["StoreLimit"] <= 0 || usage["MemoryLimit"] != memory.Cache.Of(64<<20) || usage["StorePercentUsage"] > 100 {
		t.Errorf("usage: %v", usage)
	}
}
