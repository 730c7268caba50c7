import jakarta.jms.*;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;

/** The failover: transport of ActiveMQ's client, which connects again, restores its state and repeats what was not answered. */
public class FailoverScenarios extends JmsScenario {
    private Network network;

    private Connection failover() throws Exception {
        network = closeLater(new Network(setting("openwire")));
        return connectTo("failover:(" + network.url() + ")?maxReconnectAttempts=20&maxReconnectDelay=1000&jms.clientID=" + setting("name"));
    }

    public void cutSocket() throws Exception {
        restoresItsState(() -> network.cut());
    }

    public void halfOpenSocket() throws Exception {
        restoresItsState(() -> network.leaveHalfOpen());
    }

    private void restoresItsState(Step failure) throws Exception {
        var session = session(failover());
        var producer = session.createProducer(queue(""));
        var consumer = session.createConsumer(queue("?consumer.exclusive=true"));
        var subscriber = session.createDurableSubscriber(topic(), "news");
        var temporary = session.createTemporaryQueue();
        var replies = session.createConsumer(temporary);
        for (var text : numbers(3)) {
            producer.send(session.createTextMessage(text));
        }
        saw("before", text(next(consumer)));
        letPrefetchFill();
        failure.run();
        producer.send(session.createTextMessage("4"));
        for (int i = 2; i <= 4; i++) {
            saw("message " + i, text(next(consumer)));
        }
        var other = session(connect("jms.watchTopicAdvisories=false"));
        send(other, topic(), "news");
        send(other, temporary, "reply");
        saw("subscription", text(next(subscriber)));
        saw("temporary queue", text(next(replies)));
        session.close();
        saw("left", drain(queue("")));
    }

    /** Lets a request reach the broker and loses the answer, so that the client repeats the request on a new connection. */
    private void loseTheAnswerTo(String key, Step request, Step failure) throws Exception {
        network.mute();
        var pending = new FutureTask<>(() -> {
            allowed(key, request);
            return null;
        });
        new Thread(pending).start();
        Thread.sleep(QUIET);
        failure.run();
        pending.get(PATIENCE, TimeUnit.MILLISECONDS);
    }

    public void sendWithoutAnAnswer() throws Exception {
        var session = session(failover());
        var producer = session.createProducer(queue(""));
        producer.send(session.createTextMessage("1"));
        loseTheAnswerTo("on a cut socket", () -> producer.send(session.createTextMessage("2")), network::cut);
        loseTheAnswerTo("on a half-open socket", () -> producer.send(session.createTextMessage("3")), network::leaveHalfOpen);
        producer.send(session.createTextMessage("4"));
        saw("left", drain(queue("")));
    }

    public void sendThatWasConsumedMeanwhile() throws Exception {
        var session = session(failover());
        var producer = session.createProducer(queue(""));
        var consumer = session(connect("jms.checkForDuplicates=false")).createConsumer(queue(""));
        loseTheAnswerTo("send", () -> producer.send(session.createTextMessage("1")), () -> {
            saw("received", take(consumer, 1));
            network.cut();
        });
        producer.send(session.createTextMessage(LAST));
        saw("received afterwards", untilLast(consumer));
    }

    public void commitWithoutAnAnswer() throws Exception {
        var session = session(failover(), Session.SESSION_TRANSACTED);
        var producer = session.createProducer(queue(""));
        producer.send(session.createTextMessage("1"));
        producer.send(session.createTextMessage("2"));
        loseTheAnswerTo("commit", session::commit, network::cut);
        producer.send(session.createTextMessage("3"));
        session.commit();
        saw("left", drain(queue("")));
    }

    public void sendsInAnOpenTransaction() throws Exception {
        var session = session(failover(), Session.SESSION_TRANSACTED);
        var producer = session.createProducer(queue(""));
        producer.send(session.createTextMessage("1"));
        letPrefetchFill();
        network.leaveHalfOpen();
        session.createConsumer(queue("other")); // returns once the client has connected again
        producer.send(session.createTextMessage("2"));
        allowed("commit", session::commit);
        saw("left", drain(queue("")));
    }

    /** Each request must get one reply. The commit waits for the new connection, or ActiveMQ would sometimes repeat a request. */
    public void receiptsInAnOpenTransaction() throws Exception {
        send(session(), queue("in"), "1", "2", LAST);
        var session = session(failover(), Session.SESSION_TRANSACTED);
        var consumer = session.createConsumer(queue("in"));
        var producer = session.createProducer(queue("out"));
        producer.send(session.createTextMessage(text(next(consumer))));
        letPrefetchFill();
        network.cut();
        session.createConsumer(queue("other")); // returns once the client has connected again
        letPrefetchFill();
        for (var text = ""; !text.equals(LAST); ) {
            try {
                session.commit();
            } catch (TransactionRolledBackException again) {
                // The request is delivered again.
            }
            text = text(next(consumer));
            producer.send(session.createTextMessage(text));
        }
        session.commit();
        session.close();
        saw("replies", untilLast(session().createConsumer(queue("out"))));
        saw("left", drain(queue("in")));
    }

    public void pullAcrossACut() throws Exception {
        var consumer = session(failover()).createConsumer(queue("?consumer.prefetchSize=0"));
        var pull = new FutureTask<>(() -> text(consumer.receive(PATIENCE)));
        new Thread(pull).start();
        letPrefetchFill();
        network.cut();
        letPrefetchFill();
        send(session(), queue(""), "x");
        saw("received", pull.get(2 * PATIENCE, TimeUnit.MILLISECONDS));
    }
}
