import java.util.*;
import javax.jms.*;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** Per-destination policies. Both launchers give one to each family of names under "Policy.". */
public class Policy extends Cases {
    @Case void priority_order_serves_the_highest_first_and_equals_in_order() throws Exception {
        ActiveMQQueue queue = queueWith("Priority");
        sendPriorities(queue);
        expectQueued(queue, "9a", "9b", "4a", "4b", "0a");
    }

    @Case(restarts = true) void priority_order_survives_a_kill() throws Exception {
        ActiveMQQueue queue = queueWith("Priority");
        sendPriorities(queue);
        crashAndRestart();
        expectQueued(queue, "9a", "9b", "4a", "4b", "0a");
    }

    private void sendPriorities(Destination to) throws JMSException {
        for (String body : List.of("4a", "0a", "9a", "4b", "9b")) sendWith(to, text(body), DeliveryMode.PERSISTENT, body.charAt(0) - '0', 0);
    }

    @Case void one_message_failing_in_two_queues_reaches_the_dead_letter_queue_of_each() throws Exception {
        List<ActiveMQQueue> queues = List.of(queueWith("OwnDeadLetters.A"), queueWith("OwnDeadLetters.B"));
        send(new ActiveMQQueue(queues.get(0).getQueueName() + "," + queues.get(1).getQueueName()), id);
        for (ActiveMQQueue queue : queues) {
            poison(queue);
            expectQueued(new ActiveMQQueue("DLQ." + queue.getQueueName()), id);
        }
    }

    @Case void non_persistent_message_may_be_dead_lettered() throws Exception {
        ActiveMQQueue queue = queueWith("OwnDeadLetters");
        sendNonPersistent(queue, id);
        poison(queue);
        ActiveMQMessage dead = (ActiveMQMessage) expectQueued(new ActiveMQQueue("DLQ." + queue.getQueueName()), id).get(0);
        equal("original destination", queue, dead.getOriginalDestination());
        equal("JMSDeliveryMode", DeliveryMode.PERSISTENT, dead.getJMSDeliveryMode());
    }

    @Case(restarts = true) void redelivery_by_the_broker_keeps_its_count_across_a_kill() throws Exception {
        ActiveMQQueue queue = queueWith("Redelivery");
        send(queue, id);
        List<Message> deliveries = new ArrayList<>(List.of(poison(queue)));
        crashAndRestart();
        deliveries.add(poison(queue));
        deliveries.add(poison(queue));
        expectDeadLetter(id);
        equal("deliveries that have a redeliveryDelay", 2L, deliveries.stream().filter(Policy::wasDelayed).count());
        expectEmpty(queue);
    }

    private static boolean wasDelayed(Message message) {
        try {
            return message.propertyExists("redeliveryDelay");
        } catch (JMSException e) {
            throw new java.lang.IllegalStateException(e);
        }
    }

    @Case void retroactive_subscriber_gets_the_last_message() throws Exception {
        String name = "Policy.RetainLast." + id;
        send(new ActiveMQTopic(name), "stale", "latest");
        MessageConsumer plain = consumer(new ActiveMQTopic(name));
        MessageConsumer retroactive = consumer(new ActiveMQTopic(name + "?consumer.retroactive=true"));
        send(new ActiveMQTopic(name), "live");
        expectOnly(retroactive, "latest", "live");
        expectOnly(plain, "live");
    }

    @Case void retroactive_subscriber_gets_the_latest_by_count_and_then_new_ones() throws Exception {
        String name = "Policy.RetainCount." + id;
        send(new ActiveMQTopic(name), range(0, 5));
        MessageConsumer plain = consumer(new ActiveMQTopic(name));
        MessageConsumer retroactive = consumer(retroactive(name));
        MessageConsumer durable = identified(AUTO).createDurableSubscriber(retroactive(name), "s");
        send(new ActiveMQTopic(name), "live");
        expectOnly(retroactive, "m2", "m3", "m4", "live");
        expectOnly(durable, "m2", "m3", "m4", "live");
        expectOnly(plain, "live");
    }

    @Case void retroactive_subscriber_gets_the_latest_by_size() throws Exception {
        String name = "Policy.RetainBytes." + id;
        for (String body : range(0, 5)) send(new ActiveMQTopic(name), text(body, "padding", "x".repeat(20_000)));
        expectOnly(consumer(retroactive(name)), "m3", "m4");
    }

    @Case void retroactive_subscriber_gets_the_latest_by_age() throws Exception {
        String lasting = "Policy.RetainFor." + id, brief = "Policy.RetainBriefly." + id;
        send(new ActiveMQTopic(lasting), text("a", "n", 1), text("b", "n", 2), text("c", "n", 3));
        send(new ActiveMQTopic(brief), "old");
        expectOnly(consumer(retroactive(lasting), "n <> 2"), "a", "c");
        eventually("the brief topic's message", null, () -> {
            MessageConsumer consumer = consumer(retroactive(brief));
            Message message = consumer.receive(QUIET_MS);
            consumer.close();
            return message == null ? null : body(message);
        });
    }

    private static ActiveMQTopic retroactive(String name) {
        return new ActiveMQTopic(name + "?consumer.retroactive=true");
    }

    @Case void composite_queue_may_keep_what_no_forward_takes() throws Exception {
        send(new ActiveMQQueue("Policy.Unmatched.In"), text("small", "amount", 5), text("large", "amount", 500));
        expectQueued(new ActiveMQQueue("Policy.Unmatched.Large"), "large");
        expectQueued(new ActiveMQQueue("Policy.Unmatched.In"), "small");
    }

    @Case void declared_queues_of_a_virtual_topic_collect_before_their_first_consumer() throws Exception {
        send(new ActiveMQTopic("VirtualTopic.Policy.Declared"), range(0, 5));
        expectQueued(new ActiveMQQueue("Consumer.A.VirtualTopic.Policy.Declared"), range(0, 5));
        expectQueued(new ActiveMQQueue("Consumer.B.VirtualTopic.Policy.Declared"), range(0, 5));
    }

    @Case void selector_aware_queue_gets_only_what_its_consumers_want_even_while_they_are_away() throws Exception {
        ActiveMQTopic topic = new ActiveMQTopic("Policy.Aware." + id);
        ActiveMQQueue queue = new ActiveMQQueue("Consumer.A.Policy.Aware." + id);
        for (String selector : List.of("n < 3", "n > 1 AND n < 4")) {
            Session session = session(AUTO);
            session.createConsumer(queue, selector);
            connectionOf(session).close();
        }
        for (int n = 1; n <= 5; n++) send(topic, text("" + n, "n", n));
        expectQueued(queue, "1", "2", "3");
    }

    @Case void composite_queue_forwards_by_selector_and_keeps_nothing() throws Exception {
        MessageConsumer subscriber = consumer(new ActiveMQTopic("Policy.Forward.All"));
        send(new ActiveMQQueue("Policy.Forward.In"), text("small", "amount", 5), text("large", "amount", 500));
        expectOnly(subscriber, "small", "large");
        expectQueued(new ActiveMQQueue("Policy.Forward.Large"), "large");
        expectQueued(new ActiveMQQueue("Policy.Forward.In"));
    }

    private ActiveMQQueue queueWith(String policy) {
        return new ActiveMQQueue("Policy." + policy + "." + id);
    }

    /** Takes the case's message and gives up on it at once. */
    private Message poison(Destination from) throws JMSException {
        Session session = session(TRANSACTED, maxRedeliveries(0));
        Message message = expect(session.createConsumer(from), id).get(0);
        session.rollback();
        connectionOf(session).close();
        return message;
    }
}
