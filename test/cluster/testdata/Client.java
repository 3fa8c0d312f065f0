import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import javax.jms.*;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.TransactionInfo;
import org.apache.activemq.command.XATransactionId;
import org.apache.activemq.transport.DefaultTransportListener;
import org.apache.activemq.transport.Transport;
import org.apache.activemq.transport.TransportFilter;
import org.apache.activemq.transport.failover.FailoverTransport;

/**
 * Runs ActiveMQ's client on the URL in its argument. Each line of standard input starts a task, on a connection of
 * its own, and standard output tells what happens:
 *
 * <pre>
 * send NAME PAUSE_MS QUEUE...  numbered sends, or with several queues transactions; "sent NAME OUTCOME BEGAN_US ENDED_US"
 * stop                         ends the sends; "stopped NAME"
 * consume QUEUE                "got QUEUE REDELIVERED LABEL"
 * move FROM TO                 receives and sends on in one transaction
 * move-unluckily FROM TO       is move, and loses its socket between the first acknowledgement and its commit
 * prepare NAME QUEUE...        prepares an XA branch; "prepared"
 * commit NAME                  finds the branch and commits it; "sent NAME confirmed ..."
 * </pre>
 *
 * Any connection that loses its socket says "interrupted".
 */
public class Client {
    private static final String PADDING = " " + ".".repeat(1000);
    private static String url;
    private static volatile boolean stopping;

    public static void main(String[] args) throws Exception {
        url = args[0];
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            new Thread(() -> {
                try {
                    run(words);
                } catch (Exception e) {
                    e.printStackTrace();
                    System.out.println("failed " + String.join(" ", words) + ": " + e);
                }
            }).start();
        }
        Runtime.getRuntime().halt(0);
    }

    private static void run(String[] words) throws Exception {
        switch (words[0]) {
            case "send" -> send(words[1], Long.parseLong(words[2]), Arrays.copyOfRange(words, 3, words.length));
            case "stop" -> stopping = true;
            case "consume" -> consume(words[1]);
            case "move" -> move(words[1], words[2], false);
            case "move-unluckily" -> move(words[1], words[2], true);
            case "prepare" -> prepare(words[1], Arrays.copyOfRange(words, 2, words.length));
            case "commit" -> commit(words[1]);
            default -> throw new IllegalArgumentException(words[0]);
        }
    }

    /** Breaks the socket just as the first commit is about to be written. */
    private static class UnluckyFactory extends ActiveMQConnectionFactory {
        UnluckyFactory() { super(url); }

        @Override protected Transport createTransport() throws JMSException {
            return new TransportFilter(super.createTransport()) {
                private boolean broken;

                @Override public Object request(Object command) throws IOException {
                    if (!broken && command instanceof TransactionInfo) {
                        broken = true;
                        try {
                            narrow(FailoverTransport.class).handleTransportFailure(new IOException("bad luck"));
                        } catch (InterruptedException e) {
                            throw new IOException(e);
                        }
                    }
                    return super.request(command);
                }
            };
        }
    }

    private static Connection connect() throws JMSException { return connect(new ActiveMQConnectionFactory(url)); }

    private static Connection connect(ActiveMQConnectionFactory factory) throws JMSException {
        // The client would hide the broker's duplicates, and dead-letter what many faults have rolled back.
        factory.setCheckForDuplicates(false);
        factory.getRedeliveryPolicy().setMaximumRedeliveries(-1);
        factory.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
        ActiveMQConnection connection = (ActiveMQConnection) factory.createConnection();
        connection.addTransportListener(new DefaultTransportListener() {
            @Override public void transportInterupted() { System.out.println("interrupted"); }
        });
        connection.start();
        return connection;
    }

    private static long micros() { return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now()); }

    private static void sendParts(Session session, MessageProducer producer, String name, int number, String[] queues) throws JMSException {
        for (int part = 0; part < queues.length; part++) {
            producer.send(session.createQueue(queues[part]), session.createTextMessage(name + " " + number + " " + part + PADDING));
        }
    }

    private static void send(String name, long pauseMillis, String[] queues) throws Exception {
        boolean transacted = queues.length > 1;
        Session session = connect().createSession(transacted, transacted ? Session.SESSION_TRANSACTED : Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = session.createProducer(null);
        for (int number = 0; !stopping; number++) {
            long began = micros();
            String outcome = "confirmed";
            try {
                sendParts(session, producer, name, number, queues);
                if (transacted) session.commit();
            } catch (JMSException e) {
                // After a failover, Java reports a rollback also for a commit that took effect.
                System.err.println(name + " " + number + ": " + e);
                outcome = "unknown";
                if (transacted) rollBack(session);
            }
            System.out.println("sent " + name + " " + outcome + " " + began + " " + micros());
            if (pauseMillis > 0) Thread.sleep(pauseMillis);
        }
        System.out.println("stopped " + name);
    }

    private static void rollBack(Session session) {
        try {
            session.rollback();
        } catch (JMSException e) {
            System.err.println("rollback: " + e);
        }
    }

    private static void consume(String queue) throws JMSException {
        Session session = connect().createSession(false, Session.AUTO_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(session.createQueue(queue));
        while (true) {
            TextMessage message = (TextMessage) consumer.receive();
            System.out.println("got " + queue + " " + message.getJMSRedelivered() + " " + message.getText().replace(PADDING, ""));
        }
    }

    private static void move(String from, String to, boolean unlucky) throws JMSException {
        Session session = connect(unlucky ? new UnluckyFactory() : new ActiveMQConnectionFactory(url)).createSession(true, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(session.createQueue(from));
        MessageProducer producer = session.createProducer(session.createQueue(to));
        while (true) {
            try {
                producer.send(session.createTextMessage(((TextMessage) consumer.receive()).getText()));
                session.commit();
            } catch (JMSException e) {
                System.err.println("move: " + e);
                rollBack(session);
            }
        }
    }

    private static Xid xid(String name) {
        XATransactionId xid = new XATransactionId();
        xid.setGlobalTransactionId(name.getBytes());
        xid.setBranchQualifier(new byte[] {1});
        return xid;
    }

    private static void prepare(String name, String[] queues) throws Exception {
        XAConnection connection = new ActiveMQXAConnectionFactory(url).createXAConnection();
        XASession session = connection.createXASession();
        XAResource resource = session.getXAResource();
        resource.start(xid(name), XAResource.TMNOFLAGS);
        sendParts(session, session.createProducer(null), name, 0, queues);
        resource.end(xid(name), XAResource.TMSUCCESS);
        resource.prepare(xid(name));
        connection.close();
        System.out.println("prepared");
    }

    private static void commit(String name) throws Exception {
        long began = micros();
        XAResource resource = new ActiveMQXAConnectionFactory(url).createXAConnection().createXASession().getXAResource();
        Xid[] inDoubt = resource.recover(XAResource.TMSTARTRSCAN);
        if (!Arrays.asList(inDoubt).equals(Arrays.asList(xid(name)))) throw new java.lang.IllegalStateException("in doubt: " + Arrays.toString(inDoubt));
        resource.commit(inDoubt[0], false);
        System.out.println("sent " + name + " confirmed " + began + " " + micros());
    }
}
