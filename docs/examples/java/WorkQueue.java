import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import java.util.List;
import org.apache.qpid.jms.JmsConnectionFactory;

public class WorkQueue {
    static void work(String job, int attempt) {
        if (job.equals("broken") || (job.equals("flaky") && attempt == 1)) {
            throw new IllegalStateException("it did not work");
        }
    }

    public static void main(String[] args) throws JMSException {
        var factory = new JmsConnectionFactory(System.getenv().getOrDefault("AMQP_URL", "amqp://127.0.0.1:5672"));
        try (JMSContext context = factory.createContext(JMSContext.SESSION_TRANSACTED)) {
            Queue jobs = context.createQueue("jobs");
            for (String job : List.of("easy", "flaky", "broken")) {
                context.createProducer().send(jobs, job);
            }
            context.commit(); // returns once the messages are on the broker's disk

            JMSConsumer consumer = context.createConsumer(jobs);
            while (true) {
                Message message = consumer.receive();
                String job = null;
                int attempt = message.getIntProperty("JMSXDeliveryCount");
                try {
                    job = message.getBody(String.class);
                    work(job, attempt);
                } catch (JMSException | RuntimeException failure) {
                    System.out.printf("%s, attempt %d: %s%n", job, attempt, failure.getMessage());
                    context.rollback();
                    continue;
                }
                System.out.printf("%s, attempt %d: done%n", job, attempt);
                context.commit();
            }
        }
    }
}
