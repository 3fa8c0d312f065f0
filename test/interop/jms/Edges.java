import java.util.*;
import javax.jms.*;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** Corners of ActiveMQ's behaviour that JMS leaves open and applications can see. */
public class Edges extends Cases {
    @Case void group_is_flagged_for_its_first_message_and_closed_by_a_negative_sequence() throws Exception {
        MessageConsumer consumer = consumer(queue());
        send(queue(), grouped("a", 1), grouped("b", 2), grouped("c", -1), grouped("d", 0));
        List<Boolean> first = new ArrayList<>();
        for (Message message : expect(consumer, "a", "b", "c", "d")) first.add(message.getBooleanProperty("JMSXGroupFirstForConsumer"));
        equal("JMSXGroupFirstForConsumer", List.of(true, false, false, true), first);
    }

    private static Message grouped(String body, int sequence) throws JMSException {
        return text(body, "JMSXGroupID", "g", "JMSXGroupSeq", sequence);
    }

    @Case void browser_shows_messages_that_a_consumer_holds() throws Exception {
        send(queue(), range(0, 3));
        expect(session(CLIENT).createConsumer(queue()), "m0", "m1");
        equal("browsed", List.of(range(0, 3)), browse(queue(), null));
    }

    @Case void trailing_wildcard_also_matches_its_parent() throws Exception {
        MessageConsumer subscriber = consumer(topic(".>"));
        send(topic(), "parent");
        send(topic(".child"), "child");
        expectOnly(subscriber, "parent", "child");
    }

    @Case void virtual_topic_copy_names_its_queue_and_its_topic() throws Exception {
        ActiveMQQueue queue = new ActiveMQQueue("Consumer.A.VirtualTopic." + id);
        ActiveMQTopic topic = new ActiveMQTopic("VirtualTopic." + id);
        MessageConsumer consumer = consumer(queue);
        send(topic, "m0");
        ActiveMQMessage copy = next(consumer, ActiveMQMessage.class);
        equal("JMSDestination and original destination", List.of(queue, topic), Arrays.asList(copy.getJMSDestination(), copy.getOriginalDestination()));
    }

    @Case void durable_subscriber_gets_non_persistent_messages_sent_while_it_is_offline() throws Exception {
        Session session = identified(AUTO);
        session.createDurableSubscriber(topic(), "s").close();
        roundTrip(session);
        sendNonPersistent(topic(), "volatile");
        expectOnly(session.createDurableSubscriber(topic(), "s"), "volatile");
    }

    @Case void durable_subscribers_poison_message_is_dead_lettered() throws Exception {
        Session session = identified(TRANSACTED, maxRedeliveries(0));
        MessageConsumer subscriber = session.createDurableSubscriber(topic(), "s");
        send(topic(), id);
        expect(subscriber, id);
        session.rollback();
        equal("original destination", topic(), expectDeadLetter(id).getOriginalDestination());
    }

    @Case void dead_letter_keeps_its_id_headers_and_properties() throws Exception {
        Message sent = text(id, "customer", 17);
        sent.setJMSCorrelationID("request-17");
        sendWith(queue(), sent, DeliveryMode.PERSISTENT, 7, 0);
        Session session = session(TRANSACTED, maxRedeliveries(0));
        expect(session.createConsumer(queue()), id);
        session.rollback();
        Message dead = expectDeadLetter(id);
        equal("id, time, correlation, priority and property", List.of(sent.getJMSMessageID(), sent.getJMSTimestamp(), "request-17", 7, 17),
            Arrays.asList(dead.getJMSMessageID(), dead.getJMSTimestamp(), dead.getJMSCorrelationID(), dead.getJMSPriority(), dead.getObjectProperty("customer")));
    }

    @Case void queue_with_a_consumer_cannot_be_destroyed() throws Exception {
        consumer(queue());
        refused("destroying it", JMSException.class, () -> connectionOf(session(AUTO)).destroyDestination(queue()));
    }

    @Case void send_to_a_wildcard_name_does_not_fan_out() throws Exception {
        List<MessageConsumer> consumers = List.of(consumer(queue(".a")), consumer(topic(".a")));
        send(queue(".*"), "to the wildcard");
        send(topic(".*"), "to the wildcard");
        send(queue(".a"), "direct");
        send(topic(".a"), "direct");
        for (MessageConsumer consumer : consumers) expectOnly(consumer, "direct");
    }

    @Case void statistics_answer_for_each_queue_that_a_wildcard_matches() throws Exception {
        send(queue(".a"), "m0");
        send(queue(".b"), "m0", "m1");
        Session session = session(AUTO);
        Destination replies = session.createTemporaryQueue();
        Message request = text("");
        request.setJMSReplyTo(replies);
        send(session, new ActiveMQQueue("ActiveMQ.Statistics.Destination." + id + ".*"), request);
        Map<String, Long> sizes = new HashMap<>();
        for (Message reply : take(session.createConsumer(replies), 2)) {
            sizes.put(((MapMessage) reply).getString("destinationName"), ((MapMessage) reply).getLong("size"));
        }
        equal("sizes", Map.of("queue://" + id + ".a", 1L, "queue://" + id + ".b", 2L), sizes);
    }

    @Case void expiry_is_announced() throws Exception {
        MessageConsumer watcher = consumer(new ActiveMQTopic("ActiveMQ.Advisory.Expired.Queue." + id));
        Message sent = text(id);
        sendWith(queue(), sent, DeliveryMode.PERSISTENT, 4, 300);
        Thread.sleep(600);
        consumer(queue());
        equal("orignalMessageId", sent.getJMSMessageID(), next(watcher).getStringProperty("orignalMessageId"));
    }

    @Case void resend_after_a_lost_confirmation_is_stored_once() throws Exception {
        Relay relay = relay();
        MessageProducer producer = sessionAt(failover(relay.url()), AUTO).createProducer(queue());
        relay.loseReplies = true;
        java.util.concurrent.Future<Void> send = Runner.background(() -> producer.send(text("once")));
        eventually("stored", List.of("once"), () -> browse(queue(), null));
        relay.cut();
        Runner.within(WAIT_MS, "the send to complete", send::get);
        expectQueued(queue(), "once");
    }
}
