import jakarta.jms.*;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * One producer and one consumer of persistent messages of 1 KiB, each on its own connection with the client's default settings.
 * The arguments are a URL and the number of messages in each side's transactions, or 0 for none. It prints the count of
 * messages received fifty times a second, until it is killed.
 */
public class Load {
    /** The producer stays within this many messages of the consumer, so that each message counted was both sent and received. */
    private static final int LEAD = 5000;

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        var factory = new ActiveMQConnectionFactory(args[0]);
        int batch = Integer.parseInt(args[1]);
        var room = new Semaphore(LEAD);
        var received = new AtomicLong();

        repeat(factory, batch, session -> {
            var producer = session.createProducer(session.createQueue("load"));
            var body = new byte[1024];
            new java.util.Random(1).nextBytes(body);
            return () -> {
                room.acquire();
                var message = session.createBytesMessage();
                message.writeBytes(body);
                producer.send(message);
            };
        });
        repeat(factory, batch, session -> {
            var consumer = session.createConsumer(session.createQueue("load"));
            return () -> {
                if (((BytesMessage) consumer.receive()).getBodyLength() != 1024) {
                    throw new JMSException("a body has the wrong length");
                }
                received.incrementAndGet();
                room.release();
            };
        });
        while (true) {
            System.out.println(received);
            Thread.sleep(20);
        }
    }

    private interface Step {
        void run() throws Exception;
    }

    private interface Role {
        Step prepare(Session session) throws JMSException;
    }

    /** Repeats a role's step in a thread of its own, and commits after each batch. */
    private static void repeat(ConnectionFactory factory, int batch, Role role) throws JMSException {
        var connection = factory.createConnection();
        connection.start();
        var session = connection.createSession(batch > 0 ? Session.SESSION_TRANSACTED : Session.AUTO_ACKNOWLEDGE);
        var step = role.prepare(session);
        new Thread(() -> {
            try {
                for (long count = 1; ; count++) {
                    step.run();
                    if (batch > 0 && count % batch == 0) {
                        session.commit();
                    }
                }
            } catch (Exception e) {
                throw new RuntimeException(e);
            }
        }).start();
    }
}
