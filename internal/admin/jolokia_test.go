package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

const (
	brokerBean = "org.apache.activemq:type=Broker,brokerName=localhost"
	queueBean  = brokerBean + ",destinationType=Queue,destinationName="
)

type jolokiaAnswer struct {
	Status int
	Value  json.RawMessage
	Error  string
}

func jolokia[T any](r *rig, path, body string, headers ...string) (answer T) {
	r.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	got := r.curl(method, "/api/jolokia/"+path, body, headers...)
	if err := json.Unmarshal([]byte(got.body), &answer); err != nil || got.status != http.StatusOK {
		r.Fatalf("%s%s: got %d %.300s", path, body, got.status, got.body)
	}
	return answer
}

func exec(bean, operation string, arguments ...any) string {
	body, _ := json.Marshal(map[string]any{"type": "exec", "mbean": bean, "operation": operation, "arguments": arguments})
	return string(body)
}

// wantJolokia takes a path or a body. It expects the whole value with status 200, and otherwise a part of the error.
func (r *rig) wantJolokia(status int, text, request string, headers ...string) {
	r.Helper()
	path, body := request, ""
	if strings.HasPrefix(request, "{") {
		path, body = "", request
	}
	got := jolokia[jolokiaAnswer](r, path, body, headers...)
	if got.Status != status || status == http.StatusOK && string(got.Value) != text || status != http.StatusOK && !strings.Contains(got.Error, text) {
		r.Errorf("%s: got %d %.400s%s, want %d %s", request, got.Status, got.Value, got.Error, status, text)
	}
}

func valueOf[T any](r *rig, path string) T {
	r.Helper()
	return jolokia[struct{ Value T }](r, path, "").Value
}

func TestJolokiaOperatesOnMessages(t *testing.T) {
	t.Parallel()
	r := start(t, "policies: [{queue: small, max-messages: 1}]")
	r.fill(keelmq.Queue("q"), 10)
	const q, get = queueBean + "q", "exec/" + queueBean + "q/"
	const remove, move = "removeMatchingMessages(java.lang.String", "moveMatchingMessagesTo(java.lang.String,java.lang.String"
	all := r.messages("q", nil)
	r.wantJolokia(200, "true", get+"removeMessage/"+all[0].ID)
	r.wantJolokia(200, "false", exec(q, "removeMessage(java.lang.String)", all[0].ID))
	r.wantJolokia(200, "false", exec(q, "removeMessage", nil))
	r.wantJolokia(200, "true", get+"moveMessageTo/"+all[1].ID+"/queue:!/!/held")
	r.wantJolokia(200, "2", get+url.PathEscape(remove+", int)")+"/n%3E1/2")
	r.wantJolokia(200, "1", exec(q, remove+")", "n = 9"))
	r.wantJolokia(200, "2", exec(q, move+",int)", "", "/queue/held", 2))
	r.wantBodies("held", nil, "1 4 5")

	r.wantJolokia(400, "overloaded", exec(q, "removeMatchingMessages", ""))
	r.wantJolokia(400, "Known signatures", exec(q, "purge(int)", 1))
	r.wantJolokia(400, "No operation", get+"explode")
	r.wantJolokia(400, "takes 1, not 0", get+remove+")/")
	r.wantJolokia(400, "of type int", exec(q, remove+",int)", "", "many"))
	r.wantJolokia(400, "of type java.lang.String", exec(q, remove+")", []string{}))
	r.wantJolokia(400, "not a pattern", exec(queueBean+"*", "purge"))
	r.wantJolokia(404, "InstanceNotFound", exec(queueBean+"absent", "purge"))
	r.wantJolokia(404, "InstanceNotFound", exec(strings.Replace(q, "localhost", "other", 1), "purge"))
	r.wantJolokia(500, "InvalidSelectorException", exec(q, remove+")", "n ="))
	r.wantJolokia(500, "InvalidSelectorException", exec(q, remove+")", " "))
	r.wantJolokia(500, "no name", exec(q, move+")", "", nil))
	r.wantJolokia(500, "a prefix must be", exec(q, move+")", "", "qeueu://x"))
	r.wantJolokia(500, "not a dead letter", get+"retryMessages")
	r.wantBodies("q", nil, "6 7 8")
	r.wantJolokia(500, "stopped after 1 messages", get+move+")/[null]/small")
	r.wantBodies("q", nil, "7 8")

	for range 2 {
		r.reject(r.client(), keelmq.Queue("q"), "no")
	}
	r.until("both are dead", func() bool { return r.queue("q").Depth == 0 })
	const dead = queueBean + "ActiveMQ.DLQ"
	r.wantJolokia(200, "true", exec(dead, "retryMessage", all[8].ID))
	r.wantJolokia(500, "Could not find", exec(dead, "retryMessage", all[8].ID))
	r.wantJolokia(200, "1", exec(dead, "retryMessages()"))
	r.wantBodies("q", nil, "8 7")

	// Each part of a bulk request sees what the earlier ones did, and an answer means that the change is stored.
	size := `{"type":"read","mbean":"` + queueBean + `q*","attribute":"QueueSize","path":"*/QueueSize"}`
	parts := jolokia[[]jolokiaAnswer](r, "", "["+strings.Join([]string{size, exec(q, "nothing"), exec(q, "purge()"), size, exec(q, "pause")}, ",")+"]")
	if !strings.HasSuffix(string(parts[0].Value), ":2}") || parts[1].Status != 400 || string(parts[2].Value) != "null" || !strings.HasSuffix(string(parts[3].Value), ":0}") {
		t.Errorf("got %s", parts[3].Value)
	}
	r.restart()
	if got := r.queue("q"); got.Depth != 0 || !got.Paused {
		t.Errorf("got %+v", got)
	}
}

func TestJolokiaBrowsesInActiveMQsForm(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.fill(keelmq.Queue("q"), 450, func(n int, m *keelmq.Message) {
		m.Properties = map[string]any{"n": int32(n), "region": "EU", "rate": 1.5, "ok": true}
		if m.Type = "order"; n == 449 {
			m.Kind, m.Body = keelmq.KindBytes, []byte{1, 0xff}
		}
	})
	type messages = []map[string]json.RawMessage
	const get = "exec/" + queueBean + "q/"
	first, last := valueOf[messages](r, get+"browse()"), valueOf[messages](r, get+"browse(java.lang.String)/n=449")
	if len(first) != 400 || len(last) != 1 || string(last[0]["BodyPreview"]) != "[1,-1]" || string(last[0]["BodyLength"]) != "2" {
		t.Fatalf("got %d and %s", len(first), last)
	}
	for field, want := range map[string]string{
		"Text": `"7"`, "JMSDestination": `"queue://q"`, "JMSDeliveryMode": `"PERSISTENT"`, "JMSType": `"order"`, "JMSReplyTo": "null", "JMSPriority": "4",
		"IntProperties": `{"n":7}`, "StringProperties": `{"region":"EU"}`, "DoubleProperties": `{"rate":1.5}`, "BooleanProperties": `{"ok":true}`, "LongProperties": "{}",
		"PropertiesText": `"{n=7, ok=true, rate=1.5, region=EU}"`,
	} {
		if got := string(first[7][field]); got != want {
			t.Errorf("%s is %s, want %s", field, got, want)
		}
	}
	id := strings.Trim(string(first[7]["JMSMessageID"]), `"`)
	if valueOf[struct{ Text string }](r, get+"getMessage/"+id).Text != "7" || valueOf[map[string]struct{ Text string }](r, get+"browseAsTable()")[id].Text != "7" {
		t.Error("the message is not found by its id")
	}
	r.wantJolokia(200, "null", get+"getMessage/ID:none")

	// More browses than may run at once, of more than one answer may hold.
	r.fill(keelmq.Queue("large"), 5, func(_ int, m *keelmq.Message) { m.Body = []byte(strings.Repeat("x", 1<<20+1)) })
	one := exec(queueBean+"q", "getMessage", id)
	parts := jolokia[[]struct{ Value json.RawMessage }](r, "", "["+strings.Repeat(one+",", 5)+exec(queueBean+"large", "browse()")+"]")
	if got := strings.Count(string(parts[5].Value), `"BodyTruncated":true`); got != 4 {
		t.Errorf("got %d cut bodies, want 4", got)
	}
}

func TestJolokiaShowsSubscribersAndRemovesThem(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	client, err := keelmq.New("tcp://" + r.broker.OpenWireAddr() + "?jms.clientID=till")
	r.must(err)
	defer client.Close()
	r.consume(client, keelmq.Topic("news"), keelmq.Durable("all"), keelmq.Selector("n < 0"))
	r.curl("GET", "/api/message/news.%3E?clientId=a&readTimeout=0", "")
	r.fill(keelmq.Topic("news"), 3, func(_ int, m *keelmq.Message) { m.Properties["n"] = 1 })

	const topic, read = brokerBean + ",destinationType=Topic,destinationName=news", "read/" + brokerBean + "/"
	const durable = topic + ",endpoint=Consumer,clientId=till,consumerId=Durable(till_all)"
	const listed = `[{"objectName":"org.apache.activemq:brokerName=localhost,clientId=till,consumerId=Durable(till_all),` +
		`destinationName=news,destinationType=Topic,endpoint=Consumer,type=Broker"}]`
	r.wantJolokia(200, listed, read+"DurableTopicSubscribers")
	r.wantJolokia(200, `{"InactiveDurableTopicSubscribers":[],"QueueSubscribers":[]}`, read+"InactiveDurableTopicSubscribers,QueueSubscribers")
	r.wantJolokia(200, `{"Active":true,"Selector":"n \u003c 0","SubscriptionName":"all"}`, "read/"+durable+"/Active,Selector,SubscriptionName")
	r.wantJolokia(500, "has a consumer", exec(durable, "destroy"))
	names := valueOf[[]struct{ ObjectName string }](r, "read/"+topic+"/Subscriptions")
	if len(names) != 2 || len(valueOf[[]string](r, "search/org.apache.activemq:endpoint=Consumer,destinationName=news,*")) != 1 {
		t.Fatalf("got %v", names)
	}
	r.wantJolokia(200, `{"Durable":false,"PendingQueueSize":3}`, "read/"+url.PathEscape(names[1].ObjectName)+"/Durable,PendingQueueSize")

	r.restart()
	r.fill(keelmq.Topic("news"), 2, func(_ int, m *keelmq.Message) { m.Properties["n"] = -1 })
	r.wantJolokia(200, listed, read+"InactiveDurableTopicSubscribers")
	r.wantJolokia(200, listed, "read/"+topic+"/Subscriptions")
	r.wantJolokia(200, `{"Active":false,"EnqueueCounter":2,"PendingQueueSize":2}`, "read/"+durable+"/Active,EnqueueCounter,PendingQueueSize")
	r.wantJolokia(200, "null", exec(brokerBean, "destroyDurableSubscriber", "till", "all"))
	r.wantJolokia(500, "does not exist", exec(brokerBean, "destroyDurableSubscriber", "till", "all"))
	r.wantJolokia(404, "InstanceNotFound", "read/"+durable)
}

func TestJolokiaListsAddsAndRemovesWithTheUsersRights(t *testing.T) {
	t.Parallel()
	r := start(t, users(t, `root, read: [">", "topic://>"], write: [">"], admin: [">", "topic://>"]`, `reader, read: ["shop"]`, `keeper, admin: ["shop"]`))
	root, reader, keeper := []string{"user", "root"}, []string{"user", "reader"}, []string{"user", "keeper"}
	for _, name := range []string{"shop", "a:b", "a'b"} {
		r.wantJolokia(200, "null", exec(brokerBean, "addQueue", name), root...)
	}
	r.wantJolokia(200, "null", "exec/"+brokerBean+"/addTopic(java.lang.String)/news", root...)
	r.wantJolokia(500, "not one destination", exec(brokerBean, "addQueue", "topic://x"), root...)
	r.wantJolokia(400, "2 beans", exec(queueBean+"a_b", "purge"), root...)
	r.post("/api/message/shop?type=queue", "body=x", root...)

	const shop = queueBean + "shop"
	r.wantReply(401, "password", "POST", "/api/jolokia", exec(shop, "purge"))
	for _, request := range []string{exec(shop, "purge"), exec(shop, "pause"), exec(brokerBean, "removeQueue", "shop"), exec(brokerBean, "addQueue", "x"), exec(queueBean+"a_b", "browse()")} {
		r.wantJolokia(403, "may not", request, reader...)
	}
	r.wantJolokia(403, "may not browse", exec(shop, "browse()"), keeper...)
	r.wantJolokia(403, "may not", exec(shop, "moveMatchingMessagesTo(java.lang.String,java.lang.String)", "", "x"), keeper...)
	r.as("root").wantBodies("shop", nil, "x")
	r.wantJolokia(200, "null", exec(shop, "purge"), keeper...)
	r.as("root").wantBodies("shop", nil, "")

	const list = "list/org.apache.activemq/type=Broker,brokerName=localhost,destinationType=Queue,destinationName=shop"
	const beans = `{"brokerName=localhost,destinationName=shop,destinationType=Queue,type=Broker":1,` +
		`"brokerName=localhost,service=Health,type=Broker":1,"brokerName=localhost,type=Broker":1}`
	r.wantJolokia(200, `{"org.apache.activemq":1}`, "list?maxDepth=1", reader...)
	r.wantJolokia(200, fmt.Sprintf(`{"org.apache.activemq":%s}`, beans), `{"type":"list","config":{"maxDepth":2}}`, reader...)
	r.wantJolokia(200, beans, "list/org.apache.activemq?maxDepth=1", reader...)
	r.wantJolokia(200, `{"desc":"QueueSize","rw":false,"type":"long"}`, list+"/attr/QueueSize", reader...)
	r.wantJolokia(200, `"int"`, list+"/op/removeMatchingMessages/1/args/1/type", reader...)
	r.wantJolokia(403, "may not monitor", list, keeper...)
	if all := jolokia[jolokiaAnswer](r, "list", "", root...); !strings.Contains(string(all.Value), `"addQueue":{"args":[{`) {
		t.Errorf("got %.500s", all.Value)
	}

	for range 2 {
		r.wantJolokia(200, "null", exec(brokerBean, "removeQueue", "shop"), keeper...)
		r.wantJolokia(200, "null", exec(brokerBean, "removeTopic", "news"), root...)
	}
	r.as("root").refused("not_found", "", "GET", "/queues/shop", "")
	r.as("root").refused("not_found", "", "GET", "/topics/news", "")
}

func TestJolokiaHoldsOnlyAFewLargeAnswersAtOnce(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.fill(keelmq.Queue("small"), 1)
	// JSON takes six bytes for each of these, so the first message fills an answer.
	r.fill(keelmq.Queue("large"), 2, func(_ int, m *keelmq.Message) { m.Body = []byte(strings.Repeat("<", 700<<10)) })
	if got := valueOf[[]struct{}](r, "exec/"+queueBean+"large/browse()"); len(got) != 1 {
		t.Errorf("got %d messages in one answer, want 1", len(got))
	}
	post := func(ctx context.Context, body string) (*http.Response, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.broker.HTTPAddr()+"/api/jolokia", strings.NewReader(body))
		r.must(err)
		return http.DefaultTransport.RoundTrip(request)
	}
	// These answers are larger than the sockets' buffers, and nobody reads them.
	large, small := exec(queueBean+"large", "browse()"), exec(queueBean+"small", "browse()")
	unread, hangUp := context.WithCancel(r.ctx)
	defer hangUp()
	for range 4 {
		response, err := post(unread, "["+strings.Repeat(large+",", 9)+large+"]")
		r.must(err)
		defer response.Body.Close()
	}
	for _, request := range []string{small, `{"type":"list"}`} {
		briefly, cancel := context.WithTimeout(r.ctx, 500*time.Millisecond)
		response, err := post(briefly, request)
		if cancel(); err == nil {
			response.Body.Close()
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s did not wait for the unread answers: %v", request, err)
		}
	}
	hangUp()
	if got := jolokia[jolokiaAnswer](r, "", small); got.Status != http.StatusOK {
		t.Errorf("got %+v", got)
	}
}

func TestJolokiaLogsWhatAnOperationHasChanged(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	r.must(err)
	defer log.Close()
	r.config.Logger = slog.New(slog.NewTextHandler(log, nil))
	r.restart()
	r.wantJolokia(200, "null", exec(brokerBean, "addQueue", "orders"))
	r.wantJolokia(200, "0", exec(queueBean+"orders", "moveMatchingMessagesTo(java.lang.String,java.lang.String)", "card = 'private'", "held"))
	r.wantJolokia(200, "null", exec(brokerBean, "removeQueue", "orders"))
	r.must(r.broker.Close())
	text, err := os.ReadFile(log.Name())
	r.must(err)
	for _, want := range []string{"action=remove outcome=done target=queue://orders ", "action=move outcome=started target=queue://orders ", "to queue://held", "via=jolokia"} {
		if !strings.Contains(string(text), want) || strings.Contains(string(text), "private") {
			t.Errorf("the log lacks %q:\n%s", want, text)
		}
	}
}
