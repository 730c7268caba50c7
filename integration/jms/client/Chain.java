import jakarta.jms.*;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * A producer, a worker that moves each message to a second queue in a transaction, and a consumer. They connect to the
 * failover: URL in the argument, and print what ../doc.go describes.
 */
public class Chain {
    private static volatile boolean finished;

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        var factory = new ActiveMQConnectionFactory(args[0]);
        var producing = connect(factory, "producer").createSession();
        var consuming = connect(factory, "consumer").createSession();
        // The client would hide a job that comes again, as it could not if another worker got that job.
        factory.setCheckForDuplicates(false);
        factory.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
        var working = connect(factory, "worker").createSession(Session.SESSION_TRANSACTED);
        var worker = new Thread(() -> work(working));
        worker.start();

        Set<String> received = ConcurrentHashMap.newKeySet();
        consuming.createConsumer(consuming.createQueue("done")).setMessageListener(message -> {
            System.out.println("received " + text(message));
            received.add(text(message));
        });
        int sent = produce(producing);
        while (received.size() < sent) {
            Thread.sleep(20);
        }
        finished = true;
        worker.join();
        working.close();
        consuming.close();
        int left = 0;
        for (var queue : List.of("jobs", "done", "ActiveMQ.DLQ")) {
            left += Collections.list((Enumeration<?>) producing.createBrowser(producing.createQueue(queue)).getEnumeration()).size();
        }
        System.out.println("left " + left);
        System.exit(0);
    }

    private static Connection connect(ConnectionFactory factory, String clientId) throws JMSException {
        var connection = factory.createConnection();
        connection.setClientID(clientId);
        connection.start();
        return connection;
    }

    private static int produce(Session session) throws Exception {
        var producer = session.createProducer(session.createQueue("jobs"));
        int count = 0;
        while (!Files.exists(Path.of("stop"))) {
            count++;
            producer.send(session.createTextMessage(String.valueOf(count)));
            System.out.println("sent " + count);
            Thread.sleep(2);
        }
        return count;
    }

    private static void work(Session session) {
        try {
            var consumer = session.createConsumer(session.createQueue("jobs"));
            var producer = session.createProducer(session.createQueue("done"));
            while (!finished) {
                var job = consumer.receive(100);
                try {
                    if (job != null) {
                        producer.send(session.createTextMessage(text(job)));
                        session.commit();
                    }
                } catch (TransactionRolledBackException | jakarta.jms.IllegalStateException interrupted) {
                    // The job comes again, unless the commit did reach the broker.
                    session.rollback();
                }
            }
        } catch (JMSException e) {
            throw new RuntimeException(e);
        }
    }

    private static String text(Message message) {
        try {
            return message.getBody(String.class);
        } catch (JMSException e) {
            throw new RuntimeException(e);
        }
    }
}
