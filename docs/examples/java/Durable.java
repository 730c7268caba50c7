import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.util.List;
import org.apache.qpid.jms.JmsConnectionFactory;

public class Durable {
    static JMSConsumer subscribe(JMSContext context) {
        context.setClientID("billing");
        return context.createDurableConsumer(context.createTopic("orders"), "invoices");
    }

    public static void main(String[] args) throws JMSException {
        var factory = new JmsConnectionFactory(System.getenv().getOrDefault("AMQP_URL", "amqp://127.0.0.1:5672"));

        // Subscribe once, and go away.
        try (JMSContext subscriber = factory.createContext(JMSContext.CLIENT_ACKNOWLEDGE)) {
            subscribe(subscriber);
        }

        try (JMSContext publisher = factory.createContext()) {
            for (String order : List.of("order 1", "order 2")) {
                // A message is persistent by default, and send then returns once it is on the broker's disk.
                publisher.createProducer().send(publisher.createTopic("orders"), order);
                System.out.println("published " + order);
            }
        }

        // Come back under the same two names.
        try (JMSContext subscriber = factory.createContext(JMSContext.CLIENT_ACKNOWLEDGE)) {
            JMSConsumer consumer = subscribe(subscriber);
            while (true) {
                Message message = consumer.receive();
                System.out.println("received " + message.getBody(String.class));
                message.acknowledge();
            }
        }
    }
}
