import jakarta.jms.*;
import java.util.List;

/** What only Qpid JMS can do, and an application that is written for it. */
public class QpidScenarios extends JmsScenario {
    public void shop() throws Exception {
        Shop.run(url(""), this::saw);
    }

    public void messageIdTypes() throws Exception {
        for (var type : List.of("DEFAULT", "UUID", "UUID_STRING", "PREFIXED_UUID_STRING")) {
            var session = session(connect("jms.messageIDPolicy.messageIDType=" + type));
            var sent = session.createTextMessage("x");
            session.createProducer(queue(type)).send(sent);
            var received = session.createConsumer(queue(type)).receive(PATIENCE);
            saw(type + " is the same", received.getJMSMessageID().equals(sent.getJMSMessageID()));
            var reply = session.createTextMessage("reply");
            reply.setJMSCorrelationID(received.getJMSMessageID());
            session.createProducer(queue(type + "back")).send(reply);
            send(session, queue(type + "back"), LAST);
            var selector = "JMSCorrelationID = '" + sent.getJMSMessageID() + "' OR run IS NOT NULL";
            saw(type + " selects the reply", untilLast(session.createConsumer(queue(type + "back"), selector)));
        }
    }

    public void presettled() throws Exception {
        var session = session(connect("jms.presettlePolicy.presettleAll=true"));
        send(session, queue(""), "1", "2");
        saw("received", take(session.createConsumer(queue("")), 2));
        session.close();
        saw("left", drain(queue("")));
    }

    public void deliveryDelay() throws Exception {
        var session = session();
        var producer = session.createProducer(queue(""));
        var sent = session.createTextMessage("delayed");
        producer.setDeliveryDelay(1000);
        producer.send(sent);
        var message = session.createConsumer(queue("")).receive(PATIENCE);
        saw("early", System.currentTimeMillis() < sent.getJMSDeliveryTime() - 100);
        saw("received", describe(message));
    }

    public void sharedSubscription() throws Exception {
        var session = session();
        attempt("received", () -> {
            var consumer = session.createSharedConsumer(topic(), setting("name"));
            send(session, topic(), "x");
            return take(consumer, 1);
        });
    }

    public void claimedUser() throws Exception {
        var connection = closeLater(factory(url("jms.populateJMSXUserID=true")).createConnection("alice", "secret"));
        send(session(connection), queue(""), "x");
        saw("JMSXUserID", session().createConsumer(queue("")).receive(PATIENCE).getStringProperty("JMSXUserID"));
    }

    public void acknowledgeAfterConsumerClosed() throws Exception {
        var session = session(Session.CLIENT_ACKNOWLEDGE);
        send(session, queue(""), "1", "2");
        var consumer = session.createConsumer(queue(""));
        var message = consumer.receive(PATIENCE);
        letPrefetchFill();
        consumer.close();
        message.acknowledge();
        session.close();
        saw("left", drain(queue("")));
    }
}
