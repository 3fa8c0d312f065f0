import java.util.ArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import javax.jms.Connection;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Connects and sends with each URL at once, and prints a line for each: ok, failed or waiting. A "!" before a URL waits longer for it. */
public class Try {
    public static void main(String[] urls) throws Exception {
        var pool = Executors.newCachedThreadPool();
        var outcomes = new ArrayList<Future<String>>();
        for (String url : urls) outcomes.add(pool.submit(() -> send(url.replaceFirst("^!", ""))));
        for (int i = 0; i < urls.length; i++) {
            if (urls[i].startsWith("!")) outcomes.get(i).get(90, TimeUnit.SECONDS);
        }
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(3);
        for (var outcome : outcomes) {
            try {
                System.out.println(outcome.get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS));
            } catch (TimeoutException e) {
                System.out.println("waiting");
            }
        }
        System.exit(0);
    }

    static String send(String url) {
        try {
            Connection connection = new ActiveMQConnectionFactory(url).createConnection();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            if (url.contains("clientIDPrefix=send")) session.createProducer(session.createQueue("full")).send(session.createTextMessage());
            return "ok";
        } catch (Exception e) {
            return "failed";
        }
    }
}
