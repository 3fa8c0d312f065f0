import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Prints each change that the test is to make, and checks what Java's failover client then sees. */
public class Revoke {
    static final BlockingQueue<JMSException> heard = new LinkedBlockingQueue<>();

    static void expect(String text) throws InterruptedException {
        JMSException e = heard.poll(1, TimeUnit.MINUTES);
        if (!(e instanceof JMSSecurityException) || !e.getMessage().contains(text)) {
            throw new AssertionError("expected a JMSSecurityException with " + text, e);
        }
    }

    static void run(String address) throws Exception {
        Connection connection = new ActiveMQConnectionFactory("failover:(tcp://" + address + ")").createConnection("ann", "secret");
        connection.setExceptionListener(heard::add);
        connection.start();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = session.createProducer(session.createQueue("shop.out"));
        MessageConsumer consumer = session.createConsumer(session.createQueue("shop.in"));

        System.out.println("remove the right");
        if (consumer.receive() != null) {
            throw new AssertionError("a message came");
        }
        expect("may not read queue://shop.in");
        producer.send(session.createTextMessage("the connection still works"));

        System.out.println("remove the user");
        expect("has been removed");
        try {
            producer.send(session.createTextMessage("too late"));
        } catch (JMSException e) {
            System.out.println("refused: " + e);
            return;
        }
        throw new AssertionError("a removed user has sent a message");
    }

    public static void main(String[] args) {
        try {
            run(args[0]);
            System.exit(0);
        } catch (Throwable e) {
            e.printStackTrace();
            System.exit(1);
        }
    }
}
