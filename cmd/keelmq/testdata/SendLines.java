import java.util.Scanner;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.transport.failover.FailoverTransport;

/** Sends each line of its input to the failover URL in its argument, and then prints the address in use. */
public class SendLines {
    public static void main(String[] args) throws Exception {
        var connection = (ActiveMQConnection) new ActiveMQConnectionFactory(args[0]).createConnection();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = session.createProducer(session.createQueue("orders"));
        FailoverTransport transport = connection.getTransport().narrow(FailoverTransport.class);
        for (var lines = new Scanner(System.in); lines.hasNextLine(); ) {
            producer.send(session.createTextMessage(lines.nextLine()));
            System.out.println(transport.getConnectedTransportURI());
        }
        connection.close();
    }
}
