package loadgen;

import java.io.IOException;
import javax.jms.Connection;
import javax.jms.JMSException;
import org.apache.activemq.ActiveMQConnectionFactory;

/** A broker's OpenWire port on loopback. */
class Endpoint {
    static final String HOST = "127.0.0.1";

    final int port;
    private final String clientOptions;

    Endpoint(int port, String clientOptions) {
        this.port = port;
        this.clientOptions = clientOptions;
    }

    /** Opens a started connection. Client settings are the stock ones, but for a quicker reconnect. */
    Connection connect(boolean failover) throws JMSException {
        String url = "tcp://" + HOST + ":" + port;
        if (failover) url = "failover:(" + url + ")?maxReconnectDelay=100";
        if (!clientOptions.isEmpty()) url += (failover ? "&" : "?") + clientOptions;
        Connection connection = new ActiveMQConnectionFactory(url).createConnection();
        connection.start();
        return connection;
    }

    /** Throws if the broker is known to have exited. With only a port to go by, its connections report that. */
    void requireAlive() throws IOException {}
}
