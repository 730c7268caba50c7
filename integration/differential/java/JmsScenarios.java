import jakarta.jms.*;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.qpid.jms.JmsConnectionFactory;

/** What a program can do with Qpid JMS and not with the other libraries. */
public class JmsScenarios extends Scenario {
    private static final String LAST = "last";

    private Connection connect(String options) throws JMSException {
        var connection = closeLater(new JmsConnectionFactory("amqp://" + setting("amqp") + "?" + options).createConnection());
        connection.start();
        return connection;
    }

    private Session session(int mode) throws JMSException {
        return connect("").createSession(mode);
    }

    private Session session() throws JMSException {
        return session(Session.AUTO_ACKNOWLEDGE);
    }

    private Queue queue(String suffix) {
        return new org.apache.qpid.jms.JmsQueue(setting("name") + suffix);
    }

    private Topic topic() {
        return new org.apache.qpid.jms.JmsTopic(setting("name"));
    }

    private void send(Session session, Destination destination, String... texts) throws JMSException {
        try (var producer = session.createProducer(destination)) {
            for (var text : texts) {
                var message = session.createTextMessage(text);
                message.setStringProperty("run", setting("name"));
                producer.send(message);
            }
        }
    }

    /** Describes a message by its text and the number of this delivery. */
    private static String describe(Message message) throws JMSException {
        return message == null ? "nothing" : message.getBody(String.class) + "#" + message.getIntProperty("JMSXDeliveryCount");
    }

    private static List<String> take(MessageConsumer consumer, int count) throws JMSException {
        var messages = new ArrayList<String>();
        while (messages.size() < count && !messages.contains("nothing")) {
            messages.add(describe(consumer.receive(PATIENCE)));
        }
        return messages;
    }

    private static List<String> untilLast(MessageConsumer consumer) throws JMSException {
        var messages = new ArrayList<String>();
        for (var message = consumer.receive(PATIENCE); !message.getBody(String.class).equals(LAST); message = consumer.receive(PATIENCE)) {
            messages.add(describe(message));
        }
        return messages;
    }

    private List<String> drain(Queue queue) throws JMSException {
        var session = session();
        send(session, queue, LAST);
        try (var consumer = session.createConsumer(queue)) {
            return untilLast(consumer);
        }
    }

    private MessageConsumer deadLetters() throws JMSException {
        var session = connect("jms.localMessageExpiry=false").createSession();
        return session.createConsumer(session.createQueue("ActiveMQ.DLQ"), "run = '" + setting("name") + "'");
    }

    /** Gives the broker the time to fill a consumer's prefetch, which a program cannot see. */
    private static void letPrefetchFill() throws InterruptedException {
        Thread.sleep(500);
    }

    public void messageTypes() throws Exception {
        var session = session();
        var map = session.createMapMessage();
        map.setLong("long", Long.MIN_VALUE);
        map.setBytes("bytes", new byte[] {0, -1});
        map.setChar("char", 'ü');
        map.setString("null", null);
        var stream = session.createStreamMessage();
        stream.writeInt(7);
        stream.writeString("a");
        var messages = List.of(session.createMessage(), session.createTextMessage(), session.createBytesMessage(), map, stream,
                session.createObjectMessage(new ArrayList<>(List.of("a", 1))));
        var producer = session.createProducer(queue(""));
        var consumer = session.createConsumer(queue(""));
        for (var sent : messages) {
            producer.send(sent);
            var message = consumer.receive(PATIENCE);
            var body = message instanceof StreamMessage s ? s.readObject() + " " + s.readObject() : message.getBody(Object.class);
            if (body instanceof Map<?, ?> entries) {
                body = Driver.JSON.writeValueAsString(new TreeMap<>(entries));
            }
            saw(sent.getClass().getSimpleName(), message.getClass().getSimpleName() + " " + body);
        }
    }

    public void propertyTypes() throws Exception {
        var session = session();
        var sent = session.createTextMessage("x");
        var values = Arrays.<Object>asList(true, Byte.MIN_VALUE, Short.MAX_VALUE, Integer.MIN_VALUE, Long.MAX_VALUE, Float.NaN, Double.MIN_VALUE, "");
        for (var value : values) {
            sent.setObjectProperty("a" + value.getClass().getSimpleName(), value);
        }
        sent.setJMSCorrelationIDAsBytes(new byte[] {1, 2});
        session.createProducer(queue("")).send(sent, DeliveryMode.PERSISTENT, 9, 600_000);
        var message = session.createConsumer(queue("")).receive(PATIENCE);
        for (var name : Collections.list((java.util.Enumeration<?>) message.getPropertyNames())) {
            var value = message.getObjectProperty((String) name);
            saw((String) name, value.getClass().getSimpleName() + " " + value);
        }
        attempt("correlation id", () -> Arrays.toString(message.getJMSCorrelationIDAsBytes()));
        saw("same id", message.getJMSMessageID().equals(sent.getJMSMessageID()));
        saw("same timestamp", message.getJMSTimestamp() == sent.getJMSTimestamp());
        saw("same expiration", message.getJMSExpiration() == sent.getJMSExpiration());
        saw("same destination", message.getJMSDestination().equals(sent.getJMSDestination()));
    }

    public void messageIdTypes() throws Exception {
        for (var type : List.of("DEFAULT", "UUID", "UUID_STRING", "PREFIXED_UUID_STRING")) {
            var session = connect("jms.messageIDPolicy.messageIDType=" + type).createSession();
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

    /** Takes one message with each consumer, as JmsTemplate does. The rest wait unseen in its prefetch. */
    public void consumerForEachMessage() throws Exception {
        var session = connect("jms.redeliveryPolicy.maxRedeliveries=3").createSession();
        send(session, queue(""), "1", "2", "3", "4", "5", "6");
        var messages = new ArrayList<String>();
        for (int i = 0; i < 6 && !messages.contains("nothing"); i++) {
            try (var consumer = session.createConsumer(queue(""))) {
                letPrefetchFill();
                messages.addAll(take(consumer, 1));
            }
        }
        saw("received", messages);
    }

    public void closingWithUnacknowledged() throws Exception {
        for (var mode : List.of(Session.CLIENT_ACKNOWLEDGE, Session.SESSION_TRANSACTED)) {
            for (var what : List.of("session", "connection")) {
                var queue = queue(what + mode);
                send(session(), queue, "seen", "unseen");
                var connection = connect("");
                var session = connection.createSession(mode);
                take(session.createConsumer(queue), 1);
                letPrefetchFill();
                (what.equals("session") ? session : (AutoCloseable) connection).close();
                saw((mode == Session.SESSION_TRANSACTED ? "transacted " : "client ") + what, take(session().createConsumer(queue), 2));
            }
        }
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

    public void recover() throws Exception {
        var session = session(Session.CLIENT_ACKNOWLEDGE);
        send(session, queue(""), "1", "2", "3");
        var consumer = session.createConsumer(queue(""));
        saw("first", take(consumer, 2));
        session.recover();
        saw("again", take(consumer, 3));
    }

    public void rollback() throws Exception {
        send(session(), queue(""), "1", "2", "3");
        var session = session(Session.SESSION_TRANSACTED);
        var consumer = session.createConsumer(queue(""));
        for (int round = 1; round <= 2; round++) {
            saw("round " + round, take(consumer, 2));
            send(session, queue("out"), "rolled back");
            letPrefetchFill();
            session.rollback();
        }
        saw("round 3", take(consumer, 3));
        send(session, queue("out"), "committed");
        session.commit();
        session.close();
        saw("left", drain(queue("")));
        saw("sent", drain(queue("out")));
    }

    public void poisonMessage() throws Exception {
        send(session(), queue(""), "poison", LAST);
        var session = connect("jms.redeliveryPolicy.maxRedeliveries=2").createSession(Session.SESSION_TRANSACTED);
        var consumer = session.createConsumer(queue(""));
        var attempts = new ArrayList<String>();
        for (var message = consumer.receive(PATIENCE); !message.getBody(String.class).equals(LAST); message = consumer.receive(PATIENCE)) {
            attempts.add(describe(message));
            session.rollback();
        }
        session.commit();
        saw("attempts", attempts);
        saw("dead letter", deadLetters().receive(PATIENCE).getBody(String.class));
    }

    public void listenerThatThrows() throws Exception {
        send(session(), queue(""), "x");
        var attempts = new LinkedBlockingQueue<String>();
        var failures = new java.util.concurrent.atomic.AtomicInteger();
        session().createConsumer(queue("")).setMessageListener(message -> {
            try {
                attempts.add(describe(message));
            } catch (JMSException e) {
                attempts.add(e.toString());
            }
            if (failures.incrementAndGet() < 3) {
                throw new RuntimeException("not yet");
            }
        });
        for (int i = 1; i <= 3; i++) {
            saw("attempt " + i, attempts.poll(PATIENCE, TimeUnit.MILLISECONDS));
        }
    }

    public void expiryInPrefetch() throws Exception {
        var session = session();
        var consumer = session.createConsumer(queue(""));
        var producer = session.createProducer(queue(""));
        for (var mode : List.of(DeliveryMode.NON_PERSISTENT, DeliveryMode.PERSISTENT)) {
            var message = session.createTextMessage(mode == DeliveryMode.PERSISTENT ? LAST : "transient");
            message.setStringProperty("run", setting("name"));
            producer.send(message, mode, Message.DEFAULT_PRIORITY, 2000);
        }
        Thread.sleep(2100);
        send(session, queue(""), "fresh");
        saw("received", take(consumer, 1));
        saw("dead letters before the persistent one", untilLast(deadLetters()));
    }

    public void pullWithoutPrefetch() throws Exception {
        var session = connect("jms.prefetchPolicy.all=0").createSession();
        var one = session.createConsumer(queue(""));
        var two = session.createConsumer(queue(""));
        saw("empty", describe(one.receiveNoWait()) + " " + describe(one.receive(100)));
        send(session, queue(""), "1", "2", "3");
        saw("in turn", List.of(take(two, 1), take(one, 1), take(two, 1)));
    }

    public void presettled() throws Exception {
        var session = connect("jms.presettlePolicy.presettleAll=true").createSession();
        send(session, queue(""), "1", "2");
        saw("received", take(session.createConsumer(queue("")), 2));
        session.close();
        saw("left", drain(queue("")));
    }

    public void browser() throws Exception {
        var session = session();
        send(session, queue(""), "1", "2", "3");
        for (var selector : Arrays.asList(null, "run IS NULL")) {
            var listed = new ArrayList<String>();
            try (var browser = session.createBrowser(queue(""), selector)) {
                letPrefetchFill();
                for (var message : Collections.list((java.util.Enumeration<?>) browser.getEnumeration())) {
                    listed.add(describe((Message) message));
                }
            }
            saw("with the selector " + selector, listed);
        }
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

    public void durableSubscription() throws Exception {
        var identity = "jms.clientID=" + setting("name");
        var connection = connect(identity);
        connection.createSession().createDurableConsumer(topic(), "news");
        attempt("a second connection with the client id", () -> connect(identity) != null);
        connection.close();
        send(session(), topic(), "1", "2");
        var session = connect(identity).createSession();
        var consumer = session.createDurableConsumer(topic(), "news");
        saw("kept", take(consumer, 2));
        attempt("a second consumer", () -> session.createDurableConsumer(topic(), "news") != null);
        consumer.close();
        send(session, topic(), "3");
        consumer = session.createDurableConsumer(topic(), "news", "run IS NOT NULL", false);
        send(session, topic(), LAST);
        saw("kept after a change of selector", untilLast(consumer));
        consumer.close();
        for (var key : List.of("unsubscribe", "unsubscribe again")) {
            attempt(key, () -> {
                session.unsubscribe("news");
                return "done";
            });
        }
    }

    public void sharedSubscription() throws Exception {
        var session = session();
        attempt("received", () -> {
            var consumer = session.createSharedConsumer(topic(), setting("name"));
            send(session, topic(), "x");
            return take(consumer, 1);
        });
    }

    public void noLocal() throws Exception {
        var session = session();
        var consumer = session.createConsumer(topic(), null, true);
        send(session, topic(), "own");
        send(session(), topic(), "other", LAST);
        saw("received", untilLast(consumer));
    }

    public void temporaryDestinations() throws Exception {
        var session = session();
        var other = session();
        var queue = session.createTemporaryQueue();
        send(other, queue, "1");
        try (var consumer = session.createConsumer(queue)) {
            saw("queue", take(consumer, 1));
        }
        var topic = session.createTemporaryTopic();
        var consumer = session.createConsumer(topic);
        send(other, topic, "2");
        saw("topic", take(consumer, 1));
        var producer = other.createProducer(queue);
        queue.delete();
        Thread.sleep(1000);
        attempt("a send by its old producer", () -> {
            producer.send(other.createTextMessage("late"));
            return "accepted";
        });
        attempt("a new producer", () -> other.createProducer(queue) != null);
        send(other, queue(""), "3");
        saw("the session goes on", drain(queue("")));
    }

    public void commitWithLateReply() throws Exception {
        var requester = connect("");
        var asking = requester.createSession();
        var request = asking.createTextMessage("question");
        request.setJMSReplyTo(asking.createTemporaryQueue());
        asking.createProducer(queue("")).send(request);
        var session = session(Session.SESSION_TRANSACTED);
        var replyTo = session.createConsumer(queue("")).receive(PATIENCE).getJMSReplyTo();
        var producer = session.createProducer(null);
        producer.send(replyTo, session.createTextMessage("answer"));
        producer.send(queue("audit"), session.createTextMessage("answered"));
        letPrefetchFill();
        requester.close();
        Thread.sleep(1000);
        session.commit();
        session.close();
        saw("requests left", drain(queue("")));
        saw("its other sends", drain(queue("audit")));
    }

    public void badSelector() throws Exception {
        var session = connect("jms.validateSelector=false").createSession();
        attempt("consumer", () -> session.createConsumer(queue(""), "a =") != null);
        send(session, queue(""), "x");
        saw("the session goes on", drain(queue("")));
    }

    public void claimedUser() throws Exception {
        var factory = new JmsConnectionFactory("amqp://" + setting("amqp") + "?jms.populateJMSXUserID=true");
        send(closeLater(factory.createConnection("alice", "secret")).createSession(), queue(""), "x");
        saw("JMSXUserID", session().createConsumer(queue("")).receive(PATIENCE).getStringProperty("JMSXUserID"));
    }
}
