package importconfig

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/model"
)

func TestEachDestinationGetsOnlyTheEntryThatActiveMQChose(t *testing.T) {
	cfg, _ := load(t, fixture, Options{})
	retries := model.RedeliveryPolicy{Max: 4, Delay: 500 * time.Millisecond, MaxDelay: time.Minute, Multiplier: 2}
	for name, change := range map[string]func(*model.Policy){
		"other": func(p *model.Policy) {
			p.PriorityOrder, p.RemoveIdleAfter, p.DeadLetter.Prefix, p.DeadLetter.DiscardExpired = true, time.Minute, "DLQ.", true
		},
		"orders.eu":     func(p *model.Policy) { p.StrictPrefetch, p.Redelivery = true, retries },
		"audit.old":     func(p *model.Policy) { p.DeadLetter.Queue, p.DeadLetter.NonPersistent = "audit.failed", true },
		"topic://other": func(p *model.Policy) { p.RemoveAbandonedAfter, p.MaxPendingBytes = 24*time.Hour, 0 },
		"topic://prices.eu": func(p *model.Policy) {
			p.RemoveAbandonedAfter, p.RetainLast, p.AlwaysRetroactive, p.DeadLetter.Discard = 24*time.Hour, true, true, true
			p.MaxPendingBytes = 0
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

func TestOverlappingEntriesAreChosenAsInActiveMQ(t *testing.T) {
	cfg, _ := load(t, write(t, brokerXML(`<destinationPolicy><policyMap>
		<policyEntry queue="orders.*" allConsumersExclusiveByDefault="true"/>
		<policyEntry queue="*.eu" usePrefetchExtension="false"/>
		<policyEntry queue="*.us.>" usePrefetchExtension="false"/>
		<defaultEntry><policyEntry prioritizedMessages="true"/></defaultEntry></policyMap></destinationPolicy>`)), Options{})
	for name, want := range map[string][3]bool{
		"x": {true}, "topic://x": {true}, "x.eu": {false, true}, "orders.us": {false, false, true}, "orders.eu": {false, true},
		"orders.us.east": {false, true},
	} {
		if p := cfg.Broker().Policy(destination(name)); [3]bool{p.PriorityOrder, p.StrictPrefetch, p.Consumers.Exclusive} != want {
			t.Errorf("%s has %+v", name, p)
		}
	}
}

func TestIntersectionMatchesWhatBothPatternsMatch(t *testing.T) {
	patterns := []string{">", "*", "a", "b", "a.>", "a.*", "a.b", "*.b", "*.a", "*.*.>", "a.b.>", "b.*.a"}
	var names []string
	for _, x := range []string{"a", "b"} {
		names = append(names, x, x+".a", x+".b", x+".a.a", x+".b.a")
	}
	for _, a := range patterns {
		for _, b := range patterns {
			both, ok := intersect(a, b)
			for _, name := range names {
				if want := model.Match(a, name) && model.Match(b, name); (ok && model.Match(both, name)) != want {
					t.Errorf("%q and %q give %q, which is wrong for %q", a, b, both, name)
				}
			}
		}
	}
}

func TestTheDefaultsThatTheImportAssumesAreKeelMQs(t *testing.T) {
	values := policy{}.complete(model.EveryTopic)
	for _, key := range []string{"prefetch", "durable-prefetch", "browser-prefetch", "exclusive", "dead-letter.prefix"} {
		delete(values, key) // KeelMQ leaves a prefetch unset, and a topic's entry may not have the others
	}
	c := &converter{}
	c.out.Policies.of(model.EveryTopic).values = values
	cfg := config.Default()
	if err := cfg.Read("keelmq.yaml", must(c.result()).YAML); err != nil {
		t.Fatal(err)
	}
	if got, want := cfg.Broker().Policy(destination("topic://a")), model.DefaultPolicy(); !reflect.DeepEqual(got, want) {
		t.Errorf(" got %+v\nwant %+v", got, want)
	}
}

// expectPolicy compares the policy of a destination with the one that some keys give.
func expectPolicy(t *testing.T, cfg *config.Config, name, keys string) {
	t.Helper()
	d, want := destination(name), config.Default()
	if d.IsQueue() {
		keys = "queue: " + d.Name + ", " + keys
	} else {
		keys = "topic: " + d.Name + ", max-pending-bytes: 0, " + keys
	}
	if err := want.Read("wanted", []byte("policies: [{"+keys+"}]")); err != nil {
		t.Fatal(err)
	}
	if got, want := cfg.Broker().Policy(d), want.Broker().Policy(d); !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
	}
}

func TestPolicyEntriesAreCarriedOver(t *testing.T) {
	recovery := func(policy string) string {
		return "<subscriptionRecoveryPolicy>" + policy + "</subscriptionRecoveryPolicy>"
	}
	slow := func(strategy string) string { return "<slowConsumerStrategy>" + strategy + "</slowConsumerStrategy>" }
	cases := []struct{ kind, attributes, parts, want string }{
		{"queue", `queuePrefetch="0" queueBrowserPrefetch="7" topicPrefetch="9" allConsumersExclusiveByDefault="true"`, "", "prefetch: 0, browser-prefetch: 7, exclusive: true"},
		{"topic", `topicPrefetch="5" durableTopicPrefetch="6" queuePrefetch="9" sendFailIfNoSpace="true"`, "", "prefetch: 5, durable-prefetch: 6, full-timeout: 0"},
		{"queue", `sendAdvisoryIfNoConsumers="true" advisoryWhenFull="true" advisoryForDelivery="true"`, "", "advisories: [no-consumer, full, delivered]"},
		{"topic", `advisoryForSlowConsumers="true" advisoryForDiscardingMessages="true" advisoryForConsumed="true"`, "", "advisories: [slow-consumer, discarded, consumed]"},
		{"topic", `alwaysRetroactive="true"`, recovery(`<fixedCountSubscriptionRecoveryPolicy/>`), "retain-messages: 100, always-retroactive: true"},
		{"topic", `alwaysRetroactive="true"`, recovery(`<noSubscriptionRecoveryPolicy/>`), ""},
		{"topic", "", recovery(`<fixedSizedSubscriptionRecoveryPolicy maximumSize="2048"/>`), "retain-bytes: 2KiB"},
		{"topic", "", recovery(`<retainedMessageSubscriptionRecoveryPolicy><wrapped><timedSubscriptionRecoveryPolicy/></wrapped></retainedMessageSubscriptionRecoveryPolicy>`), "retain-for: 1m"},
		{"queue", "", recovery(`<lastImageSubscriptionRecoveryPolicy/>`) + slow(`<abortSlowConsumerStrategy abortConnection="true"/>`), ""},
		{"topic", "", slow(`<abortSlowConsumerStrategy abortConnection="true"/>`), "slow-consumer: {abort-after: 30s, close-connection: true}"},
		{"queue", "", slow(`<abortSlowAckConsumerStrategy maxTimeSinceLastAck="5000" checkPeriod="1000" maxSlowCount="3" ignoreIdleConsumers="false"/>`), "slow-consumer: {ack-timeout: 7s, abort-idle: true}"},
		{"topic", "", `<deadLetterStrategy><individualDeadLetterStrategy expiration="1500" destinationPerDurableSubscriber="true"/></deadLetterStrategy>`, "dead-letter: {prefix: ActiveMQ.DLQ.Topic., ttl: 1500ms, per-subscription: true}"},
		{"queue", "", `<deadLetterStrategy><sharedDeadLetterStrategy deadLetterQueue="null" expiration="9223372036854775807"/></deadLetterStrategy>`, `dead-letter: {queue: "null", ttl: 36500d}`},
		{"queue", "", `<messageInterceptorStrategy><chainMessageInterceptorStrategy><messageStrategies>
			<headerMessageInterceptorStrategy forceDeliveryMode="true" persistent="false" zeroExpirationOverride="1"/>
			<headerMessageInterceptorStrategy forceExpiration="true" expirationCeiling="2000"/>
			</messageStrategies></chainMessageInterceptorStrategy></messageInterceptorStrategy>`, "persistence: never, max-ttl: 2s"},
	}
	var text string
	for i, c := range cases {
		// The narrower entry sets nothing, so it has to undo all that the wider one sets.
		text += fmt.Sprintf(`<policyEntry %s="n%d.>" %s>%s</policyEntry><policyEntry %[1]s="n%[2]d.plain"/>`, c.kind, i, c.attributes, c.parts)
	}
	cfg, _ := accept(t, write(t, brokerXML(entries(text))), "expiration")
	for i, c := range cases {
		expectPolicy(t, cfg, fmt.Sprintf("%s://n%d.a", c.kind, i), c.want)
		if i >= 2 {
			expectPolicy(t, cfg, fmt.Sprintf("%s://n%d.plain", c.kind, i), "")
		}
	}
	expectPolicy(t, cfg, "n0.plain", "prefetch: 1000, browser-prefetch: 500")
	expectPolicy(t, cfg, "topic://n1.plain", "prefetch: 32767, durable-prefetch: 100")
}

func TestPluginsApplyToEveryDestination(t *testing.T) {
	for plugin, want := range map[string]string{
		`<forcePersistencyModeBrokerPlugin persistenceFlag="true"/>`:                                                  "persistence: always",
		`<forcePersistencyModeBrokerPlugin/>`:                                                                         "persistence: never",
		`<timeStampingBrokerPlugin zeroExpirationOverride="9000" ttlCeiling="5000"/>`:                                 "default-ttl: 5s, max-ttl: 5s",
		`<timeStampingBrokerPlugin zeroExpirationOverride="1000" ttlCeiling="5000" futureOnly="true"/>`:               "default-ttl: 1s",
		`<timeStampingBrokerPlugin/>`:                                                                                 "max-ttl: 36500d",
		`<discardingDLQBrokerPlugin/>`:                                                                                "dead-letter: {discard: true}",
		`<discardingDLQBrokerPlugin dropAll="false" dropOnly="a b" dropTemporaryQueues="0" dropTemporaryTopics="0"/>`: "dead-letter: {discard: true}",
	} {
		cfg, _ := load(t, write(t, brokerXML("<plugins>"+plugin+"</plugins>"+entries(`<policyEntry queue="a"/>`))), Options{})
		for _, name := range []string{"a", "b", "topic://a"} {
			expectPolicy(t, cfg, name, want)
		}
	}
}

func TestBrokerSettingsAreCarriedOver(t *testing.T) {
	cfg, result := load(t, write(t, brokerWith(`populateJMSXUserID="true"`, virtual(`<virtualTopic name="a.>" selectorAware="true"/>`)+
		`<destinations><queue physicalName="Consumer.A.a.b?consumer.exclusive=true"/><topic physicalName="b, queue://c"/></destinations>`)), Options{})
	expectText(t, result.Summary, "also collects while its consumers are away", "each name in a declared list")
	b := cfg.Broker()
	if got := fmt.Sprint(b.Declared); bool(cfg.Scheduling) || !b.StampUser || !b.VirtualTopics[0].SelectorAware || got != "[queue://Consumer.A.a.b topic://b queue://c]" {
		t.Errorf("got\n%s", result.YAML)
	}
	if cfg, _ := load(t, write(t, brokerXML("<destinationInterceptors/>")), Options{}); len(cfg.Broker().VirtualTopics) > 0 {
		t.Error("an empty list of interceptors left the standard virtual topics on")
	}
}

func TestOverlappingCompositesKeepAllTheirForwards(t *testing.T) {
	composite := func(kind, name, attributes, to string) string {
		return fmt.Sprintf(`<composite%s name=%q %s><forwardTo>%s</forwardTo></composite%[1]s>`, kind, name, attributes, to)
	}
	queue := func(name string) string { return `<queue physicalName="` + name + `"/>` }
	const large = `<filteredDestination queue="large" selector="n > 9"/>`
	cfg, _ := accept(t, write(t, brokerXML(virtual(
		composite("Queue", "orders.>", "", queue("audit"))+composite("Queue", "orders.eu", "", queue("billing"))+
			composite("Queue", "*.us.>", `forwardOnly="false"`, queue("customs"))+
			composite("Queue", "rest", `sendWhenNotMatched="true" forwardOnly="false"`, large)+
			composite("Queue", "orders.rest", `sendWhenNotMatched="true"`, large)+
			composite("Queue", "xml", "", queue("all")+`<filteredDestination queue="some" selector="XPATH '/a'"/>`)+
			composite("Topic", "news.*", "", queue("archive"))+`<virtualTopic name="*.sport"/>`,
		composite("Queue", "orders.held", "", queue("review"))+composite("Queue", "orders.seen", `forwardOnly="false"`, queue("review")),
	))), "selector", "sendWhenNotMatched")
	for name, want := range map[string]string{
		"orders.x": "audit", "orders.eu": "audit billing", "orders.us.a": "audit customs +copy", "other.us": "customs +copy",
		"rest": "large +unmatched", "orders.rest": "audit large +copy", "xml": "all +copy",
		"topic://news.a": "archive", "topic://news.sport": "archive +copy", "topic://tv.sport": "",
		// A later interceptor comes first, and passes on only the messages that it keeps.
		"orders.held": "review", "orders.seen": "review audit",
	} {
		p := cfg.Broker().Policy(destination(name))
		var got []string
		for _, f := range p.Forward {
			got = append(got, f.To.Name)
		}
		if p.KeepCopy {
			got = append(got, "+copy")
		}
		if p.KeepUnmatched {
			got = append(got, "+unmatched")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s has %v, want %s", name, got, want)
		}
	}
}

func TestSubscriptionsAreRemovedOnlyIfActiveMQRemovedThem(t *testing.T) {
	for attributes, want := range map[string]string{
		`offlineDurableSubscriberTimeout="1000" offlineDurableSubscriberTaskSchedule="-1"`: "",
		`offlineDurableSubscriberTimeout="0" offlineDurableSubscriberTaskSchedule="5000"`:  "remove-abandoned-after: 5s",
	} {
		cfg, _ := load(t, write(t, brokerWith(attributes, "")), Options{})
		expectPolicy(t, cfg, "topic://a", want)
	}
}

func TestDeadLettersExpireWithoutAStopIfActiveMQDroppedThemToo(t *testing.T) {
	entry := func(queue, strategy string) string {
		return `<policyEntry queue="` + queue + `"><deadLetterStrategy>` + strategy + `</deadLetterStrategy></policyEntry>`
	}
	cfg, _ := load(t, write(t, brokerXML(entries(entry("a", `<sharedDeadLetterStrategy expiration="1000"/>`)+
		entry("b.>", `<individualDeadLetterStrategy queuePrefix="DLQ." expiration="1000"/>`)+entry("DLQ.>", `<sharedDeadLetterStrategy processExpired="false"/>`)))), Options{})
	expectPolicy(t, cfg, "a", "dead-letter: {ttl: 1s}")
}

func TestOnlyAFilteredForwardAndADeadLetterQueueTakeAPrefix(t *testing.T) {
	cfg, _ := load(t, write(t, brokerXML(virtual(`<compositeQueue name="a"><forwardTo><filteredDestination queue="topic://b"/></forwardTo></compositeQueue>`)+
		entries(`<policyEntry queue="a"><deadLetterStrategy><sharedDeadLetterStrategy deadLetterQueue="queue://c"/></deadLetterStrategy></policyEntry>`))), Options{})
	if p := cfg.Broker().Policy(destination("a")); p.Forward[0].To != destination("topic://b") || p.DeadLetter.Queue != "c" {
		t.Errorf("got %+v", p)
	}
}
