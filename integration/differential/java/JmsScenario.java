import jakarta.jms.*;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.TreeMap;

/**
 * What the scenarios of all JMS clients share. It calls only the methods of JMS 1.1, since the Makefile also compiles it and
 * most of its subclasses for ActiveMQ 5's client.
 */
abstract class JmsScenario extends Scenario {
    /** The text of a message that is sent after the others, so that nobody has to wait for silence. */
    static final String LAST = "last";

    /** Milliseconds to wait for what should not come. */
    static final long QUIET = 1000;

    /** Finds the client by name, since only one of the two is there when ActiveMQ 5's is driven. */
    static ConnectionFactory factory(String url) throws Exception {
        var name = url.contains("tcp://") ? "org.apache.activemq.ActiveMQConnectionFactory" : "org.apache.qpid.jms.JmsConnectionFactory";
        return (ConnectionFactory) Class.forName(name).getConstructor(String.class).newInstance(url);
    }

    boolean openWire() {
        return setting("url").startsWith("tcp://");
    }

    String url(String options) {
        var url = setting("url");
        return options.isEmpty() ? url : url + (url.contains("?") ? "&" : "?") + options;
    }

    /** The option that makes the client give a message up after so many redeliveries. */
    String redeliveries(int count) {
        return (openWire() ? "jms.redeliveryPolicy.maximumRedeliveries=" : "jms.redeliveryPolicy.maxRedeliveries=") + count;
    }

    Connection connect(String options) throws Exception {
        return connectTo(url(options));
    }

    Connection connectTo(String url) throws Exception {
        var connection = closeLater(factory(url).createConnection());
        connection.start();
        return connection;
    }

    static Session session(Connection connection, int mode) throws JMSException {
        return connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    static Session session(Connection connection) throws JMSException {
        return session(connection, Session.AUTO_ACKNOWLEDGE);
    }

    Session session(int mode) throws Exception {
        return session(connect(""), mode);
    }

    Session session() throws Exception {
        return session(Session.AUTO_ACKNOWLEDGE);
    }

    Queue queue(String suffix) throws Exception {
        return (Queue) destination("Queue", setting("name") + suffix);
    }

    Topic topic(String suffix) throws Exception {
        return (Topic) destination("Topic", setting("name") + suffix);
    }

    Topic topic() throws Exception {
        return topic("");
    }

    private Object destination(String kind, String name) throws Exception {
        var prefix = openWire() ? "org.apache.activemq.command.ActiveMQ" : "org.apache.qpid.jms.Jms";
        return Class.forName(prefix + kind).getConstructor(String.class).newInstance(name);
    }

    /** Makes a message with a property that tells it from those of other runs in the dead letter queue. */
    TextMessage marked(Session session, String text) throws JMSException {
        var message = session.createTextMessage(text);
        message.setStringProperty("run", setting("name"));
        return message;
    }

    void send(Session session, Destination destination, String... texts) throws JMSException {
        try (var producer = session.createProducer(destination)) {
            for (var text : texts) {
                producer.send(marked(session, text));
            }
        }
    }

    /** The texts 1, 2 and so on. */
    static String[] numbers(int count) {
        var texts = new String[count];
        Arrays.setAll(texts, i -> String.valueOf(i + 1));
        return texts;
    }

    static String text(Message message) throws JMSException {
        return message == null ? "nothing" : ((TextMessage) message).getText();
    }

    /** Describes a message by its text and the number of this delivery. */
    static String describe(Message message) throws JMSException {
        return message == null ? "nothing" : text(message) + "#" + message.getIntProperty("JMSXDeliveryCount");
    }

    static List<String> take(MessageConsumer consumer, int count) throws JMSException {
        var messages = new ArrayList<String>();
        while (messages.size() < count && !messages.contains("nothing")) {
            messages.add(describe(consumer.receive(PATIENCE)));
        }
        return messages;
    }

    /** Returns a message that should come. */
    static Message next(MessageConsumer consumer) throws JMSException {
        var message = consumer.receive(PATIENCE);
        if (message == null) {
            throw new JMSException("no message came");
        }
        return message;
    }

    static List<String> untilLast(MessageConsumer consumer) throws JMSException {
        var messages = new ArrayList<String>();
        for (var message = next(consumer); !text(message).equals(LAST); message = next(consumer)) {
            messages.add(describe(message));
        }
        return messages;
    }

    List<String> drain(Queue queue) throws Exception {
        var session = session();
        send(session, queue, LAST);
        try (var consumer = session.createConsumer(queue)) {
            return untilLast(consumer);
        }
    }

    static List<String> browse(Session session, Queue queue, String selector) throws Exception {
        var listed = new ArrayList<String>();
        try (var browser = session.createBrowser(queue, selector)) {
            letPrefetchFill();
            for (var message : Collections.list((Enumeration<?>) browser.getEnumeration())) {
                listed.add(describe((Message) message));
            }
        }
        return listed;
    }

    MessageConsumer deadLetters() throws Exception {
        var session = session(connect(openWire() ? "" : "jms.localMessageExpiry=false"));
        return session.createConsumer(session.createQueue("ActiveMQ.DLQ"), "run = '" + setting("name") + "'");
    }

    /** Gives the broker the time to fill a consumer's prefetch, which a program cannot see. */
    static void letPrefetchFill() throws InterruptedException {
        Thread.sleep(500);
    }

    /** ActiveMQ's client refuses a temporary destination of another connection until an advisory has told it of that one. */
    static void letAdvisoriesArrive() throws InterruptedException {
        Thread.sleep(500);
    }

    static boolean becomesTrue(java.util.function.BooleanSupplier condition) throws InterruptedException {
        long deadline = System.currentTimeMillis() + PATIENCE;
        while (!condition.getAsBoolean() && System.currentTimeMillis() < deadline) {
            Thread.sleep(20);
        }
        return condition.getAsBoolean();
    }

    /** Returns a body of any type as a string, bytes, a sorted map, a list or an object. */
    static Object body(Message message) throws JMSException {
        if (message instanceof BytesMessage bytes) {
            var body = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(body);
            return body;
        }
        if (message instanceof MapMessage map) {
            var entries = new TreeMap<String, Object>();
            for (var name : Collections.list((Enumeration<?>) map.getMapNames())) {
                entries.put((String) name, map.getObject((String) name));
            }
            return entries;
        }
        if (message instanceof StreamMessage stream) {
            var items = new ArrayList<>();
            try {
                while (true) {
                    items.add(stream.readObject());
                }
            } catch (MessageEOFException end) {
                return items;
            }
        }
        return message instanceof ObjectMessage object ? object.getObject() : message instanceof TextMessage ? text(message) : null;
    }

    /** Shows a value with its types, in ASCII, and a long one by its length and hash. */
    static String typed(Object value) {
        if (value instanceof java.util.Map<?, ?> map) {
            return new TreeMap<>(map).entrySet().stream().map(entry -> typed(entry.getKey()) + "=" + typed(entry.getValue())).toList().toString();
        }
        if (value instanceof List<?> list) {
            return list.stream().map(JmsScenario::typed).toList().toString();
        }
        var text = value instanceof byte[] bytes ? Arrays.toString(bytes) : String.valueOf(value);
        if (text.length() > 100) {
            text = text.length() + " characters with the hash " + text.hashCode();
        }
        var shown = new StringBuilder(value == null || value instanceof String ? "" : value.getClass().getSimpleName() + " ");
        text.chars().forEach(c -> shown.append(c < ' ' || c > '~' ? String.format("<%x>", c) : Character.toString(c)));
        return shown.toString();
    }

    private static final List<Object> VALUES = List.of(true, Byte.MIN_VALUE, Short.MAX_VALUE, Integer.MIN_VALUE, Long.MAX_VALUE, Float.NaN, Double.MIN_VALUE, "");

    /** Sends a message of each type that holds the text, and an empty one of each, and records what arrives. */
    void passEachType(Session from, Session to, String text) throws Exception {
        var bytes = from.createBytesMessage();
        bytes.writeBytes(text.getBytes(java.nio.charset.StandardCharsets.UTF_8));
        var map = from.createMapMessage();
        var stream = from.createStreamMessage();
        var values = new ArrayList<>(VALUES);
        values.addAll(Arrays.asList('ü', null, text));
        var binary = from.createMapMessage();
        binary.setBytes("bytes", new byte[] {0, -1});
        for (int i = 0; i < values.size(); i++) {
            map.setObject("v" + i, values.get(i));
            stream.writeObject(values.get(i));
        }
        var messages = new TreeMap<String, Message>(java.util.Map.of(
                "no body", from.createMessage(), "text", from.createTextMessage(text), "bytes", bytes, "map", map, "stream", stream,
                "map of bytes", binary, "object", from.createObjectMessage(new ArrayList<>(List.of(text, 1)))));
        messages.putAll(java.util.Map.of(
                "empty text", from.createTextMessage(), "empty bytes", from.createBytesMessage(), "empty map", from.createMapMessage(),
                "empty stream", from.createStreamMessage(), "empty object", from.createObjectMessage()));
        var producer = from.createProducer(from.createQueue(setting("name")));
        var consumer = to.createConsumer(to.createQueue(setting("name")));
        for (var sent : messages.entrySet()) {
            producer.send(sent.getValue());
            var message = next(consumer);
            saw("the class of " + sent.getKey(), message.getClass().getSimpleName());
            attempt(sent.getKey(), () -> typed(body(message)));
        }
    }

    /** Sends a message with every header and a property of each type, and records what arrives. */
    void passProperties(Session from, Session to) throws Exception {
        var sent = from.createTextMessage("x");
        for (var value : VALUES) {
            sent.setObjectProperty("a" + value.getClass().getSimpleName(), value);
        }
        sent.setJMSCorrelationIDAsBytes(new byte[] {1, 2});
        sent.setJMSType("größe");
        sent.setJMSReplyTo(from.createTopic("back"));
        from.createProducer(from.createQueue(setting("name"))).send(sent, DeliveryMode.PERSISTENT, 9, 600_000);
        var message = next(to.createConsumer(to.createQueue(setting("name"))));
        for (var name : Collections.list((Enumeration<?>) message.getPropertyNames())) {
            // ActiveMQ keeps notes for its own conversions in properties with this prefix.
            if (!name.toString().startsWith("JMS_AMQP_")) {
                saw((String) name, typed(message.getObjectProperty((String) name)));
            }
        }
        attempt("correlation id", () -> typed(message.getJMSCorrelationID()));
        saw("type", typed(message.getJMSType()));
        saw("priority and delivery mode", message.getJMSPriority() + " " + message.getJMSDeliveryMode());
        saw("same reply-to", to.createTopic("back").equals(message.getJMSReplyTo()));
        saw("same id", message.getJMSMessageID().equals(sent.getJMSMessageID()));
        saw("same timestamp", message.getJMSTimestamp() == sent.getJMSTimestamp());
        saw("same expiration", message.getJMSExpiration() == sent.getJMSExpiration());
        saw("same destination", message.getJMSDestination().equals(to.createQueue(setting("name"))));
    }
}
