import jakarta.jms.*;
import java.net.URL;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.AsyncCallback;
import org.apache.activemq.BlobMessage;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;

/** What only ActiveMQ's own client can do. */
public class OpenWireScenarios extends JmsScenario {
    private static final String LONG = "grüße 🚀".repeat(150_000);

    public void compressedBodies() throws Exception {
        passEachType(session(connect("jms.useCompression=true")), session(), "grüße 🚀");
    }

    public void longBodies() throws Exception {
        passEachType(session(), session(), LONG);
    }

    public void longCompressedBodies() throws Exception {
        passEachType(session(connect("jms.useCompression=true")), session(), LONG);
    }

    /** Java's strings may hold what UTF-8 cannot, and OpenWire writes them in Java's own encoding. */
    public void oddCharacters() throws Exception {
        var session = session();
        for (var odd : Map.of("rocket", "🚀", "nul", "a\0b", "half a pair", "\ud83d").entrySet()) {
            var sent = session.createTextMessage(odd.getValue());
            sent.setStringProperty("p", odd.getValue());
            sent.setJMSCorrelationID(odd.getValue());
            session.createProducer(queue("")).send(sent);
            try (var consumer = session.createConsumer(queue(""))) {
                var message = next(consumer);
                saw(odd.getKey(), typed(List.of(text(message), message.getStringProperty("p"), message.getJMSCorrelationID())));
            }
        }
        var sent = session.createTextMessage("selected");
        sent.setJMSType("🚀");
        session.createProducer(queue("🚀")).send(sent);
        var selected = next(session.createConsumer(queue("🚀"), "JMSType = '🚀'"));
        saw("in a name and a selector", selected.getJMSDestination().equals(queue("🚀")));
    }

    public void nestedValues() throws Exception {
        var session = session();
        var nested = Map.of("list", List.of(1, "a", List.of(2L)), "map", Map.of("yes", true));
        var sent = session.createMapMessage();
        sent.setObject("nested", nested);
        sent.setObjectProperty("nested", nested);
        sent.setStringProperty("long", "x".repeat(40_000));
        sent.setStringProperty("none", null);
        session.createProducer(queue("")).send(sent);
        var message = next(session.createConsumer(queue("")));
        saw("body", typed(body(message)));
        for (var name : List.of("nested", "long", "none")) {
            saw(name, message.propertyExists(name) + " " + typed(message.getObjectProperty(name)));
        }
    }

    /** A blob message carries only the address of its content, which nobody fetches here. */
    public void blobMessage() throws Exception {
        var session = (ActiveMQSession) session();
        session.createProducer(queue("")).send(session.createBlobMessage(new URL("file:/blob")));
        saw("address", ((BlobMessage) next(session.createConsumer(queue("")))).getURL());
    }

    public void headersFromTheBroker() throws Exception {
        var session = session(Session.SESSION_TRANSACTED);
        var producer = session.createProducer(queue(""));
        producer.setDisableMessageTimestamp(true);
        var sent = session.createTextMessage("x");
        sent.setStringProperty("JMSXUserID", "admin");
        producer.send(sent);
        session.commit();
        var message = next(session.createConsumer(queue("")));
        saw("timestamp", message.getJMSTimestamp());
        saw("JMSXUserID", message.getStringProperty("JMSXUserID"));
        saw("has the producer's transaction", message.getStringProperty("JMSXProducerTXID") != null);
        for (var name : List.of("JMSActiveMQBrokerInTime", "JMSActiveMQBrokerOutTime")) {
            saw(name + " is recent", Math.abs(System.currentTimeMillis() - message.getLongProperty(name)) < 2 * PATIENCE);
        }
    }

    public void forwarding() throws Exception {
        var session = session();
        send(session, queue(""), "x");
        var message = next(session.createConsumer(queue("")));
        var first = message.getJMSMessageID();
        session.createProducer(null).send(queue("next"), message);
        var forwarded = next(session.createConsumer(queue("next")));
        saw("forwarded", describe(forwarded) + " at " + forwarded.getJMSDestination());
        saw("has a new id", !forwarded.getJMSMessageID().equals(first));
    }

    /** Each mode takes seven of twelve messages, with a prefetch that is smaller than that. */
    public void acknowledgeModes() throws Exception {
        var modes = Map.of("auto", Session.AUTO_ACKNOWLEDGE, "dups-ok", Session.DUPS_OK_ACKNOWLEDGE, "optimized", Session.AUTO_ACKNOWLEDGE,
                "client", Session.CLIENT_ACKNOWLEDGE, "transacted", Session.SESSION_TRANSACTED);
        for (var mode : modes.entrySet()) {
            var queue = queue(mode.getKey());
            send(session(), queue, numbers(12));
            var connection = connect("jms.prefetchPolicy.all=4&jms.optimizeAcknowledge=" + mode.getKey().equals("optimized"));
            var session = session(connection, mode.getValue());
            var consumer = session.createConsumer(queue);
            saw(mode.getKey(), take(consumer, 6));
            next(consumer).acknowledge();
            if (session.getTransacted()) {
                session.commit();
            }
            connection.close();
            saw(mode.getKey() + " leaves", drain(queue));
        }
    }

    public void batchedAcknowledgementsOnATopic() throws Exception {
        var dupsOk = session(connect("jms.prefetchPolicy.all=10"), Session.DUPS_OK_ACKNOWLEDGE).createConsumer(topic());
        var optimized = session(connect("jms.prefetchPolicy.all=10&jms.optimizeAcknowledge=true")).createConsumer(topic());
        send(session(), topic(), numbers(60));
        saw("dups-ok", take(dupsOk, 60));
        saw("optimized", take(optimized, 60));
    }

    public void individualAcknowledge() throws Exception {
        send(session(), queue(""), "1", "2", "3", "4");
        var session = session(ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE);
        var consumer = session.createConsumer(queue(""));
        next(consumer);
        next(consumer).acknowledge();
        next(consumer);
        letPrefetchFill();
        session.close();
        saw("left", drain(queue("")));
    }

    public void transactedIndividually() throws Exception {
        send(session(), queue(""), "1", "2", "3");
        var session = session(connect("jms.transactedIndividualAck=true"), Session.SESSION_TRANSACTED);
        var consumer = session.createConsumer(queue(""));
        saw("first", take(consumer, 2));
        session.rollback();
        saw("again", take(consumer, 2));
        session.commit();
        session.close();
        saw("left", drain(queue("")));
    }

    /** The client delivers again by itself. The next consumer must learn how often it did. */
    public void countAfterRollbacks() throws Exception {
        send(session(), queue(""), "1", "2");
        var session = session(Session.SESSION_TRANSACTED);
        var consumer = session.createConsumer(queue(""));
        for (int round = 1; round <= 3; round++) {
            saw("round " + round, take(consumer, 1));
            session.rollback();
        }
        session.close();
        saw("left", drain(queue("")));
    }

    public void consumerClosedInATransaction() throws Exception {
        for (var end : List.of("commit", "rollback")) {
            send(session(), queue(end), "seen", "unseen");
            var session = session(Session.SESSION_TRANSACTED);
            try (var consumer = session.createConsumer(queue(end))) {
                next(consumer);
                letPrefetchFill();
            }
            if (end.equals("commit")) {
                session.commit();
            } else {
                session.rollback();
            }
            saw("after " + end, take(session().createConsumer(queue(end)), end.equals("commit") ? 1 : 2));
        }
    }

    /** The client's policy allows more redeliveries than a broker's own might. */
    public void manyRedeliveries() throws Exception {
        send(session(), queue(""), "x");
        var session = session(connect(redeliveries(-1)), Session.SESSION_TRANSACTED);
        var consumer = session.createConsumer(queue(""));
        for (int i = 0; i < 25; i++) {
            next(consumer);
            session.rollback();
        }
        saw("at last", take(consumer, 1));
        session.commit();
        session.close();
        saw("left", drain(queue("")));
    }

    public void nonBlockingRedelivery() throws Exception {
        send(session(), queue(""), "1", "2");
        var session = session(connect("jms.nonBlockingRedelivery=true&jms.redeliveryPolicy.initialRedeliveryDelay=2000"), Session.SESSION_TRANSACTED);
        var consumer = session.createConsumer(queue(""));
        next(consumer);
        letPrefetchFill();
        session.rollback();
        var received = new ArrayList<String>();
        for (int i = 0; i < 2; i++) {
            received.addAll(take(consumer, 1));
            session.commit();
        }
        session.close();
        saw("received", received.stream().sorted().toList());
        saw("left", drain(queue("")));
    }

    public void poisonAcknowledgement() throws Exception {
        send(session(), queue(""), "poison");
        var connection = connect(redeliveries(1));
        session(connection).createConsumer(queue("")).setMessageListener(message -> {
            throw new RuntimeException("out of stock");
        });
        var letter = (ActiveMQMessage) next(deadLetters());
        saw("dead letter", text(letter) + " from " + letter.getOriginalDestination() + " at " + letter.getJMSDestination());
        saw("the cause names the exception", String.valueOf(letter.getStringProperty("dlqDeliveryFailureCause")).contains("out of stock"));
        saw("its delivery count", letter.getIntProperty("JMSXDeliveryCount"));
        connection.close();
        saw("left", drain(queue("")));
    }

    public void prefetchLimit() throws Exception {
        var session = session();
        send(session, queue(""), numbers(5));
        var idle = session().createConsumer(queue("?consumer.prefetchSize=2"));
        letPrefetchFill();
        saw("the other consumer", take(session.createConsumer(queue("")), 3));
        saw("the idle one", take(idle, 2));
    }

    public void pullThatWaits() throws Exception {
        var consumer = session(connect("jms.prefetchPolicy.all=0"), Session.SESSION_TRANSACTED).createConsumer(queue(""));
        saw("a pull that runs out", describe(consumer.receive(200)));
        var producer = session();
        send(producer, queue(""), "1");
        try (var other = producer.createConsumer(queue(""))) {
            saw("goes to another consumer", take(other, 1));
        }
        var pull = new FutureTask<>(() -> describe(consumer.receive()));
        new Thread(pull).start();
        letPrefetchFill();
        send(producer, queue(""), "2", "3");
        saw("a pull without a limit", pull.get(PATIENCE, TimeUnit.MILLISECONDS));
        saw("a pull that does not wait", describe(consumer.receiveNoWait()));
    }

    public void pullFromATopic() throws Exception {
        var session = session(connect("jms.prefetchPolicy.all=0&jms.clientID=" + setting("name")));
        var consumers = List.of(session.createConsumer(topic()), session.createDurableSubscriber(topic(), "news"));
        send(session, topic(), "1", "2");
        saw("plain", take(consumers.get(0), 2));
        saw("durable", take(consumers.get(1), 2));
    }

    public void browsingMoreThanThePrefetch() throws Exception {
        send(session(), queue(""), numbers(25));
        for (int prefetch : new int[] {0, 1, 10}) {
            var session = session(connect("jms.prefetchPolicy.all=" + prefetch));
            saw("with a prefetch of " + prefetch, browse(session, queue(""), null));
            saw("an empty queue with a prefetch of " + prefetch, browse(session, queue("empty"), null));
        }
        saw("in a transaction", browse(session(Session.SESSION_TRANSACTED), queue(""), null).size());
    }

    public void durableSubscriberThatLeaves() throws Exception {
        var identity = "jms.clientID=" + setting("name");
        var connection = connect(identity);
        var session = session(connection, Session.CLIENT_ACKNOWLEDGE);
        var consumer = session.createDurableSubscriber(topic(), "news", null, true);
        send(session, topic(), "own");
        send(session(), topic(), "acknowledged", "seen", "unseen");
        next(consumer).acknowledge();
        next(consumer);
        letPrefetchFill();
        allowed("unsubscribing while it is in use", () -> session.unsubscribe("news"));
        connection.close();
        saw("kept", take(session(connect(identity)).createDurableSubscriber(topic(), "news", null, true), 2));
    }

    public void temporaryQueueOfAnother() throws Exception {
        for (var watch : List.of(true, false)) {
            var owner = connect("");
            var queue = session(owner).createTemporaryQueue();
            var other = session(connect("jms.watchTopicAdvisories=" + watch));
            letPrefetchFill();
            allowed("a send, watching advisories " + watch, () -> send(other, queue, "x"));
            allowed("a consumer, watching advisories " + watch, () -> other.createConsumer(queue));
            owner.close();
            Thread.sleep(QUIET);
            allowed("a send after its owner left, watching advisories " + watch, () -> send(other, queue, "x"));
        }
    }

    public void compositeDestinations() throws Exception {
        var session = session();
        var name = setting("name");
        var subscriber = session.createConsumer(topic());
        send(session, queue("a," + name + "b,topic://" + name), "x");
        saw("the topic", destinations(subscriber, 1));
        saw("both queues", destinations(session.createConsumer(queue("a," + name + "b")), 2));
    }

    public void wildcards() throws Exception {
        var session = session();
        var subscriber = session.createConsumer(topic(".*"));
        for (var suffix : List.of(".a", ".b.c", ".d")) {
            send(session, queue(suffix), "x");
            send(session, topic(suffix), "x");
        }
        saw("queues", destinations(session.createConsumer(queue(".>")), 3));
        saw("topics", destinations(subscriber, 2));
    }

    public void virtualTopicDestination() throws Exception {
        var session = session();
        var consumer = session.createConsumer(session.createQueue("Consumer.A.VirtualTopic." + setting("name")));
        send(session, session.createTopic("VirtualTopic." + setting("name")), "x");
        saw("copy", destinations(consumer, 1));
    }

    /** Lists where the next messages say that they are, and where they were first sent. */
    private static List<String> destinations(MessageConsumer consumer, int count) throws JMSException {
        var destinations = new ArrayList<String>();
        while (destinations.size() < count) {
            var message = (ActiveMQMessage) next(consumer);
            destinations.add(message.getJMSDestination() + " from " + message.getOriginalDestination());
        }
        return destinations.stream().sorted().toList();
    }

    public void destinationOptions() throws Exception {
        var session = session();
        send(session, queue(""), "marked");
        session.createProducer(queue("")).send(session.createTextMessage("bare"));
        saw("selector", take(session.createConsumer(queue("?consumer.selector=run%20IS%20NULL")), 1));
        send(session, topic(), "early");
        var retroactive = session.createConsumer(topic("?consumer.retroactive=true&consumer.dispatchAsync=false"));
        send(session, topic(), LAST);
        saw("retroactive", untilLast(retroactive));
    }

    public void groupThatIsEnded() throws Exception {
        var session = session();
        var consumer = session.createConsumer(queue(""));
        var firsts = new ArrayList<String>();
        for (int sequence : new int[] {1, 2, -1, 1}) {
            var sent = session.createTextMessage("x");
            sent.setStringProperty("JMSXGroupID", "g");
            sent.setIntProperty("JMSXGroupSeq", sequence);
            session.createProducer(queue("")).send(sent);
            var message = next(consumer);
            firsts.add(message.getIntProperty("JMSXGroupSeq") + " " + message.getBooleanProperty("JMSXGroupFirstForConsumer"));
        }
        saw("first for its consumer", firsts);
    }

    public void cancelledSchedule() throws Exception {
        var session = session();
        var job = marked(session, "job");
        job.setLongProperty("AMQ_SCHEDULED_DELAY", 600_000);
        session.createProducer(queue("")).send(job);
        var management = session.createProducer(session.createTopic("ActiveMQ.Scheduler.Management"));
        var listed = scheduledJobs(session, management).receive(PATIENCE);
        saw("listed", text(listed));
        var removal = session.createMessage();
        removal.setStringProperty("AMQ_SCHEDULER_ACTION", "REMOVE");
        removal.setStringProperty("scheduledJobId", listed.getStringProperty("scheduledJobId"));
        management.send(removal);
        saw("listed afterwards", text(scheduledJobs(session, management).receive(QUIET)));
    }

    private MessageConsumer scheduledJobs(Session session, MessageProducer management) throws JMSException {
        var request = session.createMessage();
        request.setStringProperty("AMQ_SCHEDULER_ACTION", "BROWSE");
        request.setJMSReplyTo(session.createTemporaryQueue());
        var replies = session.createConsumer(request.getJMSReplyTo(), "run = '" + setting("name") + "'");
        management.send(request);
        return replies;
    }

    /** The client sends no more than its window until the broker has told it of progress. */
    public void producerWindow() throws Exception {
        var session = session(connect("jms.useAsyncSend=true&jms.producerWindowSize=4096"));
        var subscriber = session.createConsumer(topic());
        var sending = new FutureTask<>(() -> {
            send(session, queue(""), numbers(50));
            send(session, topic(), numbers(50));
            var transacted = session(connect("jms.producerWindowSize=4096"), Session.SESSION_TRANSACTED);
            send(transacted, queue("transacted"), numbers(50));
            transacted.commit();
            return "all";
        });
        new Thread(sending).start();
        saw("sent", sending.get(PATIENCE, TimeUnit.MILLISECONDS));
        saw("queue", take(session.createConsumer(queue("")), 50));
        saw("topic", take(subscriber, 50));
        saw("transacted", drain(queue("transacted")));
    }

    public void sendWithACallback() throws Exception {
        var session = session();
        var outcome = new CompletableFuture<String>();
        ((ActiveMQMessageProducer) session.createProducer(queue(""))).send(session.createTextMessage("x"), new AsyncCallback() {
            @Override
            public void onSuccess() {
                outcome.complete("confirmed");
            }

            @Override
            public void onException(JMSException e) {
                outcome.complete(e.toString());
            }
        });
        saw("outcome", outcome.get(PATIENCE, TimeUnit.MILLISECONDS));
        saw("left", drain(queue("")));
    }

    public void asynchronousSendsBeforeClosing() throws Exception {
        var connection = connect("jms.useAsyncSend=true");
        send(session(connection), queue(""), numbers(100));
        connection.close();
        saw("left", drain(queue("")).size());
    }

    /** An application server consumes in this way. */
    public void connectionConsumer() throws Exception {
        var connection = connect("");
        var session = session(connection);
        var received = new LinkedBlockingQueue<Message>();
        session.setMessageListener(received::add);
        var only = new ServerSession() {
            @Override
            public Session getSession() {
                return session;
            }

            @Override
            public void start() {
                session.run();
            }
        };
        connection.createConnectionConsumer(queue(""), null, () -> only, 2);
        send(session(), queue(""), numbers(5));
        for (int i = 1; i <= 5; i++) {
            saw("message " + i, describe(received.poll(PATIENCE, TimeUnit.MILLISECONDS)));
        }
    }

    public void destroyedQueue() throws Exception {
        var connection = (ActiveMQConnection) connect("");
        var queue = (ActiveMQDestination) queue("");
        var session = session(connection);
        send(session, queue, "x");
        try (var consumer = session.createConsumer(queue, "run IS NULL")) {
            allowed("with a consumer", () -> connection.destroyDestination(queue));
        }
        var source = connection.getDestinationSource();
        saw("listed", becomesTrue(() -> source.getQueues().contains(queue)));
        allowed("without one", () -> connection.destroyDestination(queue));
        saw("no longer listed", becomesTrue(() -> !source.getQueues().contains(queue)));
        saw("left", drain(queue("")));
    }

    public void lostConnection() throws Exception {
        send(session(), queue(""), "seen", "unseen");
        var network = closeLater(new Network(setting("openwire")));
        var connection = factory(network.url()).createConnection();
        connection.start();
        var session = session(connection, Session.SESSION_TRANSACTED);
        next(session.createConsumer(queue("")));
        send(session, queue("out"), "rolled back");
        letPrefetchFill();
        network.cut();
        saw("left", take(session().createConsumer(queue("")), 2));
        saw("sent", drain(queue("out")));
    }

    /** The client gives up a connection on which the broker has been silent for as long as they agreed. */
    public void idleConnection() throws Exception {
        var session = session(connect("wireFormat.maxInactivityDuration=4000&wireFormat.maxInactivityDurationInitalDelay=1000"));
        Thread.sleep(10_000);
        allowed("a send", () -> send(session, queue(""), "x"));
    }
}
