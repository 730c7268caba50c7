import org.apache.qpid.jms.JmsConnectionFactory;
import org.springframework.jms.core.JmsTemplate;

/** Spring's JmsTemplate and @JmsListener, on Qpid JMS. */
public class SpringScenarios extends Scenario {
    public void shop() throws Exception {
        Shop.run("amqp://" + setting("amqp"), this::saw);
    }

    /** Without a cache, the template makes a connection, a session and a consumer for each message. */
    public void templateWithoutCache() throws Exception {
        var jms = new JmsTemplate(new JmsConnectionFactory("amqp://" + setting("amqp") + "?jms.redeliveryPolicy.maxRedeliveries=3"));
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
