import java.io.BufferedReader;
import java.io.InputStreamReader;
import javax.jms.MessageListener;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.springframework.jms.connection.UserCredentialsConnectionFactoryAdapter;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/**
 * A Spring application that sends numbered orders to itself, and logs in for each one. It takes the broker's URL, and prints
 * "sent N", "used PASSWORD", "got N" and "failed WHY". Each line of input is a password, which the application starts to use. At the end of
 * the input it prints "stopped", and only listens.
 */
public final class Shop {
  private static volatile String password;
  private static volatile boolean stopping;

  public static void main(String[] args) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    password = input.readLine();
    Thread sender = new Thread(() -> send(args[0]));
    sender.start();
    DefaultMessageListenerContainer listener = null;
    for (String line = password; line != null; line = input.readLine()) {
      password = line;
      if (listener != null) {
        listener.shutdown();
      }
      listener = listen(args[0]);
    }
    stopping = true;
    sender.join();
    System.out.println("stopped");
  }

  private static UserCredentialsConnectionFactoryAdapter factory(String url, String password) {
    UserCredentialsConnectionFactoryAdapter factory = new UserCredentialsConnectionFactoryAdapter();
    factory.setTargetConnectionFactory(new ActiveMQConnectionFactory(url));
    factory.setUsername("shop");
    factory.setPassword(password);
    return factory;
  }

  private static void send(String url) {
    for (int n = 0; !stopping; n++) {
      try {
        String used = password;
        new JmsTemplate(factory(url, used)).convertAndSend("orders", Integer.toString(n));
        System.out.println("sent " + n);
        System.out.println("used " + used);
        Thread.sleep(20);
      } catch (RuntimeException | InterruptedException e) {
        System.out.println("failed " + e);
      }
    }
  }

  private static DefaultMessageListenerContainer listen(String url) {
    DefaultMessageListenerContainer listener = new DefaultMessageListenerContainer();
    listener.setConnectionFactory(factory(url, password));
    listener.setDestinationName("orders");
    listener.setReceiveTimeout(100);
    listener.setMessageListener((MessageListener) message -> {
      try {
        System.out.println("got " + ((TextMessage) message).getText());
      } catch (javax.jms.JMSException e) {
        System.out.println("failed " + e);
      }
    });
    listener.setSessionAcknowledgeMode(javax.jms.Session.CLIENT_ACKNOWLEDGE);
    listener.afterPropertiesSet();
    listener.start();
    return listener;
  }
}
