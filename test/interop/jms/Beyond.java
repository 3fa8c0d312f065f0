import java.util.*;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import javax.jms.*;
import javax.transaction.xa.*;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;

/** Where KeelMQ departs from ActiveMQ on purpose. ActiveMQ fails these cases. */
public class Beyond extends Cases {
    @Case void aborted_listener_is_told_why_and_its_message_is_not_lost() throws Exception {
        ActiveMQQueue queue = new ActiveMQQueue("Policy.AckTimeout." + id);
        Session session = session(AUTO);
        List<String> reasons = new CopyOnWriteArrayList<>();
        connectionOf(session).setExceptionListener(e -> reasons.add(e.getMessage()));
        Semaphore unstuck = new Semaphore(0);
        afterwards(unstuck::release);
        session.createConsumer(queue).setMessageListener(message -> unstuck.acquireUninterruptibly());
        send(queue, "a");
        eventually("reasons", 1, reasons::size);
        check("the setting's name", reasons.get(0).contains("slow-consumer.ack-timeout"), reasons.get(0));
        expectQueued(queue, "a");
    }

    @Case void selector_finds_a_match_behind_fifty_thousand_others() throws Exception {
        Session session = session(TRANSACTED);
        MessageProducer producer = session.createProducer(queue());
        for (int i = 1; i <= 50_000; i++) {
            producer.send(text("", "colour", "grey"));
            if (i % 10_000 == 0) session.commit();
        }
        send(queue(), text("needle", "colour", "red"));
        expectOnly(consumer(queue(), "colour = 'red'"), "needle");
        eventually("messages left", List.of(50_000L), () -> figures(queue(), "size"));
    }

    @Case(restarts = true) void message_that_a_selector_passed_over_is_not_dead_lettered_after_a_crash() throws Exception {
        send(queue(), range(0, 5));
        send(queue(), text("urgent", "colour", "red"));
        expectOnly(session(AUTO, CONFIRMED_ACKS).createConsumer(queue(), "colour = 'red'"), "urgent");
        crashAndRestart();
        expectOnly(session(TRANSACTED, maxRedeliveries(0)).createConsumer(queue()), range(0, 5));
    }

    @Case void received_message_with_a_deduplication_key_arrives_when_it_is_sent_again() throws Exception {
        send(queue(), text("order", "_AMQ_DUPL_ID", "key"));
        MessageConsumer consumer = consumer(queue());
        send(queue(), expect(consumer, "order").get(0));
        send(queue(), text("repeat", "_AMQ_DUPL_ID", "key"));
        expectOnly(consumer, "order");
    }

    @Case(restarts = true) void persistence_is_forced_for_one_destination() throws Exception {
        ActiveMQQueue queue = new ActiveMQQueue("Policy.Persistent." + id);
        Session session = session(TRANSACTED);
        session.createProducer(queue).send(text("kept"), DeliveryMode.NON_PERSISTENT, 4, 0);
        session.commit();
        crashAndRestart();
        equal("JMSDeliveryMode", DeliveryMode.PERSISTENT, expectQueued(queue, "kept").get(0).getJMSDeliveryMode());
    }

    @Case void time_to_live_has_a_default_and_a_ceiling_for_one_destination() throws Exception {
        ActiveMQQueue queue = new ActiveMQQueue("Policy.Lifetime." + id);
        for (long minutes : new long[] {0, 90, 500}) sendWith(queue, text("" + minutes), DeliveryMode.PERSISTENT, 4, minutes * 60_000);
        List<Long> lives = new ArrayList<>();
        for (Message m : expectQueued(queue, "0", "90", "500")) lives.add((m.getJMSExpiration() - m.getJMSTimestamp()) / 60_000);
        equal("minutes to live", List.of(60L, 90L, 120L), lives);
    }

    @Case void cap_on_unacknowledged_messages_holds_whatever_the_prefetch() throws Exception {
        ActiveMQQueue queue = new ActiveMQQueue("Policy.Capped." + id);
        send(queue, range(0, 30));
        MessageConsumer consumer = session(INDIVIDUAL, prefetch(1000)).createConsumer(queue);
        List<Message> held = expectOnly(consumer, range(0, 10));
        held.get(7).acknowledge();
        held.get(2).acknowledge();
        expectOnly(consumer, "m10", "m11");
    }

    @Case void one_message_failing_in_two_queues_is_dead_lettered_twice() throws Exception {
        List<ActiveMQQueue> queues = List.of(new ActiveMQQueue("Consumer.A.VirtualTopic." + id), new ActiveMQQueue("Consumer.B.VirtualTopic." + id));
        Session session = session(TRANSACTED, maxRedeliveries(0), "jms.checkForDuplicates=false");
        List<MessageConsumer> consumers = List.of(session.createConsumer(queues.get(0)), session.createConsumer(queues.get(1)));
        send(new org.apache.activemq.command.ActiveMQTopic("VirtualTopic." + id), id);
        for (MessageConsumer consumer : consumers) {
            expect(consumer, id);
            session.rollback();
        }
        eventually("dead letters", 2, () -> deadLetters(id).size());
        Set<Destination> origins = new HashSet<>();
        for (Message dead : deadLetters(id)) {
            origins.add(((ActiveMQMessage) dead).getOriginalDestination());
            equal("dlqDeliveryAttempts", 1, dead.getObjectProperty("dlqDeliveryAttempts"));
        }
        equal("origins", Set.copyOf(queues), origins);
    }

    /** It runs alone, like a case that restarts, because it reads the shared dead letter queue itself. */
    @Case void xa_branch_does_not_commit_without_the_share_of_a_closed_connection() throws Exception {
        XASession first = xaSession(), second = xaSession();
        Xid xid = inBranch(first, "a", () -> send(first, queue(), "debit"));
        connectionOf(first).close();
        joinAndSend(second, xid, "credit");
        expectRolledBack(second, xid);
    }

    @Case(restarts = true) void xa_branch_does_not_commit_without_a_share_that_a_restart_lost() throws Exception {
        XASession first = xaSession(), second = xaSessionAt(failover(url()));
        Xid xid = inBranch(first, "a", () -> send(first, queue(), "debit"));
        crashAndRestart();
        joinAndSend(second, xid, "credit");
        expectRolledBack(second, xid);
    }

    @Case void xa_forget_leaves_a_prepared_branch_in_doubt() throws Exception {
        XASession session = xaSession();
        XAResource resource = session.getXAResource();
        Xid xid = inBranch(session, "a", () -> send(session, queue(), "kept"));
        resource.prepare(xid);
        equal("error code", XAException.XAER_PROTO, refused("forget", XAException.class, () -> resource.forget(xid)).errorCode);
        resource.commit(xid, false);
        expectQueued(queue(), "kept");
    }

    private void expectRolledBack(XASession session, Xid xid) throws Exception {
        equal("error code", XAException.XA_RBROLLBACK, refused("prepare", XAException.class, () -> session.getXAResource().prepare(xid)).errorCode);
        expectEmpty(queue());
    }

    @Case(restarts = true) void failover_consumer_gets_both_dead_letters_of_one_message() throws Exception {
        List<ActiveMQQueue> queues = List.of(queue("-a"), queue("-b"));
        Message sent = text(id, "run", id);
        send(new ActiveMQQueue(id + "-a," + id + "-b"), sent);
        Session session = session(TRANSACTED, maxRedeliveries(0));
        for (ActiveMQQueue queue : queues) {
            expect(session.createConsumer(queue), id);
            session.rollback();
        }
        MessageConsumer reader = sessionAt(failover(url()), AUTO).createConsumer(new ActiveMQQueue("ActiveMQ.DLQ"), "run = '" + id + "'");
        for (Message dead : expectOnly(reader, id, id)) equal("JMSMessageID", sent.getJMSMessageID(), dead.getJMSMessageID());
    }

    @Case void duplicate_key_counts_per_destination_and_only_once_committed() throws Exception {
        Session session = session(TRANSACTED);
        send(session, queue(), keyed("rolled back", "k"));
        session.rollback();
        send(queue(), keyed("first", "k"), keyed("repeat", "k"));
        send(queue("-other"), keyed("elsewhere", "k"));
        expectQueued(queue(), "first");
        expectQueued(queue("-other"), "elsewhere");
    }

    @Case(restarts = true) void duplicate_key_is_remembered_across_a_kill() throws Exception {
        send(queue(), keyed("consumed", "k1"));
        expectQueued(queue(), "consumed");
        send(queue(), keyed("queued", "k2"));
        crashAndRestart();
        send(queue(), keyed("repeat of consumed", "k1"), keyed("repeat of queued", "k2"), keyed("new", "k3"));
        expectQueued(queue(), "queued", "new");
    }

    private static Message keyed(String body, String key) throws JMSException {
        return text(body, "_AMQ_DUPL_ID", key);
    }

    @Case(restarts = true) void message_delivered_before_a_kill_is_flagged_after_it() throws Exception {
        send(queue(), "seen");
        expect(session(CLIENT).createConsumer(queue()), "seen");
        crashAndRestart();
        equal("JMSRedelivered", true, expectQueued(queue(), "seen").get(0).getJMSRedelivered());
    }

    @Case void send_to_a_full_queue_fails_in_time_and_names_the_limit() throws Exception {
        ActiveMQQueue queue = new ActiveMQQueue("Policy.Quota." + id);
        send(queue, range(0, 3));
        String reason = refused("the fourth send", ResourceAllocationException.class, () -> send(queue, "m3")).getMessage();
        check("the limit's name", reason.contains("max-messages"), reason);
        expectQueued(queue, range(0, 3));
    }
}
