package monitor

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"net/http"

	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/model"
)

// The XML pages of ActiveMQ's console, as Telegraf's activemq input reads them.

type destinationsPage struct {
	XMLName xml.Name
	Items   []destinationItem
}

type destinationItem struct {
	XMLName xml.Name
	Name    string           `xml:"name,attr"`
	Stats   destinationStats `xml:"stats"`
}

type destinationStats struct {
	Size      int64  `xml:"size,attr"`
	Consumers int    `xml:"consumerCount,attr"`
	Enqueued  uint64 `xml:"enqueueCount,attr"`
	Dequeued  uint64 `xml:"dequeueCount,attr"`
}

type subscribersPage struct {
	XMLName xml.Name         `xml:"subscribers"`
	Items   []subscriberItem `xml:"subscriber"`
}

type subscriberItem struct {
	ClientID     string          `xml:"clientId,attr"`
	Subscription string          `xml:"subscriptionName,attr"`
	Connection   string          `xml:"connectionId,attr"`
	Destination  string          `xml:"destinationName,attr"`
	Selector     string          `xml:"selector,attr"`
	Active       string          `xml:"active,attr"`
	Stats        subscriberStats `xml:"stats"`
}

type subscriberStats struct {
	Pending    int64  `xml:"pendingQueueSize,attr"`
	Unsettled  int    `xml:"dispatchedQueueSize,attr"`
	Dispatched uint64 `xml:"dispatchedCounter,attr"`
	Enqueued   uint64 `xml:"enqueueCounter,attr"`
	Dequeued   uint64 `xml:"dequeueCounter,attr"`
}

// QueuesPage writes /admin/xml/queues.jsp. If it returns an error, it has written nothing.
func QueuesPage(ctx context.Context, w http.ResponseWriter, source Source) error {
	return writeDestinations(ctx, w, source, model.Queue, "queue")
}

// TopicsPage is QueuesPage for /admin/xml/topics.jsp.
func TopicsPage(ctx context.Context, w http.ResponseWriter, source Source) error {
	return writeDestinations(ctx, w, source, model.Topic, "topic")
}

func writeDestinations(ctx context.Context, w http.ResponseWriter, source Source, kind model.DestinationKind, element string) error {
	destinations, err := SortedDestinations(ctx, source)
	if err != nil {
		return err
	}
	page := destinationsPage{XMLName: xml.Name{Local: element + "s"}}
	for _, d := range destinations {
		if d.Name.Kind == kind {
			stats := destinationStats{d.Depth, d.Consumers, d.Enqueued, d.Dequeued}
			page.Items = append(page.Items, destinationItem{xml.Name{Local: element}, d.Name.Name, stats})
		}
	}
	writeXML(w, page)
	return nil
}

// SubscribersPage is QueuesPage for /admin/xml/subscribers.jsp, which lists the durable subscriptions.
func SubscribersPage(ctx context.Context, w http.ResponseWriter, source Source) error {
	subscriptions, err := source.Subscriptions(ctx)
	if err != nil {
		return err
	}
	consumers, err := source.Consumers(ctx)
	if err != nil {
		return err
	}
	type key struct{ clientID, name string }
	connections := map[key]string{}
	for _, c := range consumers {
		if c.Sharing != model.SharedVolatile {
			connections[key{c.SubscriberID(&c.Conn), c.Subscription}] = c.Conn.ID
		}
	}
	var page subscribersPage
	for _, s := range subscriptions {
		if s.Sharing != model.SharedVolatile {
			page.Items = append(page.Items, subscriberOf(s, connections[key{s.ClientID, s.Subscription}]))
		}
	}
	writeXML(w, page)
	return nil
}

func subscriberOf(s inspect.SubscriptionStatus, connection string) subscriberItem {
	active := "no"
	if s.Consumers > 0 {
		active = "yes"
	}
	return subscriberItem{
		ClientID: s.ClientID, Subscription: s.Subscription, Connection: cmp.Or(connection, "NOTSET"),
		Destination: s.Name.Name, Selector: s.Selector, Active: active,
		Stats: subscriberStats{s.Depth - int64(s.Unsettled), s.Unsettled, s.Dispatched, s.Enqueued, s.Dequeued},
	}
}

func writeXML[P destinationsPage | subscribersPage](w http.ResponseWriter, page P) {
	w.Header().Set("Content-Type", "text/xml; charset=utf-8")
	fmt.Fprint(w, xml.Header)
	out := xml.NewEncoder(w)
	out.Indent("", "  ")
	_ = out.Encode(page) // only the client can make it fail
}
