import org.apache.activemq.broker.BrokerFactory;

/** ActiveMQ with the settings at the URL that is its argument. */
public class Peer {
    public static void main(String[] arguments) throws Exception {
        BrokerFactory.createBroker(arguments[0], true).waitUntilStopped();
    }
}
