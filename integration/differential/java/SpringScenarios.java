import java.util.TreeSet;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/** Spring's JmsTemplate and @JmsListener. */
public class SpringScenarios extends JmsScenario {
    /** The listener's database is down for three seconds from its first message. */
    public void listenerOutage() throws Exception {
        var factory = factory(url(openWire() ? "jms.redeliveryPolicy.initialRedeliveryDelay=1000&jms.redeliveryPolicy.redeliveryDelay=1000" : ""));
        for (int number = 1; number <= 5; number++) {
            new JmsTemplate(factory).convertAndSend(setting("name"), "job " + number);
        }
        var recovery = new AtomicLong();
        var done = new LinkedBlockingQueue<String>();
        var container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestinationName(setting("name"));
        container.setSessionTransacted(true);
        container.setErrorHandler(error -> {}); // the rollback is all that is wanted
        container.setMessageListener((SessionAwareMessageListener<?>) (message, session) -> {
            recovery.compareAndSet(0, System.currentTimeMillis() + 3000);
            if (System.currentTimeMillis() < recovery.get()) {
                throw new IllegalStateException("the database is down");
            }
            done.add(message.getBody(String.class));
        });
        container.afterPropertiesSet();
        closeLater(container::shutdown);
        container.start();
        var jobs = new TreeSet<String>();
        for (int i = 0; i < 5; i++) {
            jobs.add(String.valueOf(done.poll(PATIENCE, TimeUnit.MILLISECONDS)));
        }
        saw("done afterwards", jobs);
    }

    /** Without a cache, the template makes a connection, a session and a consumer for each message. */
    public void templateWithoutCache() throws Exception {
        var jms = new JmsTemplate(factory(url(redeliveries(3))));
        jms.setDefaultDestinationName(setting("name"));
        jms.setReceiveTimeout(PATIENCE);
        for (int number = 1; number <= 10; number++) {
            int own = number;
            jms.convertAndSend("job " + number, message -> {
                message.setIntProperty("number", own);
                return message;
            });
        }
        saw("selected", jms.receiveSelectedAndConvert("number = 7"));
        for (int i = 1; i <= 9; i++) {
            var message = jms.receive();
            saw("receive " + i, message.getBody(String.class) + ", redelivered " + message.getJMSRedelivered());
        }
    }
}
