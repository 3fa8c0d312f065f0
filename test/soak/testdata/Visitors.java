import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;

/**
 * Runs connections of ActiveMQ's client for the soak test. A line of standard input is a client's number, a verb and
 * its arguments, separated by tabs. The answer is the number, a tab, and any error. A message that arrives is printed
 * after "got" and a tab.
 */
public class Visitors {
    public static void main(String[] args) throws Exception {
        Map<String, Visitors> clients = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t", -1);
            Visitors client = clients.computeIfAbsent(words[0], number -> new Visitors());
            client.thread.execute(() -> {
                String error = "";
                try {
                    client.run(words);
                } catch (Exception e) {
                    error = e.toString().replace('\n', ' ');
                }
                System.out.println(words[0] + "\t" + error);
            });
        }
        Runtime.getRuntime().halt(0);
    }

    private final Executor thread = Executors.newSingleThreadExecutor();
    private Connection connection;
    private Session plain, transacted, listening;
    private MessageProducer sender, stager;

    private void run(String[] words) throws JMSException {
        switch (words[1]) {
            case "connect" -> connect(words[2], words[3]);
            case "send" -> send(sender, words);
            case "stage" -> send(stager, words);
            case "commit" -> transacted.commit();
            case "rollback" -> transacted.rollback();
            case "listen" -> listen(destination(words[2]), words[3], words[4], Boolean.parseBoolean(words[5]));
            case "stop" -> listening.close();
            case "unsubscribe" -> plain.unsubscribe(words[2]);
            case "ask" -> ask(destination(words[2]));
            case "close" -> connection.close();
            default -> throw new IllegalArgumentException(words[1]);
        }
    }

    private static Destination destination(String name) {
        return ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE);
    }

    private void connect(String url, String clientID) throws JMSException {
        connection = new ActiveMQConnectionFactory(url).createConnection();
        try {
            connection.setClientID(clientID);
            connection.start();
        } catch (JMSException e) {
            connection.close();
            throw e;
        }
        plain = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        transacted = connection.createSession(true, Session.SESSION_TRANSACTED);
        sender = plain.createProducer(null);
        stager = transacted.createProducer(null);
    }

    /** The arguments are the destination, body, tag, time to live, delay, and whether it is non-persistent and keyed. */
    private void send(MessageProducer producer, String[] words) throws JMSException {
        Message m = plain.createTextMessage(words[3]);
        m.setStringProperty("tag", words[4]);
        if (!words[6].equals("0")) m.setLongProperty("AMQ_SCHEDULED_DELAY", Long.parseLong(words[6]));
        if (Boolean.parseBoolean(words[8])) m.setStringProperty("_AMQ_DUPL_ID", words[3].split(" ")[0]);
        int mode = Boolean.parseBoolean(words[7]) ? DeliveryMode.NON_PERSISTENT : DeliveryMode.PERSISTENT;
        producer.send(destination(words[2]), m, mode, Message.DEFAULT_PRIORITY, Long.parseLong(words[5]));
    }

    private void listen(Destination from, String selector, String durable, boolean inTransactions) throws JMSException {
        Session session = listening = connection.createSession(inTransactions, Session.AUTO_ACKNOWLEDGE);
        MessageConsumer consumer = durable.isEmpty()
                ? session.createConsumer(from, selector)
                : session.createDurableSubscriber((Topic) from, durable, selector, false);
        consumer.setMessageListener(m -> {
            try {
                System.out.println("got\t" + ((TextMessage) m).getText());
                if (inTransactions) session.commit();
            } catch (JMSException e) {
                // The session is closing or cut off, and the message comes again.
            }
        });
    }

    private void ask(Destination to) throws JMSException {
        TemporaryQueue answers = plain.createTemporaryQueue();
        MessageConsumer consumer = plain.createConsumer(answers);
        Message question = plain.createTextMessage("?");
        question.setJMSReplyTo(answers);
        sender.send(to, question);
        if (consumer.receive(30_000) == null) throw new JMSException("no answer");
        consumer.close();
        answers.delete();
    }
}
