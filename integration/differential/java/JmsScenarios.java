import jakarta.jms.*;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** What a program can do with any JMS client, and not with the other libraries. */
public class JmsScenarios extends JmsScenario {
    public void messageTypes() throws Exception {
        passEachType(session(), session(), "a");
    }

    public void propertyTypes() throws Exception {
        passProperties(session(), session());
    }

    /** Takes one message with each consumer, as JmsTemplate does. The rest wait unseen in its prefetch. */
    public void consumerForEachMessage() throws Exception {
        var session = session(connect(redeliveries(3)));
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
                var session = session(connection, mode);
                take(session.createConsumer(queue), 1);
                letPrefetchFill();
                (what.equals("session") ? session : (AutoCloseable) connection).close();
                saw((mode == Session.SESSION_TRANSACTED ? "transacted " : "client ") + what, take(session().createConsumer(queue), 2));
            }
        }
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
        var session = session(connect(redeliveries(2)), Session.SESSION_TRANSACTED);
        var consumer = session.createConsumer(queue(""));
        var attempts = new ArrayList<String>();
        for (var message = consumer.receive(PATIENCE); !text(message).equals(LAST); message = consumer.receive(PATIENCE)) {
            attempts.add(describe(message));
            session.rollback();
        }
        session.commit();
        saw("attempts", attempts);
        saw("dead letter", text(deadLetters().receive(PATIENCE)));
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
        var session = session(connect("jms.prefetchPolicy.all=0"));
        var one = session.createConsumer(queue(""));
        var two = session.createConsumer(queue(""));
        saw("empty", describe(one.receiveNoWait()) + " " + describe(one.receive(100)));
        send(session, queue(""), "1", "2", "3");
        saw("in turn", List.of(take(two, 1), take(one, 1), take(two, 1)));
    }

    public void browser() throws Exception {
        var session = session();
        send(session, queue(""), "1", "2", "3");
        for (var selector : Arrays.asList(null, "run IS NULL")) {
            saw("with the selector " + selector, browse(session, queue(""), selector));
        }
        saw("left", drain(queue("")));
    }

    public void durableSubscription() throws Exception {
        var identity = "jms.clientID=" + setting("name");
        var connection = connect(identity);
        session(connection).createDurableSubscriber(topic(), "news");
        attempt("a second connection with the client id", () -> connect(identity) != null);
        connection.close();
        send(session(), topic(), "1", "2");
        var session = session(connect(identity));
        var consumer = session.createDurableSubscriber(topic(), "news");
        saw("kept", take(consumer, 2));
        attempt("a second consumer", () -> session.createDurableSubscriber(topic(), "news") != null);
        consumer.close();
        send(session, topic(), "3");
        consumer = session.createDurableSubscriber(topic(), "news", "run IS NOT NULL", false);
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
        letAdvisoriesArrive();
        send(other, queue, "1");
        try (var consumer = session.createConsumer(queue)) {
            saw("queue", take(consumer, 1));
        }
        var topic = session.createTemporaryTopic();
        letAdvisoriesArrive();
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
        var asking = session(requester);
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
        var session = session(connect(openWire() ? "" : "jms.validateSelector=false"));
        attempt("consumer", () -> session.createConsumer(queue(""), "a =") != null);
        send(session, queue(""), "x");
        saw("the session goes on", drain(queue("")));
    }
}
