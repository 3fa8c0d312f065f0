import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.springframework.jms.JmsException;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** The traps and recipes of docs/java.md. */
public class Recipes extends Cases {
    // A send that ends

    private static String senderUrl(String broker) {
        return "failover:(" + broker + ")?timeout=500&jms.sendTimeout=1000&maxReconnectAttempts=2"
            + "&nested.connectionTimeout=1000&nested.wireFormat.maxInactivityDuration=2000"
            + "&nested.wireFormat.maxInactivityDurationInitalDelay=1000";
    }

    @Case(restarts = true) void timeout_alone_does_not_end_a_first_send() throws Exception {
        killBroker();
        JmsTemplate template = template(new ActiveMQConnectionFactory(failover(url(), "timeout=500", "jms.sendTimeout=500")));
        Future<Void> send = Runner.background(() -> template.convertAndSend("late"));
        refused("the send, after three times its timeout", TimeoutException.class, () -> send.get(1500, TimeUnit.MILLISECONDS));
        startBroker();
        Runner.within(WAIT_MS, "the send to complete", send::get);
        expectQueued(queue(), "late");
    }

    @Case void sender_url_ends_every_send_to_a_stopped_broker() throws Exception {
        Socket notListening = new Socket();
        afterwards(notListening);
        notListening.bind(new InetSocketAddress(Broker.LOOPBACK, 0));
        expectSendsToFail(templates(senderUrl(Broker.url(notListening.getLocalPort()))));
    }

    @Case void sender_url_ends_every_send_to_a_silent_broker_and_resumes() throws Exception {
        Relay relay = relay();
        List<JmsTemplate> warm = templates(senderUrl(relay.url()));
        for (JmsTemplate template : warm) sendEventually(template);
        relay.loseRequests = relay.loseReplies = true;
        List<JmsTemplate> all = new ArrayList<>(warm);
        all.addAll(templates(senderUrl(relay.url())));
        expectSendsToFail(all);
        relay.cut();
        for (JmsTemplate template : all) sendEventually(template);
    }

    /** Plain and caching, each with and without a transaction. */
    private List<JmsTemplate> templates(String url) {
        List<JmsTemplate> all = new ArrayList<>();
        for (boolean transacted : new boolean[] {false, true}) {
            for (ConnectionFactory factory : List.of(new ActiveMQConnectionFactory(url), caching(url))) {
                JmsTemplate template = template(factory);
                template.setSessionTransacted(transacted);
                all.add(template);
            }
        }
        return all;
    }

    private static void expectSendsToFail(List<JmsTemplate> templates) throws Exception {
        List<Future<Void>> sends = templates.stream()
            .map(template -> Runner.background(() -> refused("the send", JmsException.class, () -> template.convertAndSend("in the outage"))))
            .toList();
        Runner.within(WAIT_MS, "every send to give up", () -> {
            for (Future<Void> send : sends) send.get();
        });
    }

    private static void sendEventually(JmsTemplate template) throws Exception {
        eventually("the send", "sent", () -> {
            try {
                template.convertAndSend("hello");
                return "sent";
            } catch (JmsException e) {
                return e.getMessage();
            }
        });
    }

    // A listener that comes back

    @Case(restarts = true) void container_starts_without_a_broker_and_outlives_outages() throws Exception {
        Set<String> handled = ConcurrentHashMap.newKeySet();
        killBroker();
        DefaultMessageListenerContainer container = container(url(), message -> handled.add(body(message)));
        container.setSessionTransacted(true);
        Runner.within(WAIT_MS, "the container to start", () -> start(container));
        startBroker();
        send(queue(), "first");
        eventually("handled", Set.of("first"), () -> handled);
        crashAndRestart();
        send(queue(), "second");
        eventually("handled", Set.of("first", "second"), () -> handled);
    }

    @Case(restarts = true) void plain_listener_survives_only_without_an_attempt_limit() throws Exception {
        List<Message> unlimited = listen(sessionAt("failover:(" + url() + ")?maxReconnectDelay=1000", AUTO).createConsumer(queue()));
        Session limitedSession = sessionAt("failover:(" + url() + ")?maxReconnectAttempts=2", AUTO);
        List<Message> limited = listen(limitedSession.createConsumer(queue("-limited")));
        killBroker();
        eventually("the limited connection gave up", true, connectionOf(limitedSession)::isTransportFailed);
        startBroker();
        send(queue("-limited"), "stranded");
        send(queue(), "handled");
        eventually("handled", List.of("handled"), () -> bodies(unlimited));
        expectQueued(queue("-limited"), "stranded");
        equal("handled by the limited listener", List.of(), limited);
    }

    // A consumer that stays bounded

    @Case void prefetch_does_not_bound_a_listener_that_hands_messages_on() throws Exception {
        send(queue(), range(0, 100));
        List<Message> handedOn = listen(session(INDIVIDUAL, prefetch(10)).createConsumer(queue()));
        eventually("messages held without an acknowledgement", 100, handedOn::size);
    }

    @Case void container_holds_no_more_than_its_threads_and_their_prefetch() throws Exception {
        send(queue(), range(0, 100));
        CompletableFuture<Void> released = new CompletableFuture<>();
        AtomicInteger started = new AtomicInteger();
        DefaultMessageListenerContainer container = container(url(prefetch(1)), message -> {
            started.incrementAndGet();
            released.join();
        });
        container.setSessionTransacted(true);
        container.setConcurrentConsumers(4);
        start(container);
        afterwards(() -> released.complete(null));
        eventually("handlers running", 4, started::get);
        Thread.sleep(QUIET_MS);
        List<Long> figures = figures(queue(), "size", "inflightCount");
        equal("messages still the broker's", 100L, figures.get(0));
        check("at most two messages a thread in the client", figures.get(1) <= 8, figures.get(1));
        released.complete(null);
        eventually("messages left", List.of(0L), () -> figures(queue(), "size"));
    }

    @Case void strict_prefetch_bounds_a_thread_pool() throws Exception {
        ActiveMQQueue queue = new ActiveMQQueue("Policy.StrictPrefetch." + id);
        send(queue, range(0, 100));
        CompletableFuture<Void> released = new CompletableFuture<>();
        ExecutorService pool = Executors.newFixedThreadPool(4);
        afterwards(pool::shutdownNow);
        afterwards(() -> released.complete(null));
        AtomicInteger handedOn = new AtomicInteger();
        session(INDIVIDUAL, prefetch(10)).createConsumer(queue).setMessageListener(message -> {
            handedOn.incrementAndGet();
            pool.submit(() -> {
                released.join();
                message.acknowledge();
                return null;
            });
        });
        eventually("messages handed to the pool", 10, handedOn::get);
        Thread.sleep(QUIET_MS);
        equal("messages handed to the pool", 10, handedOn.get());
        released.complete(null);
        eventually("messages left", List.of(0L), () -> figures(queue, "size"));
        equal("messages handed to the pool", 100, handedOn.get());
    }

    // A failing message that blocks nobody

    @Case void by_default_a_failing_message_holds_back_the_rest() throws Exception {
        List<String> attempts = new CopyOnWriteArrayList<>();
        send(queue(), id, "good");
        listenTransacted(session(TRANSACTED, "jms.redeliveryPolicy.maximumRedeliveries=1"), queue(), attempts);
        eventually("attempts", List.of(id, id, "good"), () -> attempts);
    }

    @Case void non_blocking_redelivery_lets_good_messages_pass() throws Exception {
        List<String> attempts = new CopyOnWriteArrayList<>();
        send(queue(), id, "m0", "m1", "m2");
        Session session = session(TRANSACTED, "jms.nonBlockingRedelivery=true", "jms.redeliveryPolicy.maximumRedeliveries=1",
            "jms.redeliveryPolicy.initialRedeliveryDelay=2500");
        listenTransacted(session, queue(), attempts);
        eventually("attempts", List.of(id, "m0", "m1", "m2", id), () -> attempts);
        expectDeadLetter(id);
        connectionOf(session).close();
        expectEmpty(queue());
        equal("dead letters", 1, deadLetters(id).size());
    }

    @Case void redelivery_by_the_broker_lets_good_messages_pass() throws Exception {
        ActiveMQQueue queue = new ActiveMQQueue("Policy.Redelivery." + id);
        List<String> attempts = new CopyOnWriteArrayList<>();
        send(queue, id, "m0", "m1", "m2");
        Session session = session(TRANSACTED, "jms.redeliveryPolicy.maximumRedeliveries=0");
        listenTransacted(session, queue, attempts);
        eventually("attempts", List.of(id, "m0", "m1", "m2", id, id), () -> attempts);
        equal("original destination", queue, expectDeadLetter(id).getOriginalDestination());
        connectionOf(session).close();
        expectEmpty(queue);
        equal("dead letters", 1, deadLetters(id).size());
    }

    /** Rolls back the message whose body is the case's id, and commits the others. */
    private void listenTransacted(Session session, Destination from, List<String> attempts) throws JMSException {
        session.createConsumer(from).setMessageListener(message -> {
            try {
                if (body(message).equals(id)) session.rollback();
                else session.commit();
                attempts.add(body(message));
            } catch (JMSException e) {
                attempts.add(e.toString());
            }
        });
    }

    // An acknowledgement that the application can refuse

    @Case void template_receive_acknowledges_before_the_caller_sees_the_message() throws Exception {
        send(queue(), "never acknowledged by the caller");
        JmsTemplate template = template(new ActiveMQConnectionFactory(url()));
        template.setSessionAcknowledgeMode(CLIENT);
        equal("received", "never acknowledged by the caller", template.receiveAndConvert());
        expectEmpty(queue());
    }

    @Case void uncached_consumer_leaves_a_declined_message_at_the_head() throws Exception {
        send(queue(), "first", "second");
        CachingConnectionFactory factory = caching(url(prefetch(0)));
        factory.setCacheConsumers(false);
        equal("declined", "first", offer(factory, message -> false));
        equal("accepted", "first", offer(factory, message -> true));
        expectQueued(queue(), "second");
    }

    private String offer(ConnectionFactory factory, Predicate<Message> handler) {
        JmsTemplate template = template(factory);
        template.setSessionAcknowledgeMode(CLIENT);
        return template.execute(session -> {
            MessageConsumer consumer = session.createConsumer(queue());
            try {
                Message message = next(consumer);
                if (handler.test(message)) message.acknowledge();
                return body(message);
            } finally {
                consumer.close();
            }
        }, true);
    }

    // Three losses that no broker can prevent

    @Case void loss_when_a_transacted_listener_throws_without_rolling_back() throws Exception {
        send(queue(), "failed", "good");
        Session session = session(TRANSACTED);
        CompletableFuture<Void> committed = new CompletableFuture<>();
        session.createConsumer(queue()).setMessageListener(message -> {
            if (body(message).equals("failed")) throw new IllegalArgumentException("cannot handle it");
            try {
                session.commit();
                committed.complete(null);
            } catch (JMSException e) {
                committed.completeExceptionally(e);
            }
        });
        committed.get(WAIT_MS, TimeUnit.MILLISECONDS);
        connectionOf(session).close();
        expectEmpty(queue());
    }

    @Case void loss_when_a_cached_consumer_declines_a_message() throws Exception {
        send(queue(), "declined", "accepted");
        CachingConnectionFactory factory = caching(url());
        equal("declined", "declined", offer(factory, message -> false));
        equal("accepted", "accepted", offer(factory, message -> true));
        factory.destroy();
        expectEmpty(queue());
    }

    @Case void loss_when_the_default_container_acknowledges_before_its_listener() throws Exception {
        send(queue(), "failed", "good");
        List<String> attempts = new CopyOnWriteArrayList<>();
        DefaultMessageListenerContainer container = container(url(), message -> {
            attempts.add(body(message));
            if (body(message).equals("failed")) throw new IllegalArgumentException("cannot handle it");
        });
        start(container);
        eventually("attempts", List.of("failed", "good"), () -> attempts);
        container.shutdown();
        expectEmpty(queue());
    }

    private JmsTemplate template(ConnectionFactory factory) {
        JmsTemplate template = new JmsTemplate(factory);
        template.setDefaultDestination(queue());
        template.setReceiveTimeout(WAIT_MS);
        return template;
    }

    private CachingConnectionFactory caching(String url) {
        CachingConnectionFactory factory = new CachingConnectionFactory(new ActiveMQConnectionFactory(url));
        afterwards(factory::destroy);
        return factory;
    }

    private DefaultMessageListenerContainer container(String url, MessageListener listener) {
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(new ActiveMQConnectionFactory(url));
        container.setDestination(queue());
        container.setMessageListener(listener);
        container.setReceiveTimeout(200);
        container.setRecoveryInterval(200);
        return container;
    }

    private void start(DefaultMessageListenerContainer container) {
        afterwards(container::shutdown);
        container.afterPropertiesSet();
        container.start();
    }
}
