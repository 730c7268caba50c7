import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import java.util.List;
import java.util.Locale;
import java.util.UUID;
import java.util.concurrent.TimeoutException;
import org.apache.qpid.jms.JmsConnectionFactory;

public class RequestReply {
    static final long TIMEOUT = 30_000; // milliseconds

    static void serve(JMSContext server) throws JMSException {
        JMSConsumer requests = server.createConsumer(server.createQueue("shout"));
        while (true) {
            Message request = requests.receive();
            if (request.getJMSReplyTo() != null) {
                server.createProducer()
                    .setJMSCorrelationID(request.getJMSCorrelationID())
                    .send(request.getJMSReplyTo(), request.getBody(String.class).toUpperCase(Locale.ROOT));
            }
            request.acknowledge();
        }
    }

    static String ask(JMSContext client, Queue replyTo, JMSConsumer replies, String text) throws JMSException, TimeoutException {
        String id = UUID.randomUUID().toString();
        long deadline = System.currentTimeMillis() + TIMEOUT;
        client.createProducer()
            .setJMSReplyTo(replyTo)
            .setJMSCorrelationID(id)
            .setTimeToLive(TIMEOUT)
            .send(client.createQueue("shout"), text);
        while (true) {
            Message reply = replies.receive(Math.max(1, deadline - System.currentTimeMillis()));
            if (reply == null) {
                throw new TimeoutException("no reply to " + text);
            }
            if (id.equals(reply.getJMSCorrelationID())) {
                return reply.getBody(String.class);
            }
        }
    }

    static void askTwice(JmsConnectionFactory factory) {
        try (JMSContext client = factory.createContext()) {
            Queue replyTo = client.createTemporaryQueue();
            JMSConsumer replies = client.createConsumer(replyTo);
            for (String text : List.of("hello", "goodbye")) {
                System.out.println(text + " -> " + ask(client, replyTo, replies, text));
            }
        } catch (JMSException | TimeoutException failure) {
            throw new IllegalStateException(failure);
        }
    }

    public static void main(String[] args) throws JMSException {
        var factory = new JmsConnectionFactory(System.getenv().getOrDefault("AMQP_URL", "amqp://127.0.0.1:5672"));
        new Thread(() -> askTwice(factory)).start();
        try (JMSContext server = factory.createContext(JMSContext.CLIENT_ACKNOWLEDGE)) {
            serve(server);
        }
    }
}
