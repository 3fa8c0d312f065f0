import java.io.FileInputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import javax.jms.*;
import javax.jms.Message;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.TrustManagerFactory;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSslConnectionFactory;
import org.apache.activemq.command.*;
import org.springframework.jms.core.JmsTemplate;

/** Arguments: the broker's address, its authority's certificate, and the certificate and key of the user cat. */
public class Access {
    static final long PATIENCE = 60_000;
    static String[] args;

    public static void main(String[] arguments) {
        args = arguments;
        try {
            logins();
            templateLogsInForEachMessage();
            wildcardsAndComposites();
            browsing();
            virtualTopics();
            advisories();
            durableSubscriptions();
            temporaryDestinations();
            takeover();
            System.exit(0);
        } catch (Throwable t) {
            t.printStackTrace();
            System.exit(1);
        }
    }

    static void logins() throws Exception {
        denied("no credentials", () -> connect(null, "none"));
        denied("an unknown user", () -> connect("nobody", "nobody"));
        long start = System.nanoTime();
        denied("a wrong password", () -> factory(false).createConnection("ann", "wrong").start());
        check(System.nanoTime() - start >= 1e9, "a wrong password was refused in under a second");
        try {
            new ActiveMQConnectionFactory("tcp://" + args[0]).createConnection("ann", "secret").start();
            throw new AssertionError("a plain socket was served");
        } catch (JMSException expected) {
            check(!(expected instanceof JMSSecurityException), "a plain socket got as far as the login");
        }

        Connection cat = factory(true).createConnection();
        cat.start();
        send(session(cat), queue("shop.cat"), "by certificate");
        check("cat".equals(expect(session(cat).createConsumer(queue("shop.cat")), "by certificate").getStringProperty("JMSXUserID")), "JMSXUserID");
        denied("a certificate's user elsewhere", () -> send(session(cat), queue("vault"), ""));
    }

    static void templateLogsInForEachMessage() throws Exception {
        ActiveMQConnectionFactory factory = factory(false);
        factory.setUserName("ann");
        factory.setPassword("secret");
        JmsTemplate template = new JmsTemplate(factory);
        template.setReceiveTimeout(PATIENCE);
        for (int i = 0; i < 20; i++) template.convertAndSend("shop.template", "m" + i);
        for (int i = 0; i < 20; i++) check(("m" + i).equals(template.receiveAndConvert("shop.template")), "message " + i);
        try {
            template.convertAndSend("vault", "");
            throw new AssertionError("the template wrote without a right");
        } catch (org.springframework.jms.JmsSecurityException expected) {
            check(expected.getMessage().contains("vault"), expected.getMessage());
        }
    }

    static void wildcardsAndComposites() throws Exception {
        Session ann = session(connect("ann", "composites"));
        MessageProducer unbound = ann.createProducer(null);
        for (Destination d : new Destination[] {
            queue("vault"), queue(">"), queue("*.a"), topic(">"), queue("shop.w.a,vault"), queue("shop.w.a,topic://vault"),
        }) {
            denied("read " + d, () -> ann.createConsumer(d));
            denied("a producer for " + d, () -> ann.createProducer(d));
            denied("write " + d, () -> unbound.send(d, ann.createTextMessage("denied")));
        }
        denied("browse", () -> ann.createBrowser(queue("vault")).getEnumeration().hasMoreElements());
        denied("remove", () -> connect("ann", "remover").destroyDestination(queue("shop.w.a")));
        send(ann, queue("shop.w.a,shop.w.b"), "allowed");
        MessageConsumer both = ann.createConsumer(queue("shop.w.*"));
        expect(both, "allowed");
        expect(both, "allowed");
    }

    static void browsing() throws Exception {
        Session ann = session(connect("ann", "browsed")), sue = session(connect("sue", "browser"));
        send(ann, queue("shop.browsed"), "kept");
        Object seen = sue.createBrowser(queue("shop.browsed")).getEnumeration().nextElement();
        check("kept".equals(((TextMessage) seen).getText()), "browsed " + seen);
        check(!sue.createBrowser(queue("shop.mistyped")).getEnumeration().hasMoreElements(), "a missing queue has a message");
        denied("consume with the right to browse", () -> sue.createConsumer(queue("shop.browsed")));
        expect(ann.createConsumer(queue("shop.browsed")), "kept");
    }

    static void virtualTopics() throws Exception {
        Session ann = session(connect("ann", "virtual")), root = session(connect("root", "virtual-root"));
        denied("a virtual topic's queue", () -> ann.createConsumer(queue("Consumer.shop.VirtualTopic.vault")));
        root.createConsumer(queue("Consumer.shop.VirtualTopic.vault,Consumer.shop.VirtualTopic.shop")).close();
        MessageConsumer all = ann.createConsumer(queue("Consumer.shop.>"));
        send(root, topic("VirtualTopic.vault"), "hidden");
        send(root, topic("VirtualTopic.shop"), "shown");
        expect(all, "shown");
    }

    static void advisories() throws Exception {
        // Connecting subscribes to the advisories of temporary destinations, which takes no right.
        Session eve = session(connect("eve", "advisories"));
        denied("connection advisories", () -> eve.createConsumer(topic("ActiveMQ.Advisory.Connection")));
        denied("all advisories", () -> eve.createConsumer(topic("ActiveMQ.Advisory.>")));
        Message seen = session(connect("root", "advisories-root")).createConsumer(topic("ActiveMQ.Advisory.Connection")).receive(PATIENCE);
        ConnectionInfo info = (ConnectionInfo) ((ActiveMQMessage) seen).getDataStructure();
        check(info.getUserName() != null && info.getPassword() == null, "an advisory has a user and no password");
    }

    static void durableSubscriptions() throws Exception {
        Connection root = connect("root", "books");
        session(root).createDurableSubscriber(topic("vault"), "ledger").close();
        send(session(root), topic("vault"), "kept");
        root.close();

        Connection ann = connect("ann", "books");
        denied("resume", () -> session(ann).createDurableSubscriber(topic("vault"), "ledger"));
        denied("replace", () -> session(ann).createDurableSubscriber(topic("shop.a"), "ledger"));
        denied("remove", () -> session(ann).unsubscribe("ledger"));
        ann.close();
        expect(session(connect("root", "books")).createDurableSubscriber(topic("vault"), "ledger"), "kept");
    }

    static void temporaryDestinations() throws Exception {
        Session eve = session(connect("eve", "asker"));
        TemporaryQueue replies = eve.createTemporaryQueue();
        ActiveMQConnection ann = connect("ann", "answerer");
        ann.setWatchTopicAdvisories(false);
        send(session(ann), replies, "reply");
        // A session would refuse these by itself, without asking the broker.
        ConsumerInfo reader = new ConsumerInfo(new ConsumerId(new SessionId(ann.getConnectionInfo().getConnectionId(), -1), 99));
        reader.setDestination((ActiveMQDestination) replies);
        denied("read another's temporary queue", () -> ann.syncSendPacket(reader));
        denied("remove another's temporary queue", () -> ann.destroyDestination((ActiveMQDestination) replies));
        expect(eve.createConsumer(replies), "reply");
        eve.createTemporaryQueue().delete();
    }

    static void takeover() throws Exception {
        ActiveMQConnection ann = connect("ann", "victim");
        ActiveMQConnection eve = (ActiveMQConnection) factory(false).createConnection("eve", "secret");
        eve.getConnectionInfo().setConnectionId(ann.getConnectionInfo().getConnectionId());
        denied("another user's connection id", eve::start);
        send(session(ann), queue("shop.takeover"), "still connected");
    }

    static ActiveMQConnectionFactory factory(boolean withCertificate) throws Exception {
        KeyStore store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        store.setCertificateEntry("authority", certificate(args[1]));
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(store);
        char[] password = "unused".toCharArray();
        if (withCertificate) {
            var key = KeyFactory.getInstance("EC").generatePrivate(new PKCS8EncodedKeySpec(Files.readAllBytes(Path.of(args[3]))));
            store.setKeyEntry("own", key, password, new Certificate[] {certificate(args[2])});
        }
        KeyManagerFactory keys = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        keys.init(store, password);
        ActiveMQSslConnectionFactory factory = new ActiveMQSslConnectionFactory("ssl://" + args[0]);
        factory.setKeyAndTrustManagers(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return factory;
    }

    static Certificate certificate(String file) throws Exception {
        try (var in = new FileInputStream(file)) {
            return CertificateFactory.getInstance("X.509").generateCertificate(in);
        }
    }

    static ActiveMQConnection connect(String user, String clientID) throws Exception {
        Connection connection = factory(false).createConnection(user, user == null ? null : "secret");
        connection.setClientID(clientID);
        connection.start();
        return (ActiveMQConnection) connection;
    }

    static Session session(Connection connection) throws JMSException {
        return connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    static ActiveMQQueue queue(String name) { return new ActiveMQQueue(name); }

    static ActiveMQTopic topic(String name) { return new ActiveMQTopic(name); }

    static void send(Session session, Destination to, String text) throws JMSException {
        session.createProducer(to).send(session.createTextMessage(text));
    }

    static Message expect(MessageConsumer consumer, String text) throws JMSException {
        Message m = consumer.receive(PATIENCE);
        check(m != null && text.equals(((TextMessage) m).getText()), "want " + text + ", got " + m);
        return m;
    }

    interface Step { void run() throws Exception; }

    static void denied(String what, Step step) throws Exception {
        try {
            step.run();
        } catch (JMSSecurityException expected) {
            return;
        }
        throw new AssertionError(what + " was allowed");
    }

    static void check(boolean holds, String what) {
        if (!holds) throw new AssertionError(what);
    }
}
