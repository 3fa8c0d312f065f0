package admin_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin/api"
)

type reply struct {
	status int
	header http.Header
	body   string
}

// curl makes a request as curl does, which calls any body a form. Headers are given as pairs.
func (r *rig) curl(method, path, body string, headers ...string) reply {
	r.Helper()
	request, err := http.NewRequestWithContext(r.ctx, method, "http://"+r.broker.HTTPAddr()+path, strings.NewReader(body))
	r.must(err)
	if body != "" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "user" {
			request.SetBasicAuth(headers[i+1], headers[i+1])
		}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	r.must(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	r.must(err)
	return reply{response.StatusCode, response.Header, string(data)}
}

// wantReply expects the whole body with status 200, and otherwise a part of it.
func (r *rig) wantReply(status int, text, method, path, body string, headers ...string) reply {
	r.Helper()
	got := r.curl(method, path, body, headers...)
	if got.status != status || !strings.Contains(got.body, text) || status == http.StatusOK && got.body != text {
		r.Errorf("%s %.200s %.100q %q: got %d %.300q, want %d %.100q", method, path, body, headers, got.status, got.body, status, text)
	}
	return got
}

func (r *rig) post(path, body string, headers ...string) reply {
	r.Helper()
	return r.wantReply(http.StatusOK, "Message sent", "POST", path, body, headers...)
}

func (r *rig) awaitConsumers(n int) {
	r.Helper()
	r.until(fmt.Sprint("there are ", n, " HTTP consumers"), func() bool {
		count := 0
		for _, c := range get[api.List[api.Consumer]](r, "/consumers", nil).Items {
			if c.Protocol == "http" {
				count++
			}
		}
		return count == n
	})
}

func TestRESTSendsAsActiveMQsServletDoes(t *testing.T) {
	t.Parallel()
	r := start(t, "policies: [{queue: small, max-messages: 1, full-timeout: 0}]", params{"max-frame-size": "1MiB"})
	sent := r.post("/api/message/a/b?type=Queue&JMSType=alert&region=EU", "body=disk+full;&JMSCorrelationID=7&JMSReplyTo=topic://r&JMSTimeToLive=3600000&JMSXGroupID=g")
	r.restart()
	m := r.messages("a.b", nil)[0]
	if m.ID != sent.header.Get("messageID") || m.Body != "disk full;" || m.Type != "alert" || m.CorrelationID != "7" || m.ReplyTo != "topic://r" || m.Group != "g" ||
		m.Priority != 5 || !m.Persistent || m.Expires.Sub(m.Timestamp).Hours() != 1 || len(m.Properties) != 1 || string(m.Properties["region"]) != `"EU"` {
		t.Errorf("got %+v", m)
	}
	r.post("/api/message?destination=queue://q&JMSDeliveryMode=NON_PERSISTENT", "{\"a\":\r\n1}", "Content-Type", "application/json")
	r.post("/api/message/ignored?destination=/queue/q&type=topic&body=second", "")
	r.post("/api/message?destination=channel://q", "\xff\x00", "Content-Type", "application/octet-stream")
	r.wantBodies("q", nil, "{\"a\":\r\n1} second /wA=")
	if all := r.messages("q", nil); all[0].Persistent || all[2].BodyType != "bytes" {
		t.Errorf("got %+v", all)
	}
	r.post("/api/message/small?type=queue", "body=1")
	r.wantReply(507, "full", "POST", "/api/message/small?type=queue", "body=2")

	const bad = "/api/message/bad?type=queue"
	for _, c := range [][3]string{
		{"/api/message", "body=x", "name the destination"},
		{"/api/message/bad?type=qeueu", "body=x", "queue or topic"},
		{"/api/message?destination=qeueu://bad", "body=x", "a prefix must be"},
		{bad, `{"a": 1}`, "no field body"},
		{bad, "body=100%", "percent-encode"},
		{bad, "body=x&a=1&a=2", "given twice"},
		{bad, "body=x&a=%ff", "not UTF-8"},
		{bad, "body=x&JMSPriority=10", "from 0 to 9"},
		{bad, "body=x&JMSTimeToLive=1h", "whole number"},
		{bad, "body=x&JMSDeliveryMode=durable", "JMSDeliveryMode"},
	} {
		r.wantReply(400, c[2], "POST", c[0], c[1])
	}
	r.wantReply(400, "send one", "POST", bad+"&body=x", "y", "Content-Type", "text/plain")
	r.wantReply(413, "limit", "POST", bad, strings.Repeat("x", 1<<20+1), "Content-Type", "text/plain")
	r.refused("not_found", "", "GET", "/queues/bad", "")
}

func TestRESTConsumesOneMessageAndHoldsNoOther(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	const q = "/api/message/q?type=queue&readTimeout=0"
	r.fill(keelmq.Queue("q"), 4)
	r.restart()
	got := r.wantReply(200, "0", "GET", q+"&clientId=a", "")
	if h := got.header; h.Get("destination") != "queue://q" || h.Get("n") != "0" || !strings.HasPrefix(h.Get("id"), "ID:") || !strings.HasPrefix(h.Get("Content-Type"), "text/plain") {
		t.Errorf("got %v", h)
	}
	r.wantReply(200, "3", "GET", q, "", "selector", "n = 3")
	r.wantReply(204, "", "GET", q+"&selector=n%3D9", "")
	r.wantReply(400, "selector", "GET", q, "", "selector", "n =")
	r.wantReply(400, "whole number", "GET", "/api/message/q?type=queue&readTimeout=soon", "")
	r.wantReply(405, "", "HEAD", q, "")
	r.wantReply(200, "1", "DELETE", q+"&clientId=b", "")
	r.awaitConsumers(0)
	r.restart()
	r.wantBodies("q", nil, "2")
	r.wantReply(204, "", "GET", "/api/message/later?type=queue&readTimeout=20", "")

	waited := make(chan reply)
	go func() { waited <- r.curl("GET", "/api/message/later?type=queue", "") }()
	r.awaitConsumers(1)
	r.post("/api/message/later?type=queue", "body=now")
	if got := <-waited; got.body != "now" {
		t.Errorf("a request that waited got %+v", got)
	}

	// A message that a client would refuse stays where it is.
	r.post("/api/message/wide?type=queue", "body=x&p="+strings.Repeat("x", 16<<10))
	r.wantReply(409, "another client", "GET", "/api/message/wide?type=queue", "")
	r.wantBodies("wide", nil, "x")
}

func TestRESTKeepsAMessageWhoseClientHasGone(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	ask := func(path string) *net.TCPConn {
		conn, err := net.Dial("tcp", r.broker.HTTPAddr())
		r.must(err)
		_, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path)
		r.must(err)
		return conn.(*net.TCPConn)
	}
	const q = "/api/message/q?type=queue"
	conn := ask(q)
	r.awaitConsumers(1)
	r.must(conn.Close())
	r.awaitConsumers(0)

	// The answer is larger than the sockets' buffers, so the client leaves in the middle of it.
	large := strings.Repeat("x", 12<<20)
	r.post(q, large, "Content-Type", "text/plain")
	conn = ask(q)
	_, err := bufio.NewReader(conn).ReadString('\n')
	r.must(err)
	r.must(conn.Close())
	if got := r.wantReply(200, large, "GET", q, ""); got.header.Get("JMSXDeliveryCount") != "2" {
		t.Errorf("the message is not marked as redelivered: %v", got.header)
	}

	// A subscription keeps the message that came for a request whose client had gone.
	const news = "/api/message/news?clientId=a"
	conn = ask(news)
	r.awaitConsumers(1)
	r.must(conn.CloseWrite())
	_, err = io.ReadAll(conn)
	r.must(err)
	r.must(conn.Close())
	r.post("/api/message/news", "body=kept")
	r.wantReply(200, "kept", "GET", news, "")
}

func TestRESTSubscriptionLastsBetweenItsClientsRequests(t *testing.T) {
	t.Parallel()
	r := start(t, users(t, `ada, read: ["topic://>"], write: ["topic://>"]`, `bob, read: ["topic://>"]`))
	const news = "/api/message/news?readTimeout=0"
	ada, bob := []string{"user", "ada"}, []string{"user", "bob"}
	r.wantReply(401, "password", "GET", news, "")
	r.wantReply(403, "may not write", "POST", news, "body=x", bob...)
	r.wantReply(403, "may not read", "GET", news+"&type=queue", "", bob...)

	r.wantReply(204, "", "GET", news+"&clientId=a", "", ada...)
	r.wantReply(204, "", "GET", news+"&clientId=once&oneShot=true", "", ada...)
	cookie, _, _ := strings.Cut(r.wantReply(204, "", "GET", news, "", ada...).header.Get("Set-Cookie"), ";")
	for _, body := range []string{"1", "2", "3"} {
		r.post("/api/message/news", "body="+body, ada...)
	}
	r.wantReply(204, "", "GET", news+"&clientId=a&oneShot=true", "", bob...)
	r.wantReply(204, "", "GET", news+"&clientId=once&oneShot=true", "", ada...)
	r.wantReply(409, "another selector", "GET", news+"&clientId=a", "", "user", "ada", "selector", "n = 1")
	if got := r.wantReply(200, "1", "GET", news+"&clientId=a", "", ada...); got.header.Get("JMSXUserID") != "ada" || got.header.Get("destination") != "topic://news" {
		t.Errorf("got %v", got.header)
	}
	r.wantReply(200, "2", "GET", news+"&clientId=a", "", ada...)
	r.wantReply(200, "1", "GET", news+"&oneShot=true", "", "user", "ada", "Cookie", cookie)
	r.as("ada").awaitConsumers(1)
	r.wantReply(200, "", "POST", "/api/message?clientId=a&action=unsubscribe", "", ada...)
	r.as("ada").awaitConsumers(0)
}

func TestRESTAnswerIsNeverAPageAndPropertiesSetNoHTTPHeader(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	const page = `<html xmlns="http://www.w3.org/1999/xhtml"><p>hello</p></html>`
	r.post("/api/message/q?type=queue", url.Values{
		"body": {page}, "Content-Type": {"text/html"}, "Set-Cookie": {"a=b"}, "refresh": {"1"}, "ID": {"mine"}, "a b": {"c"}, "lines": {"a\r\nb\x00"},
	}.Encode())
	got := r.wantReply(200, page, "GET", "/api/message/q?type=queue", "").header
	for name, want := range map[string]string{
		"Content-Type": "application/xml; charset=utf-8", "Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff",
		"Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'", "Set-Cookie": "", "Refresh": "",
		"property.Content-Type": "text/html", "property.refresh": "1", "property.ID": "mine", "property.a%20b": "c", "lines": "=?utf-8?b?YQ0KYgA=?=",
	} {
		if strings.Join(got.Values(name), ",") != want {
			t.Errorf("%s is %q, want %q", name, got.Values(name), want)
		}
	}
}

func TestAnotherSiteCannotConsumeSendOrOperate(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.fill(keelmq.Queue("q"), 4)
	const q, browser = "/api/message/q?type=queue&readTimeout=0", "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"
	const purge = "/api/jolokia/exec/" + queueBean + "q/purge"
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"},
		{"Sec-Fetch-Site", "same-site"},
		{"Sec-Fetch-Site", "none", "Sec-Purpose", "prefetch"},
		{"Origin", "http://other.example"},
		{"Origin", "null"},
		{"Origin", "http://localhost:1", "User-Agent", browser},
	} {
		r.wantReply(403, "cross_site", "GET", q, "", headers...)
		r.wantReply(403, "cross_site", "POST", q, "body=x", headers...)
		r.wantReply(403, "cross_site", "GET", purge, "", headers...)
		r.wantReply(403, "cross_site", "POST", "/api/jolokia", `[{"type":"EXEC","mbean":"`+queueBean+`q","operation":"purge"}]`, headers...)
	}
	// On plain HTTP to another machine, a browser marks the GET for an image with a Referer at most.
	for _, path := range []string{q, purge} {
		r.wantReply(403, "cross_site", "GET", path, "", "User-Agent", browser)
		r.wantReply(403, "cross_site", "GET", path, "", "User-Agent", browser, "Referer", "http://other.example/")
		r.wantReply(405, "", "HEAD", path, "")
	}
	r.wantBodies("q", nil, "0 1 2 3")
	r.wantReply(200, "0", "GET", q, "", "User-Agent", browser, "Referer", "http://"+r.broker.HTTPAddr()+"/")
	r.wantReply(200, "1", "GET", q, "", "User-Agent", "Mozilla/5.0 (Windows NT; Windows NT 10.0; en-US) WindowsPowerShell/5.1")
	// ActiveMQ's Jolokia demands an Origin, so scripts make one up.
	r.curl("GET", purge, "", "Origin", "http://localhost")
	r.wantBodies("q", nil, "")
}
