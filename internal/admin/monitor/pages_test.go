package monitor_test

import (
	"encoding/xml"
	"maps"
	"testing"
)

// element is any XML, so that the test states the names that Telegraf reads and shares none with the code.
type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Children []element  `xml:",any"`
}

// readPage returns the attributes of each item and of its stats, by the value of the attribute key.
func readPage(b *rig, name, key string) map[string]map[string]string {
	b.t.Helper()
	var page element
	must(b.t, xml.Unmarshal([]byte(b.get("/admin/xml/"+name+"s.jsp")), &page))
	items := map[string]map[string]string{}
	for _, item := range page.Children {
		if page.XMLName.Local != name+"s" || item.XMLName.Local != name || len(item.Children) != 1 || item.Children[0].XMLName.Local != "stats" {
			b.t.Fatalf("the page of %ss has the wrong elements: %+v", name, page)
		}
		attrs := map[string]string{}
		for _, a := range append(item.Attrs, item.Children[0].Attrs...) {
			attrs[a.Name.Local] = a.Value
		}
		items[attrs[key]] = attrs
	}
	return items
}

func TestTelegrafReadsQueuesTopicsAndSubscribers(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	defer b.subscribe("live")()
	queues, topics, subscribers := readPage(b, "queue", "name"), readPage(b, "topic", "name"), readPage(b, "subscriber", "subscriptionName")
	for _, c := range []struct{ got, want map[string]string }{
		{queues["orders"], map[string]string{"name": "orders", "size": "2", "consumerCount": "0", "enqueueCount": "3", "dequeueCount": "1"}},
		{queues[awkward], map[string]string{"name": awkward, "size": "1", "consumerCount": "0", "enqueueCount": "1", "dequeueCount": "0"}},
		{topics["prices"], map[string]string{"name": "prices", "size": "4", "consumerCount": "1", "enqueueCount": "4", "dequeueCount": "0"}},
		{subscribers["all"], map[string]string{
			"clientId": "audit", "subscriptionName": "all", "connectionId": "NOTSET", "destinationName": "prices", "selector": "JMSPriority < 5", "active": "no",
			"pendingQueueSize": "4", "dispatchedQueueSize": "0", "dispatchedCounter": "0", "enqueueCounter": "4", "dequeueCounter": "0",
		}},
	} {
		if !maps.Equal(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
	if live := subscribers["live"]; live["active"] != "yes" || live["connectionId"] == "NOTSET" {
		t.Errorf("the connected subscriber: %v", live)
	}
}
