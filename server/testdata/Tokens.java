import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.MessageListener;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.springframework.jms.JmsException;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** Spring, with the factory of docs/oidc.md, goes on past the end of its tokens. The arguments are the broker and a URL that gives tokens. */
public class Tokens extends ActiveMQConnectionFactory {
    final AtomicInteger logins = new AtomicInteger();
    final URI source;

    Tokens(String[] args) {
        super("failover:(tcp://" + args[0] + ")");
        source = URI.create(args[1]);
    }

    @Override
    public Connection createConnection() throws JMSException {
        try (InputStream token = source.toURL().openStream()) {
            logins.incrementAndGet();
            return createConnection("token", new String(token.readAllBytes()));
        } catch (IOException e) {
            throw new JMSException("cannot read the token: " + e);
        }
    }

    public static void main(String[] args) throws Exception {
        Tokens sending = new Tokens(args), receiving = new Tokens(args);
        Set<String> received = ConcurrentHashMap.newKeySet();
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(receiving);
        container.setDestinationName("shop.java");
        container.setSessionTransacted(true);
        container.setRecoveryInterval(100);
        container.setMessageListener((MessageListener) m -> {
            try {
                received.add(((TextMessage) m).getText());
            } catch (JMSException e) {
                throw new IllegalStateException(e);
            }
        });
        container.afterPropertiesSet();
        container.start();

        JmsTemplate template = new JmsTemplate(new CachingConnectionFactory(sending));
        int sent = 0, failed = 0;
        long deadline = System.nanoTime() + 60_000_000_000L;
        for (boolean renewed = false; !renewed || received.size() < sent; Thread.sleep(10)) {
            if (System.nanoTime() > deadline) {
                System.out.printf("stuck: sent %d, received %d, logins %s and %s%n", sent, received.size(), sending.logins, receiving.logins);
                System.exit(1);
            }
            try {
                if (!renewed) {
                    boolean last = sending.logins.get() > 1 && receiving.logins.get() > 1;
                    template.convertAndSend("shop.java", "message " + sent);
                    sent++;
                    renewed = last;
                }
            } catch (JmsException e) {
                failed++;
            }
        }
        System.out.printf("sent and received %d; %d sends failed and were repeated%n", sent, failed);
        System.exit(0);
    }
}
