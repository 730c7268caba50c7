import jakarta.jms.*;
import java.util.Map;

/** Messages between Qpid JMS, which speaks AMQP, and ActiveMQ's client, which speaks OpenWire. */
public class AcrossScenarios extends JmsScenario {
    private static final String TEXT = "grüße";

    private Session amqp() throws Exception {
        return session(connectTo("amqp://" + setting("amqp")));
    }

    public void typesToAmqp() throws Exception {
        passEachType(session(), amqp(), TEXT);
    }

    public void compressedTypesToAmqp() throws Exception {
        passEachType(session(connect("jms.useCompression=true")), amqp(), TEXT);
    }

    public void longTypesToAmqp() throws Exception {
        passEachType(session(), amqp(), TEXT.repeat(200_000));
    }

    public void typesFromAmqp() throws Exception {
        passEachType(amqp(), session(), TEXT);
    }

    public void longTypesFromAmqp() throws Exception {
        passEachType(amqp(), session(), TEXT.repeat(200_000));
    }

    public void propertiesToAmqp() throws Exception {
        passProperties(session(), amqp());
    }

    public void propertiesFromAmqp() throws Exception {
        passProperties(amqp(), session());
    }

    public void rocketsToAmqp() throws Exception {
        passRockets(session(), amqp());
    }

    public void rocketsFromAmqp() throws Exception {
        passRockets(amqp(), session());
    }

    /** Puts a character from outside the BMP in each part of a message. A client drops a message that it cannot decode. */
    private void passRockets(Session from, Session to) throws Exception {
        var map = from.createMapMessage();
        map.setString("🚀", "🚀");
        var stream = from.createStreamMessage();
        stream.writeString("🚀");
        var property = from.createTextMessage("x");
        property.setStringProperty("p", "🚀");
        var header = from.createTextMessage("x");
        header.setJMSCorrelationID("🚀");
        var consumer = to.createConsumer(to.createQueue(setting("name")));
        var producer = from.createProducer(from.createQueue(setting("name")));
        for (var sent : Map.of("text", from.createTextMessage("🚀"), "map", map, "stream", stream, "property", property, "header", header).entrySet()) {
            producer.send(sent.getValue());
            producer.send(marked(from, LAST));
            var message = next(consumer);
            if (message.propertyExists("run")) {
                saw(sent.getKey(), "dropped");
                continue;
            }
            attempt(sent.getKey(), () -> typed(switch (sent.getKey()) {
                case "property" -> message.getStringProperty("p");
                case "header" -> message.getJMSCorrelationID();
                default -> body(message);
            }));
            next(consumer);
        }
    }
}
