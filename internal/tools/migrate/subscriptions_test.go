package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// durable is a subscription as its application knows it.
type durable struct {
	clientID, name, topic, selector string
	noLocal                         bool
}

// open connects as the subscription's client. addr may start with "user:password@".
func (d durable) open(t *testing.T, addr string, prefetch int32) (*client, openwire.ConsumerID, error) {
	t.Helper()
	c := connectAs(t, addr, d.clientID)
	id := openwire.ConsumerID{ConnectionID: c.ID, SessionID: -1, Value: 77}
	return c, id, c.Call(&openwire.ConsumerInfo{
		ConsumerID: id, Destination: topicNamed(d.topic), SubscriptionName: d.name, Selector: d.selector, NoLocal: d.noLocal, PrefetchSize: prefetch,
	})
}

func (d durable) create(t *testing.T, addr string) {
	t.Helper()
	c, _, err := d.open(t, addr, 0)
	must(t, err)
	c.logOut()
}

// takeAll resumes the subscription, which loses its backlog if the move has changed its definition, and consumes it.
func (d durable) takeAll(t *testing.T, addr string) (all []*openwire.Message) {
	t.Helper()
	c, id, err := d.open(t, addr, 0)
	must(t, err)
	for {
		must(t, c.Post(&openwire.MessagePull{ConsumerID: id, Destination: topicNamed(d.topic), Timeout: -1}))
		delivery, err := c.Receive()
		if must(t, err); delivery.Message == nil {
			c.logOut()
			return all
		}
		must(t, c.Post(wiretest.Ack(delivery, openwire.AckStandard)))
		all = append(all, delivery.Message)
	}
}

// publish sends n messages, whose property "odd" alternates.
func (c *client) publish(topic string, n int) []*openwire.Message {
	c.t.Helper()
	messages := make([]*openwire.Message, n)
	for i := range messages {
		messages[i] = c.producer.Message(topicNamed(topic), fmt.Append(nil, i))
		messages[i].Properties = c.properties(primitive.Map{"odd": primitive.Bool(i%2 == 1)})
	}
	return c.send(messages...)
}

func odd(all []*openwire.Message) []*openwire.Message {
	return slices.DeleteFunc(slices.Clone(all), func(m *openwire.Message) bool { return !propertyOf(m, "odd").Bool() })
}

// backlogs gives one topic subscriptions that all hold different messages.
func backlogs(t *testing.T, addr string, n int) map[durable][]*openwire.Message {
	return backlogsUnder(t, addr, queueFor(t), n)
}

func backlogsUnder(t *testing.T, addr, name string, n int) map[durable][]*openwire.Message {
	topic, c := name+".prices", connect(t, addr)
	early, picky := durable{clientID: name, name: "z early", topic: topic}, durable{name, "picky: é", topic, "odd = true", true}
	late, wild, empty := durable{clientID: name + "2", name: "late", topic: topic}, durable{clientID: name + "2", name: "wild", topic: name + ".>"}, durable{clientID: name, name: "empty", topic: topic}
	early.create(t, addr)
	first := c.publish(topic, n)
	picky.create(t, addr)
	second := c.publish(topic, n)
	late.create(t, addr)
	wild.create(t, addr)
	third := c.publish(topic, n)
	empty.create(t, addr)
	return map[durable][]*openwire.Message{early: slices.Concat(first, second, third), picky: odd(slices.Concat(second, third)), late: third, wild: third, empty: nil}
}

func topicsOf(t *testing.T) string { return "topic://" + queueFor(t) + ".>" }

func dryRun(t *testing.T, cfg Config) Report {
	t.Helper()
	cfg.DryRun = true
	report, err := Run(t.Context(), cfg)
	must(t, err)
	return report
}

func wantBacklogs(t *testing.T, r route, want map[durable][]*openwire.Message) {
	t.Helper()
	if report := dryRun(t, r.config(t, topicsOf(t))); len(report.Subscriptions) > 0 {
		t.Errorf("the source still has %+v", report.Subscriptions)
	}
	for d, messages := range want {
		t.Run(d.name, func(t *testing.T) { wantSame(t, d.takeAll(t, r.to), messages) })
	}
}

func movesEachSubscriptionWithItsOwnBacklog(t *testing.T, r route) {
	want := backlogs(t, r.from, 30)
	planned := dryRun(t, r.config(t, topicsOf(t))).Subscriptions
	var report Report
	for _, way := range []route{r, r.back(), r} {
		report = way.run(t, topicsOf(t))
	}
	for d, messages := range want {
		moved := Durable{Queue{Name: d.clientID + ":" + d.name, Moved: int64(len(messages))}, d.topic, d.selector, d.noLocal}
		if !slices.Contains(report.Subscriptions, moved) || !slices.ContainsFunc(planned, func(p Durable) bool { return p.Name == moved.Name }) {
			t.Errorf("%+v is missing from the report %+v or the dry run %+v", moved, report.Subscriptions, planned)
		}
	}
	wantBacklogs(t, r, want)
}

func subscriptionsSurviveDeathAtEachStep(t *testing.T, r route) {
	want := backlogs(t, r.from, 40)
	for _, step := range []int{1, 2, 3, 4, 5, 3, 2, 4} {
		dieAt(t, r.config(t, topicsOf(t)), step)
	}
	r.run(t, topicsOf(t))
	wantBacklogs(t, r, want)
}

func wantLeft(t *testing.T, cfg Config, kind Kind, note string) {
	t.Helper()
	report, err := Run(t.Context(), cfg)
	if wantError(t, err, "left behind"); !slices.ContainsFunc(report.LeftBehind, func(l Leftover) bool { return l.Kind == kind && strings.Contains(l.Note, note) }) {
		t.Errorf("no %s is left with %q: %+v", kind, note, report.LeftBehind)
	}
}

func keepsASubscriptionThatIsInUseOrDiffers(t *testing.T, r route) {
	d := durable{clientID: queueFor(t), name: "s", topic: queueFor(t) + ".t"}
	subscriber, _, err := d.open(t, r.from, 0)
	must(t, err)
	publisher := connect(t, r.from)
	sent := publisher.publish(d.topic, 3)
	cfg := r.config(t, topicsOf(t))
	cfg.subscriberGrace = time.Nanosecond
	wantLeft(t, cfg, Subscription, "stop that first")
	subscriber.logOut()

	other := d
	other.selector = "odd = true"
	other.create(t, r.to)
	wantLeft(t, r.config(t, topicsOf(t)), Subscription, "another topic, selector")
	c := connectAs(t, r.to, d.clientID)
	must(t, c.Call(&openwire.RemoveSubscriptionInfo{ConnectionID: c.ID, ClientID: d.clientID, SubscriptionName: d.name}))
	c.logOut()

	must(t, publisher.Call(&openwire.ProducerInfo{ProducerID: openwire.ProducerID{ConnectionID: publisher.ID, SessionID: -1, Value: 99}, Destination: topicNamed(d.topic)}))
	wantLeft(t, r.config(t, topicsOf(t)), Subscription, "still has a publisher")
	sent = append(sent, publisher.publish(d.topic, 2)...)
	publisher.logOut()
	r.run(t, topicsOf(t))
	wantBacklogs(t, r, map[durable][]*openwire.Message{d: sent})
}

// punchHole has a subscriber acknowledge only its second message.
func (d durable) punchHole(t *testing.T, addr string) {
	c, _, err := d.open(t, addr, 2)
	must(t, err)
	var second *openwire.MessageDispatch
	for range 2 {
		second, err = c.Receive()
		must(t, err)
	}
	must(t, c.Call(wiretest.Ack(second, openwire.AckIndividual)))
	c.logOut()
}

func TestBacklogReachesNobodyElseOnKeelMQ(t *testing.T) {
	const topic = "VirtualTopic.prices"
	r := twoBrokers(t, "policies: [{topic: "+topic+", forward: {queue: audit}, keep-copy: true, retain-last: true}]")
	whole, holed, other := durable{clientID: "a", name: "whole", topic: topic}, durable{clientID: "a", name: "holed", topic: topic}, durable{clientID: "b", name: "other", topic: topic}
	whole.create(t, r.from)
	holed.create(t, r.from)
	sent := connect(t, r.from).publish(topic, 4)
	holed.punchHole(t, r.from)
	other.create(t, r.to)
	wantSame(t, takeAll(t, r.to, "Consumer.A."+topic), nil)
	live := connect(t, r.to)
	_, err := live.Subscribe(topicNamed(topic), 10)
	must(t, err)

	if report := r.run(t); len(report.LeftBehind) > 0 {
		t.Errorf("left behind: %+v", report.LeftBehind)
	}
	wantSame(t, whole.takeAll(t, r.to), sent)
	wantSame(t, holed.takeAll(t, r.to), slices.Delete(slices.Clone(sent), 1, 2))
	wantSame(t, slices.Concat(other.takeAll(t, r.to), takeAll(t, r.to, "audit"), takeAll(t, r.to, "Consumer.A."+topic)), nil)
	next := live.publish(topic, 1)
	wantSame(t, []*openwire.Message{live.receive()}, next)
}

// usersYAML has an administrator and two other users, all with the password pw.
func usersYAML(t *testing.T) string {
	hash, err := bcrypt.GenerateFromPassword([]byte("pw"), bcrypt.MinCost)
	must(t, err)
	return strings.ReplaceAll(`
groups:
  - {name: admins, read: &all [queue://>, topic://>], write: *all, admin: *all}
  - {name: apps, read: *all, write: *all}
users:
  - {name: root, password-hash: HASH, groups: admins}
  - {name: ann, password-hash: HASH, groups: apps}
  - {name: bob, password-hash: HASH, groups: apps}
`, "HASH", string(hash))
}

func TestSubscriptionMovesWithItsOwnerAndOnlyForAnAdministrator(t *testing.T) {
	t.Parallel()
	from, to := startKeelMQ(t, usersYAML(t)), startKeelMQ(t, usersYAML(t))
	d := durable{clientID: "c", name: "s", topic: "t"}
	d.create(t, "ann:pw@"+from)
	ann := connect(t, "ann:pw@"+from)
	ann.publish("t", 3)
	must(t, ann.Call(ann.scheduled(topicNamed("u"), primitive.Map{delayProperty: primitive.Long(hour)})))
	wantLeft(t, route{"bob:pw@" + from, "root:pw@" + to}.config(t, "topic://>"), Subscription, "may not read and administer")
	wantLeft(t, route{"bob:pw@" + from, "root:pw@" + to}.config(t, "topic://>"), Schedule, `"bob" may not`)
	wantLeft(t, route{"root:pw@" + from, "bob:pw@" + to}.config(t, "topic://t"), Subscription, `"bob" may not`)
	wantLeft(t, route{"root:pw@" + from, "bob:pw@" + to}.config(t, "topic://u"), Schedule, `"bob" may not`)
	wantError(t, ann.Call(ann.message("KeelMQ.Migrate.Schedules", "not from the broker")), "takes no messages")
	if report := (route{"root:pw@" + from, "root:pw@" + to}).run(t); len(report.Schedules) != 1 {
		t.Errorf("the report is %+v", report)
	}

	bob, _, err := d.open(t, "bob:pw@"+to, 0)
	wantError(t, err, "belongs to another user")
	bob.logOut()
	if got := d.takeAll(t, "ann:pw@"+to); len(got) != 3 || got[0].UserID != "ann" {
		t.Errorf("got %+v, want ann's three messages", got)
	}
}

func TestSubscriptionsRejectedMessagesMove(t *testing.T) {
	t.Parallel()
	r := route{startKeelMQ(t, "policies: [{topic: t, redelivery: {max: 5, delay: 1h}}]"), startKeelMQ(t, "")}
	d := durable{clientID: "c", name: "s", topic: "t"}
	c, _, err := d.open(t, r.from, 1)
	must(t, err)
	c.publish("t", 1)
	delivery, err := c.Receive()
	must(t, err)
	must(t, c.Call(wiretest.Ack(delivery, openwire.AckPoison)))
	c.logOut()
	if r.run(t); len(d.takeAll(t, r.to)) != 1 {
		t.Error("the message that awaited redelivery has not moved")
	}
}

func TestStoppedRunLeavesNoSubscriptionHalfMoved(t *testing.T) {
	r := twoBrokers(t, "")
	want := backlogs(t, r.from, 10)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cfg := r.config(t)
	cfg.afterStep = func(*session, *batch, int) { cancel() }
	_, err := Run(ctx, cfg)
	wantError(t, err, "interrupted")
	r.run(t)
	wantBacklogs(t, r, want)
}

func TestSubscriptionThatAwaitsItsFirstSubscriberGoesOnMatchingEitherWay(t *testing.T) {
	r := twoBrokers(t, "")
	url, err := brokerurl.Parse("tcp://" + r.from)
	must(t, err)
	c, err := dial(t.Context(), url, wiretest.Patience)
	must(t, err)
	defer c.close()
	must(t, c.logIn("test", ""))
	request := subscriptionKey{"c", "s"}.properties()
	request["topic"], request["selector"], request["eitherWay"] = primitive.String("t"), primitive.String("n > 5"), primitive.Bool(true)
	must(t, c.askMigrationService(model.CreateSubscription, request, func(primitive.Map) {}))
	r.run(t)
	publisher := connect(t, r.to)
	m := publisher.producer.Message(topicNamed("t"), []byte("from STOMP"))
	m.Properties = publisher.properties(primitive.Map{"n": primitive.String("9")})
	sent := publisher.send(m)
	wantSame(t, durable{clientID: "c", name: "s", topic: "t", selector: "convert_string_expressions:n > 5"}.takeAll(t, r.to), sent)
}
