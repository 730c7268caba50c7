import jakarta.jms.*;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** One connection of a JMS client, for the scenarios that all libraries share. */
class JmsClient implements AutoCloseable {
    // These are Qpid JMS's own way to reject a message.
    private static final int REJECTED = 2;
    private static final String ACK_TYPE = "JMS_AMQP_ACK_TYPE";

    private record Delivery(Object subscription, Message message) {}

    private final BlockingQueue<Delivery> inbox = new LinkedBlockingQueue<>();
    private final List<Message> messages = new ArrayList<>();
    private final Map<String, Destination> destinations = new HashMap<>();
    private final Map<Object, MessageConsumer> consumers = new HashMap<>();
    private Connection connection;
    private Session session;
    private int individualAcknowledge;

    void call(Driver.Frame request, Driver.Frame answer) throws Exception {
        var headers = request.headers;
        switch (request.command) {
            case "CONNECT" -> {
                var url = (String) headers.get("url");
                individualAcknowledge = url.contains("tcp://") ? 4 : 101; // each client has its own number for this mode
                connection = JmsScenario.factory(url).createConnection((String) headers.get("login"), (String) headers.get("passcode"));
                connection.start();
                session = JmsScenario.session(connection);
            }
            case "SEND" -> answer.headers = Map.of("message-id", send(request));
            case "SUBSCRIBE" -> {
                var from = request.destination.isEmpty() ? session.createTemporaryQueue() : destination(request.destination);
                var mode = headers.get("ack").equals("auto") ? Session.AUTO_ACKNOWLEDGE : individualAcknowledge;
                var consumer = JmsScenario.session(connection, mode).createConsumer(from, (String) headers.get("selector"));
                consumer.setMessageListener(message -> inbox.add(new Delivery(headers.get("id"), message)));
                consumers.put(headers.get("id"), consumer);
                answer.destination = address(from);
            }
            case "RECEIVE" -> {
                var delivery = inbox.poll((long) (request.seconds * 1000), TimeUnit.MILLISECONDS);
                if (delivery != null) {
                    describe(delivery, answer);
                }
            }
            case "ACK" -> messages.get(request.index).acknowledge();
            case "NACK" -> {
                messages.get(request.index).setIntProperty(ACK_TYPE, REJECTED);
                messages.get(request.index).acknowledge();
            }
            case "UNSUBSCRIBE" -> consumers.get(headers.get("id")).close();
            case "DISCONNECT" -> connection.close();
            default -> throw new UnsupportedOperationException(request.command);
        }
    }

    @Override
    public void close() throws JMSException {
        if (connection != null) {
            connection.close();
        }
    }

    /** An address that came in a message stands for the very object that came, as it does in a JMS program. */
    private Destination destination(String address) throws JMSException {
        if (destinations.containsKey(address)) {
            return destinations.get(address);
        }
        var name = address.replaceFirst("^(queue|topic)://", "");
        return address.startsWith("topic://") ? session.createTopic(name) : session.createQueue(name);
    }

    private String address(Destination destination) throws JMSException {
        if (destination == null) {
            return null;
        }
        var kind = destination instanceof TemporaryQueue ? "temp-queue://" : destination instanceof Topic ? "topic://" : "queue://";
        var address = kind + (destination instanceof Topic topic ? topic.getTopicName() : ((Queue) destination).getQueueName());
        destinations.put(address, destination);
        return address;
    }

    private String send(Driver.Frame request) throws Exception {
        var message = compose(request.kind, request.body);
        try (var producer = session.createProducer(destination(request.destination))) {
            producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
            for (var header : request.headers.entrySet()) {
                var value = header.getValue();
                switch (header.getKey()) {
                    case "message-id" -> {} // a JMS program cannot choose it
                    case "correlation-id" -> message.setJMSCorrelationID((String) value);
                    case "reply-to" -> message.setJMSReplyTo(destination((String) value));
                    case "type" -> message.setJMSType((String) value);
                    case "persistent" -> producer.setDeliveryMode((Boolean) value ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT);
                    case "priority" -> producer.setPriority((Integer) value);
                    case "ttl" -> producer.setTimeToLive((Integer) value);
                    default -> message.setObjectProperty(header.getKey(), value);
                }
            }
            producer.send(message);
        }
        return message.getJMSMessageID();
    }

    private Message compose(String kind, byte[] body) throws Exception {
        if (kind.equals("bytes")) {
            var message = session.createBytesMessage();
            message.writeBytes(body);
            return message;
        }
        if (kind.equals("map")) {
            var message = session.createMapMessage();
            for (var entry : ((Map<?, ?>) Driver.JSON.readValue(body, Map.class)).entrySet()) {
                message.setObject((String) entry.getKey(), entry.getValue());
            }
            return message;
        }
        return session.createTextMessage(new String(body, StandardCharsets.UTF_8));
    }

    private void describe(Delivery delivery, Driver.Frame frame) throws Exception {
        var message = delivery.message;
        messages.add(message);
        frame.command = "MESSAGE";
        frame.headers = new HashMap<>();
        for (var name : Collections.list((java.util.Enumeration<?>) message.getPropertyNames())) {
            frame.headers.put((String) name, message.getObjectProperty((String) name));
        }
        frame.headers.put("subscription", delivery.subscription);
        frame.headers.put("destination", address(message.getJMSDestination()));
        frame.headers.put("message-id", message.getJMSMessageID());
        frame.headers.put("correlation-id", message.getJMSCorrelationID());
        frame.headers.put("reply-to", address(message.getJMSReplyTo()));
        frame.headers.put("type", message.getJMSType());
        frame.headers.put("persistent", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
        frame.headers.put("priority", message.getJMSPriority());
        frame.headers.put("redelivered", message.getJMSRedelivered());
        frame.kind = message instanceof TextMessage ? "text" : message instanceof BytesMessage ? "bytes" : "map";
        var body = JmsScenario.body(message);
        if (body instanceof String text) {
            frame.body = text.getBytes(StandardCharsets.UTF_8);
        } else if (body instanceof byte[] bytes) {
            frame.body = bytes;
        } else if (body != null) {
            frame.body = Driver.JSON.writeValueAsBytes(body);
        }
    }
}
