import java.util.Arrays;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Answers three requests on the queue "orders" with what Java saw of them. */
public class Reply {
    public static void main(String[] args) throws Exception {
        Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection();
        try {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            MessageConsumer consumer = session.createConsumer(session.createQueue("orders"));
            MessageProducer producer = session.createProducer(null);

            TextMessage text = (TextMessage) consumer.receive(20_000);
            TextMessage reply = session.createTextMessage(text.getText() + "\0" + text.getText().length());
            reply.setJMSCorrelationID(text.getJMSCorrelationID());
            reply.setStringProperty("note", text.getStringProperty("note"));
            reply.setIntProperty("noteLength", text.getStringProperty("note").length());
            reply.setIntProperty("doubled", 2 * text.getIntProperty("n"));
            reply.setDoubleProperty("ratio", 1e-4);
            reply.setStringProperty("ratioInJava", Double.toString(1e-4));
            reply.setBooleanProperty("wasPersistent", text.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
            reply.setJMSReplyTo(session.createTopic("replies"));
            producer.send(text.getJMSReplyTo(), reply, DeliveryMode.NON_PERSISTENT, text.getJMSPriority(), 0);

            BytesMessage bytes = (BytesMessage) consumer.receive(20_000);
            byte[] data = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(data);
            BytesMessage echo = session.createBytesMessage();
            echo.writeBytes(data);
            echo.setStringProperty("seen", Arrays.toString(data));
            producer.send(text.getJMSReplyTo(), echo);

            BytesMessage latin1 = (BytesMessage) consumer.receive(20_000);
            data = new byte[(int) latin1.getBodyLength()];
            latin1.readBytes(data);
            echo = session.createBytesMessage();
            echo.writeBytes(data);
            echo.setJMSCorrelationID(latin1.getJMSCorrelationID());
            echo.setStringProperty("noteStart", latin1.getStringProperty("note").substring(0, 2));
            producer.send(latin1.getJMSReplyTo(), echo);
        } finally {
            connection.close();
        }
    }
}
