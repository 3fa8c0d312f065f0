import java.util.*;
import javax.jms.*;
import javax.jms.Message;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.command.*;

/** The policies for consumers and dead letters, and the advisories that a policy turns on. */
public class Consumers extends Cases {
    // Advisories

    @Case void no_consumer_advisory_is_a_copy_of_a_non_persistent_message() throws Exception {
        for (ActiveMQDestination to : List.of(queueWith("Advised"), topicWith("Advised"))) {
            MessageConsumer watcher = watch("NoConsumer", to);
            send(to, "persistent");
            sendWith(to, text("unwanted", "colour", "red"), DeliveryMode.NON_PERSISTENT, 4, 0);
            consumer(to);
            sendNonPersistent(to, "wanted");
            ActiveMQMessage copy = (ActiveMQMessage) expectOnly(watcher, "unwanted").get(0);
            equal("property", "red", copy.getStringProperty("colour"));
            equal("payload", null, copy.getDataStructure());
        }
    }

    @Case void arrival_and_consumption_are_announced_with_the_header() throws Exception {
        for (ActiveMQDestination to : List.of(queueWith("Advised"), topicWith("Advised"))) {
            MessageConsumer delivered = watch("MessageDelivered", to), consumed = watch("MessageConsumed", to);
            Session session = to.isQueue() ? session(CLIENT) : identified(CLIENT);
            MessageConsumer consumer = to.isQueue() ? session.createConsumer(to) : session.createDurableSubscriber((Topic) to, "s");
            Message sent = text("secret", "colour", "red");
            send(to, sent);
            expectAbout(next(delivered), sent, to);
            Message got = next(consumer);
            expectNothing(consumed);
            got.acknowledge();
            expectAbout(next(consumed), sent, to);
        }
    }

    private static void expectAbout(Message advisory, Message sent, ActiveMQDestination in) throws JMSException {
        equal("orignalMessageId", sent.getJMSMessageID(), advisory.getStringProperty("orignalMessageId"));
        equal("orignalDestination", in.getQualifiedName(), advisory.getStringProperty("orignalDestination"));
        TextMessage payload = (TextMessage) ((ActiveMQMessage) advisory).getDataStructure();
        equal("the payload's property", "red", payload.getStringProperty("colour"));
        equal("the payload's body", null, payload.getText());
    }

    @Case void optional_advisories_are_off_by_default() throws Exception {
        MessageConsumer watcher = consumer(new ActiveMQTopic("ActiveMQ.Advisory.*.Queue." + id + ".x"));
        sendNonPersistent(queue(".x"), "a");
        expectQueued(queue(".x"), "a");
        for (Message advisory; (advisory = watcher.receive(QUIET_MS)) != null; ) {
            String topic = ((Topic) advisory.getJMSDestination()).getTopicName();
            check("only advisories about consumers and producers", topic.matches(".*Advisory\\.(Consumer|Producer)\\..*"), topic);
        }
    }

    @Case void slow_subscriber_and_what_it_misses_are_announced() throws Exception {
        ActiveMQTopic topic = topicWith("Advised");
        MessageConsumer slow = watch("SlowConsumer", topic), discarded = watch("MessageDiscarded", topic);
        ActiveMQMessageConsumer subscriber = (ActiveMQMessageConsumer) session(AUTO, prefetch(2), "jms.prefetchPolicy.maximumPendingMessageLimit=5").createConsumer(topic);
        sendNonPersistent(topic, range(0, 2));
        Message oldest = text("oldest", "colour", "red");
        sendWith(topic, oldest, DeliveryMode.NON_PERSISTENT, 4, 0);
        sendNonPersistent(topic, range(0, 5));
        String consumerId = subscriber.getConsumerId().toString();

        ActiveMQMessage advisory = next(slow, ActiveMQMessage.class);
        equal("consumerId", consumerId, advisory.getStringProperty("consumerId"));
        equal("payload", subscriber.getConsumerId(), ((ConsumerInfo) advisory.getDataStructure()).getConsumerId());
        advisory = next(discarded, ActiveMQMessage.class);
        expectAbout(advisory, oldest, topic);
        equal("consumerId", consumerId, advisory.getStringProperty("consumerId"));
        equal("discardedCount", 1, advisory.getIntProperty("discardedCount"));
    }

    @Case void send_to_a_full_queue_is_announced() throws Exception {
        ActiveMQQueue queue = queueWith("Full");
        MessageConsumer watcher = watch("FULL", queue);
        Session session = session(AUTO);
        MessageProducer producer = session.createProducer(queue);
        producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        for (int i = 0; i < 4; i++) producer.send(text("x".repeat(8000)));
        Message advisory = next(watcher);
        check("a usageName", advisory.getStringProperty("usageName").contains(queue.getQueueName()), advisory.getStringProperty("usageName"));
        check("a usageCount of the limit or more", advisory.getLongProperty("usageCount") >= 10240, advisory.getLongProperty("usageCount"));
        take(consumer(queue), 4);
    }

    private MessageConsumer watch(String subject, ActiveMQDestination about) throws JMSException {
        return consumer(new ActiveMQTopic("ActiveMQ.Advisory." + subject + "." + about.getDestinationTypeAsString() + "." + about.getPhysicalName()));
    }

    // Prefetch and exclusivity

    @Case void prefetch_of_the_policy_replaces_only_the_default() throws Exception {
        ActiveMQQueue queue = queueWith("Prefetch");
        send(queue, range(0, 6));
        session(CLIENT).createConsumer(queue);
        eventually("in flight", List.of(2L), () -> figures(queue, "inflightCount"));
        session(CLIENT, prefetch(3)).createConsumer(queue);
        eventually("in flight", List.of(5L), () -> figures(queue, "inflightCount"));
        expectQueued(queue, "m5");
    }

    @Case void prefetch_of_zero_makes_the_client_pull_even_after_a_reconnect() throws Exception {
        ActiveMQQueue queue = queueWith("Pull");
        Session session = sessionAt(failover(url(), CONFIRMED_ACKS), AUTO);
        MessageConsumer consumer = session.createConsumer(queue);
        send(queue, "a", "b");
        expect(consumer, "a");
        expectTaken(queue, "b");
        drop(session);
        roundTrip(session);
        send(queue, "c", "d", "e");
        expect(consumer, "c");
        // Java repeats its last pull after a reconnect, so the consumer may have pulled one message more than it has received.
        String taken = body(next(session(AUTO, prefetch(1), CONFIRMED_ACKS).createConsumer(queue)));
        check("d or e", List.of("d", "e").contains(taken), taken);
    }

    /** Another consumer, with a prefetch of its own, gets the message. */
    private void expectTaken(javax.jms.Queue queue, String body) throws JMSException {
        MessageConsumer other = session(AUTO, prefetch(1), CONFIRMED_ACKS).createConsumer(queue);
        expect(other, body);
        other.close();
    }

    @Case void every_consumer_may_be_exclusive() throws Exception {
        ActiveMQQueue queue = queueWith("Exclusive");
        MessageConsumer first = consumer(queue), second = consumer(queue);
        send(queue, range(0, 4));
        expectOnly(first, range(0, 4));
        first.close();
        send(queue, "later");
        expectOnly(second, "later");
    }

    // Dead letters

    @Case void dead_letter_expires_and_does_not_come_back() throws Exception {
        ActiveMQQueue queue = queueWith("DeadLetterTtl"), dead = new ActiveMQQueue("Policy.DeadLetterTtl.DLQ");
        MessageConsumer expired = watch("Expired", dead);
        send(queue, id);
        Session session = session(TRANSACTED, maxRedeliveries(0));
        next(session.createConsumer(queue));
        session.rollback();
        Message letter = (Message) next(expired, ActiveMQMessage.class).getDataStructure();
        check("an expiration", letter.getJMSExpiration() > 0, letter.getJMSExpiration());
        eventually("size and enqueueCount", List.of(0L, 1L), () -> figures(dead, "size", "enqueueCount"));
    }

    @Case void durable_subscription_may_have_its_own_dead_letter_queue() throws Exception {
        ActiveMQTopic topic = topicWith("PerSubscription");
        Session session = identified(TRANSACTED, maxRedeliveries(0));
        MessageConsumer subscriber = session.createDurableSubscriber(topic, "billing");
        send(topic, id);
        next(subscriber);
        session.rollback();
        expectQueued(new ActiveMQQueue("ActiveMQ.DLQ.Topic." + topic.getTopicName() + "." + id + ":billing"), id);
    }

    // Slow consumers

    @Case void consumer_that_does_not_acknowledge_is_closed_and_its_messages_return() throws Exception {
        ActiveMQQueue queue = queueWith("AckTimeout");
        Session session = session(CLIENT);
        MessageConsumer stuck = session.createConsumer(queue);
        send(queue, "a", "b");
        awaitClosed(stuck);
        expectQueued(queue, "a", "b");
        send(session, queue(), "the connection still works");
    }

    @Case void subscriber_that_stays_behind_is_closed() throws Exception {
        ActiveMQTopic topic = topicWith("AbortAfter");
        MessageConsumer stuck = session(CLIENT, prefetch(2)).createConsumer(topic), idle = consumer(topic, "colour = 'red'");
        sendNonPersistent(topic, range(0, 10));
        awaitClosed(stuck);
        send(topic, text("still here", "colour", "red"));
        expect(idle, "still here");
    }

    @Case void slow_consumer_may_cost_its_whole_connection() throws Exception {
        ActiveMQQueue queue = queueWith("AbortConnection");
        Session session = session(CLIENT);
        session.createConsumer(queue);
        send(queue, "a");
        eventually("the transport has failed", true, () -> connectionOf(session).isTransportFailed());
        expectQueued(queue, "a");
    }

    static void awaitClosed(MessageConsumer consumer) throws Exception {
        eventually("the consumer is closed", true, () -> {
            try {
                consumer.getMessageSelector();
                return false;
            } catch (javax.jms.IllegalStateException closed) {
                return true;
            }
        });
    }

    // The sender's name

    @Case void name_that_the_sender_gave_is_stamped() throws Exception {
        ActiveMQMessage forged = (ActiveMQMessage) text("a");
        forged.setUserID("root");
        send(session(AUTO, "jms.userName=alice", "jms.password=any"), queue(), forged);
        equal("JMSXUserID", "alice", next(consumer(queue())).getStringProperty("JMSXUserID"));
    }

    private ActiveMQQueue queueWith(String policy) { return new ActiveMQQueue("Policy." + policy + "." + id); }
    private ActiveMQTopic topicWith(String policy) { return new ActiveMQTopic("Policy." + policy + "." + id); }
}
