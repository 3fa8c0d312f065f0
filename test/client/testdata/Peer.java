import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.*;
import org.fusesource.hawtbuf.UTF8Buffer;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.adapter.MessageListenerAdapter;

/** The Java side of java_test.go: Peer URL PREFIX. It exits with a stack trace at the first difference. */
public class Peer {
    static final String TEXT = "na\u00efve \0 \u65e5\u672c\u8a9e \ud83d\ude00", SMILE = " \ud83d\ude00";
    static final long EXPIRES = 4102444800000L;
    static final List<Object> STREAM =
        Arrays.asList(true, (byte) -1, (short) 2, 3, 4L, 5.5f, 6.5, '\u00e9', TEXT, new byte[] {7}, null);
    static final byte[] BYTES = {0, 1, -2, -1};

    static Map<String, Object> everyValue() {
        Map<String, Object> values = new HashMap<>(Map.of(
            "bool", true, "byte", Byte.MIN_VALUE, "short", Short.MIN_VALUE, "int", Integer.MIN_VALUE,
            "long", Long.MIN_VALUE, "float", 1.5f, "double", -2.25, "char", '\u00e9'));
        values.putAll(Map.of(
            "string", TEXT, "long string", TEXT.repeat(4000), "bytes", new byte[] {0, -1},
            "list", List.of(1, TEXT), "map", Map.of("inner", TEXT)));
        values.put("null", null);
        return values;
    }

    public static void main(String[] args) {
        try {
            for (boolean compress : new boolean[] {false, true}) {
                ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory(args[0]);
                factory.setUseCompression(compress);
                Connection connection = factory.createConnection();
                connection.start();
                Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
                check(session, args[1] + ".to-java");
                send(session, args[1] + ".to-go");
                connection.close();
            }
            spring(new ActiveMQConnectionFactory(args[0]), args[1]);
        } catch (Throwable e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static void send(Session session, String queue) throws Exception {
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(BYTES);
        MapMessage map = session.createMapMessage();
        for (var entry : everyValue().entrySet()) map.setObject(entry.getKey(), entry.getValue());
        StreamMessage stream = session.createStreamMessage();
        for (Object value : STREAM) stream.writeObject(value);
        MessageProducer producer = session.createProducer(session.createQueue(queue));
        for (javax.jms.Message m : List.of(session.createMessage(), session.createTextMessage(TEXT.repeat(5000)), bytes, map, stream,
                session.createObjectMessage("hi"))) {
            for (var entry : everyValue().entrySet()) ((ActiveMQMessage) m).setProperty(entry.getKey(), entry.getValue());
            m.setJMSCorrelationID("correlation" + SMILE);
            m.setJMSType("type" + SMILE);
            m.setJMSReplyTo(session.createTopic("replies"));
            m.setStringProperty("JMSXGroupID", "group" + SMILE);
            m.setIntProperty("JMSXGroupSeq", 3);
            producer.send(m, DeliveryMode.PERSISTENT, 7, TimeUnit.DAYS.toMillis(1));
        }
    }

    static void check(Session session, String queue) throws Exception {
        MessageConsumer consumer = session.createConsumer(session.createQueue(queue + "?consumer.prefetchSize=0"));
        same(ActiveMQMessage.class, next(consumer).getClass());
        same(TEXT.repeat(5000), ((TextMessage) next(consumer)).getText());
        BytesMessage bytes = (BytesMessage) next(consumer);
        byte[] body = new byte[(int) bytes.getBodyLength()];
        bytes.readBytes(body);
        same(BYTES, body);
        MapMessage map = (MapMessage) next(consumer);
        same(everyValue().keySet(), new HashSet<Object>(Collections.list((Enumeration<?>) map.getMapNames())));
        for (var entry : everyValue().entrySet()) same(entry.getValue(), map.getObject(entry.getKey()));
        StreamMessage stream = (StreamMessage) next(consumer);
        for (Object value : STREAM) same(value, stream.readObject());
        same("hi", ((ObjectMessage) next(consumer)).getObject());
        consumer.close();
    }

    static javax.jms.Message next(MessageConsumer consumer) throws Exception {
        javax.jms.Message m = Objects.requireNonNull(consumer.receive(60_000), "no message from Go");
        for (var entry : everyValue().entrySet()) same(entry.getValue(), m.getObjectProperty(entry.getKey()));
        same("correlation" + SMILE, m.getJMSCorrelationID());
        same("type" + SMILE, m.getJMSType());
        same(new ActiveMQTopic("replies"), m.getJMSReplyTo());
        same("group" + SMILE, m.getStringProperty("JMSXGroupID"));
        same(3, m.getIntProperty("JMSXGroupSeq"));
        same(7, m.getJMSPriority());
        same(DeliveryMode.PERSISTENT, m.getJMSDeliveryMode());
        same(EXPIRES, m.getJMSExpiration());
        same(true, m.getJMSMessageID().startsWith("ID:") && m.getJMSTimestamp() > 0);
        return m;
    }

    static void same(Object want, Object got) {
        if (!Objects.deepEquals(want, plain(got))) throw new AssertionError(String.format("want %.200s, got %.200s", want, got));
    }

    /** The client leaves the strings of a nested map or list in its own buffer type. */
    static Object plain(Object value) {
        if (value instanceof UTF8Buffer) return value.toString();
        if (value instanceof List<?> list) return list.stream().map(Peer::plain).toList();
        if (!(value instanceof Map<?, ?> map)) return value;
        Map<Object, Object> copy = new HashMap<>();
        map.forEach((key, entry) -> copy.put(key, plain(entry)));
        return copy;
    }

    public static class Responder {
        public String handleMessage(String request) {
            return "Spring answers " + request;
        }
    }

    /** Go's handler asks the listener here before it answers the template here. */
    static void spring(ConnectionFactory factory, String prefix) throws Exception {
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestinationName(prefix + ".ask-spring");
        container.setMessageListener(new MessageListenerAdapter(new Responder()));
        container.afterPropertiesSet();
        container.start();

        JmsTemplate template = new JmsTemplate(factory);
        template.setReceiveTimeout(60_000);
        TextMessage reply = (TextMessage) template.sendAndReceive(prefix + ".ask-go", s -> s.createTextMessage("a question"));
        same("Go heard: Spring answers a question", Objects.requireNonNull(reply, "no reply from Go").getText());
        container.shutdown();
    }
}
