package server

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

func hashOf(t *testing.T, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	return string(hash)
}

// withAnn starts a broker that has root, and ann in a group with the given rights.
func withAnn(t *testing.T, rights string) *Server {
	t.Parallel()
	return mustStart(t, configure(t, fmt.Sprintf(`
groups: [{name: all, read: &all [queue://>, topic://>], write: *all, admin: *all}, {name: own, %s}]
users: [{name: root, password-hash: %q, groups: all}, {name: ann, password-hash: %[2]q, groups: own}]`, rights, hashOf(t, "secret"))))
}

func TestEveryConnectionOfTheGoClientHasTheRightsOfItsClientID(t *testing.T) {
	s := withAnn(t, `read: &own ["jobs.%client-id%"], write: *own`)
	client := connect(t, "tcp://"+s.OpenWireAddr()+"?jms.clientID=lamp", keelmq.WithCredentials("ann", "secret"))
	own := keelmq.Queue("jobs.lamp")
	must(t, client.Send(soon(t), own, keelmq.Text("sent")))
	must(t, client.Transact(soon(t), func(ctx context.Context, tx *keelmq.Tx) error { return tx.Send(ctx, own, keelmq.Text("committed")) }))
	if got := receive(t, client, own).Text(); got != "sent" {
		t.Errorf("received %q", got)
	}
	ctx, stop := context.WithCancel(soon(t))
	var consumed string
	err := client.Consume(ctx, own, func(_ context.Context, m *keelmq.Message) error {
		consumed = m.Text()
		stop()
		return nil
	})
	if consumed != "committed" {
		t.Errorf("consumed %q: %v", consumed, err)
	}
	wantDenied(t, "another id's queue", client.Send(soon(t), keelmq.Queue("jobs.fan"), keelmq.Text("")))
	// Only a connection's own id makes it a sibling.
	wantDenied(t, "an id that merely starts alike", dial(t, s).as("lamp#1", "ann", "secret").send("jobs.lamp", ""))
}

func TestAMonitorGetsTheStatisticsOfWhatItsRightCovers(t *testing.T) {
	s := withAnn(t, `monitor: [shop.>]`)
	root, ann := dial(t, s).as("root", "root", "secret"), dial(t, s).as("ann", "ann", "secret")
	must(t, root.send("shop.a,vault", ""))
	const replies = "temp-queue://ann:1"
	must(t, ann.manage(wire.DestinationAdd, replies))
	must(t, ann.subscribe(replies, ""))
	ask := func(subject, replyTo string) error {
		m := ann.message(strings.Replace(subject, "?", "ActiveMQ.Statistics.", 1), "")
		m.ReplyTo = destination(replyTo)
		return ann.request(m)
	}
	for _, subject := range []string{
		"?Destination.vault", "?Destination.>", "?Destination>", "?Destination.*.a", "topic://?Destination.shop.>", "?Broker", "?Subscription", "topic://?Durable",
		"?Destination.shop.a,vault", "?Other",
	} {
		wantDenied(t, subject, ask(subject, replies))
	}
	wantDenied(t, "a reply to a queue", ask("?Destination.shop.>", "shop.a"))
	wantDenied(t, "a reply to a request's name", ask("?Destination.shop.>", "ActiveMQ.Statistics.Destination.shop.a"))
	must(t, ask("?Destination.shop.>", replies))
	figures, err := primitive.DecodeMap(ann.next().Content)
	if must(t, err); figures["destinationName"].Text() != "queue://shop.a" || figures["size"].Int64() != 1 {
		t.Errorf("got %v", figures)
	}
}

func TestBrowsingAVirtualTopicsQueueNeedsTheRightToBrowseTheTopic(t *testing.T) {
	s := withAnn(t, `browse: [Consumer.>, topic://VirtualTopic.shop], monitor: [topic://>]`)
	root, ann := dial(t, s).as("root", "root", "secret"), dial(t, s).as("ann", "ann", "secret")
	must(t, root.manage(wire.DestinationAdd, "Consumer.a.VirtualTopic.vault,Consumer.a.VirtualTopic.shop"))
	must(t, root.send("topic://VirtualTopic.vault", "hidden"))
	must(t, root.send("topic://VirtualTopic.shop", "shown"))
	browse := func(from string) error {
		return ann.request(&wire.ConsumerInfo{
			ConsumerID: wire.ConsumerID{ConnectionID: ann.id, SessionID: 1, Value: ann.serial}, Destination: destination(from), PrefetchSize: 10, Browser: true,
		})
	}
	wantDenied(t, "by name", browse("Consumer.a.VirtualTopic.vault"))
	must(t, browse("Consumer.a.>"))
	ann.wantNext("shown")
	if m := ann.next(); m != nil {
		t.Errorf("the browser also got %q", m.JMSType)
	}
}

func TestEitherOfTwoPasswordsLogsIn(t *testing.T) {
	t.Parallel()
	s := mustStart(t, configure(t, fmt.Sprintf("users: [{name: ann, password-hash: %q, previous-password-hash: %q}]", hashOf(t, "new"), hashOf(t, "old"))))
	for i, password := range []string{"old", "new", "old", "new"} {
		dial(t, s).as(fmt.Sprint("c", i), "ann", password)
	}
	_, err := dial(t, s).logIn("c", "ann", "older")
	wantDenied(t, "a third", err)
}
