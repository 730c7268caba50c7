import jakarta.jms.*;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;

/**
 * A producer or a consumer that works until a file named stop appears, and prints "handled" and each message's text. The
 * arguments are a URL, a client id, "send" or "receive", and destinations. Its subscriptions to topics are durable.
 */
public class Service {
    public static void main(String[] args) throws Exception {
        var destinations = Arrays.stream(args).skip(3).map(name -> ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE)).toList();
        var factory = new ActiveMQConnectionFactory(args[0]);
        factory.setClientID(args[1]);
        factory.setCheckForDuplicates(false); // The client would hide a message that came twice.
        try (var connection = factory.createConnection()) {
            var session = connection.createSession();
            if (args[2].equals("send")) {
                send(session, args[1], destinations);
            } else {
                receive(connection, session, destinations);
            }
        }
    }

    private static boolean working() throws InterruptedException {
        Thread.sleep(10);
        return !Files.exists(Path.of("stop"));
    }

    private static void send(Session session, String name, List<ActiveMQDestination> destinations) throws Exception {
        var producer = session.createProducer(null);
        System.err.println("ready");
        for (int number = 1; working(); number++) {
            var destination = destinations.get(number % destinations.size());
            var text = destination.getPhysicalName() + "-" + name + "-" + number;
            producer.send(destination, session.createTextMessage(text));
            System.out.println("handled " + text);
        }
    }

    private static void receive(Connection connection, Session session, List<ActiveMQDestination> destinations) throws Exception {
        for (var destination : destinations) {
            var consumer = destination instanceof Topic topic ? session.createDurableSubscriber(topic, "feed") : session.createConsumer(destination);
            consumer.setMessageListener(message -> {
                try {
                    System.out.println("handled " + message.getBody(String.class));
                } catch (JMSException e) {
                    System.out.println("handled " + e);
                }
            });
        }
        connection.start();
        System.err.println("ready");
        while (working()) {
            // The listeners do the work.
        }
        connection.stop();
    }
}
