import jakarta.jms.*;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.advisory.ConsumerEventSource;
import org.apache.activemq.advisory.ProducerEventSource;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.DataStructure;
import org.apache.activemq.command.DestinationInfo;
import org.apache.activemq.command.ProducerInfo;
import org.apache.activemq.command.RemoveInfo;
import org.apache.activemq.command.RemoveSubscriptionInfo;

/** Advisories and statistics, as ActiveMQ's own client presents them. */
public class AdvisoryScenarios extends JmsScenario {
    private MessageConsumer listen(String topic) throws Exception {
        var session = session();
        return session.createConsumer(session.createTopic("ActiveMQ.Advisory." + topic));
    }

    /** Returns the next advisory's object of that type that passes the test. Other runs share some of the topics. */
    private static <T extends DataStructure> T await(MessageConsumer listener, Class<T> type, Predicate<T> test) throws JMSException {
        while (true) {
            var object = ((ActiveMQMessage) next(listener)).getDataStructure();
            if (type.isInstance(object) && test.test(type.cast(object))) {
                return type.cast(object);
            }
        }
    }

    private static <T extends DataStructure> T await(MessageConsumer listener, Class<T> type) throws JMSException {
        return await(listener, type, any -> true);
    }

    public void connections() throws Exception {
        var listener = listen("Connection");
        var connection = (ActiveMQConnection) closeLater(factory(url("jms.clientID=" + setting("name"))).createConnection("alice", "secret"));
        connection.start();
        var id = connection.getConnectionInfo().getConnectionId();
        var info = await(listener, ConnectionInfo.class, any -> setting("name").equals(any.getClientId()));
        saw("same id", info.getConnectionId().equals(id));
        saw("user", info.getUserName());
        saw("shows the password", "secret".equals(info.getPassword()));
        saw("replayed", await(listen("Connection"), ConnectionInfo.class, any -> any.getConnectionId().equals(info.getConnectionId())).getClientId());
        connection.close();
        saw("removed", await(listener, RemoveInfo.class, any -> any.getObjectId().equals(info.getConnectionId())).isConnectionRemove());
    }

    public void consumers() throws Exception {
        var listener = listen("Consumer.Queue." + setting("name"));
        var consumer = (org.apache.activemq.ActiveMQMessageConsumer) session().createConsumer(queue("?consumer.exclusive=true&consumer.prefetchSize=7"), "a = 1");
        var advisory = (ActiveMQMessage) next(listener);
        var info = (ConsumerInfo) advisory.getDataStructure();
        saw("message", List.of(advisory.getClass().getSimpleName(), advisory.getJMSType(), advisory.getJMSDestination(), advisory.isAdvisory()));
        saw("count", typed(advisory.getObjectProperty("consumerCount")));
        saw("has its origin", advisory.propertyExists("originBrokerId") && advisory.propertyExists("originBrokerName"));
        saw("consumer", List.of(info.getDestination(), info.getSelector(), info.getPrefetchSize(), info.isExclusive()));
        saw("same id", info.getConsumerId().equals(consumer.getConsumerId()));
        consumer.close();
        saw("removed", await(listener, RemoveInfo.class).getObjectId().equals(info.getConsumerId()));
    }

    public void subscriptions() throws Exception {
        var listener = listen("Consumer.Topic." + setting("name"));
        var session = session(connect("jms.clientID=" + setting("name")));
        session.createDurableSubscriber(topic(), "news").close();
        saw("subscribed", await(listener, ConsumerInfo.class).getSubscriptionName());
        session.unsubscribe("news");
        var removal = await(listener, RemoveSubscriptionInfo.class);
        saw("unsubscribed", removal.getClientId() + " " + removal.getSubscriptionName());
    }

    public void producers() throws Exception {
        var listener = listen("Producer.Queue." + setting("name"));
        var session = session();
        var producer = session.createProducer(queue(""));
        var info = await(listener, ProducerInfo.class);
        saw("destination", info.getDestination());
        var sent = (ActiveMQMessage) session.createMessage();
        producer.send(sent);
        saw("same id", info.getProducerId().equals(sent.getMessageId().getProducerId()));
        producer.close();
        saw("removed", await(listener, RemoveInfo.class).getObjectId().equals(info.getProducerId()));
    }

    public void eventSources() throws Exception {
        var events = new LinkedBlockingQueue<String>();
        var consumers = new ConsumerEventSource(connect(""), queue(""));
        consumers.setConsumerListener(event -> events.add("consumers: " + event.getConsumerCount() + ", started " + event.isStarted()));
        consumers.start();
        var producers = new ProducerEventSource(connect(""), queue(""));
        producers.setProducerListener(event -> events.add("producers: " + event.getProducerCount() + ", started " + event.isStarted()));
        producers.start();
        var session = session();
        var consumer = session.createConsumer(queue(""));
        saw("a consumer comes", events.poll(PATIENCE, TimeUnit.MILLISECONDS));
        var producer = session.createProducer(queue(""));
        saw("a producer comes", events.poll(PATIENCE, TimeUnit.MILLISECONDS));
        consumer.close();
        saw("the consumer goes", events.poll(PATIENCE, TimeUnit.MILLISECONDS));
        producer.close();
        saw("the producer goes", events.poll(PATIENCE, TimeUnit.MILLISECONDS));
    }

    public void temporaryTopics() throws Exception {
        var listener = listen("TempTopic");
        var topic = session().createTemporaryTopic();
        saw("added", await(listener, DestinationInfo.class, info -> info.getDestination().equals(topic)).isAddOperation());
        topic.delete();
        saw("removed", await(listener, DestinationInfo.class, info -> info.getDestination().equals(topic)).isRemoveOperation());
    }

    public void destinationSource() throws Exception {
        var session = session();
        send(session, queue("old"), "x");
        var source = ((ActiveMQConnection) connect("")).getDestinationSource();
        send(session, queue("new"), "x");
        session.createConsumer(topic());
        var temporary = session.createTemporaryQueue();
        var queues = List.of(queue("old"), queue("new"));
        var topic = topic();
        saw("queues", becomesTrue(() -> source.getQueues().containsAll(queues)));
        saw("topic", becomesTrue(() -> source.getTopics().contains(topic)));
        saw("temporary queue", becomesTrue(() -> source.getTemporaryQueues().contains(temporary)));
        temporary.delete();
        saw("it is removed", becomesTrue(() -> !source.getTemporaryQueues().contains(temporary)));
    }

    public void deadLetter() throws Exception {
        var listener = listen("MessageDLQd.Queue." + setting("name"));
        var session = session(connect(redeliveries(0)), Session.SESSION_TRANSACTED);
        var sent = marked(session, "poison");
        session.createProducer(queue("")).send(sent);
        session.commit();
        next(session.createConsumer(queue("")));
        session.rollback();
        sawAdvisoryOf(sent, listener);
    }

    public void expiry() throws Exception {
        var listener = listen("Expired.Queue." + setting("name"));
        var session = session();
        var sent = marked(session, "stale");
        session.createProducer(queue("")).send(sent, DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 2000);
        Thread.sleep(2100);
        session.createConsumer(queue(""));
        sawAdvisoryOf(sent, listener);
    }

    private void sawAdvisoryOf(Message sent, MessageConsumer listener) throws JMSException {
        var advisory = (ActiveMQMessage) next(listener);
        var message = (ActiveMQMessage) advisory.getDataStructure();
        saw("the message", List.of(message.getClass().getSimpleName(), message.getJMSDestination(), String.valueOf(message.getStringProperty("run"))));
        saw("same id", sent.getJMSMessageID().equals(message.getJMSMessageID()));
        saw("same id in the header", sent.getJMSMessageID().equals(advisory.getStringProperty("orignalMessageId")));
    }

    private MessageConsumer ask(String subject) throws Exception {
        var session = session();
        var request = session.createMessage();
        request.setJMSReplyTo(session.createTemporaryQueue());
        request.setJMSCorrelationID("question");
        var replies = session.createConsumer(request.getJMSReplyTo());
        session.createProducer(session.createQueue("ActiveMQ.Statistics." + subject)).send(request);
        return replies;
    }

    /** Records the Java type of each of the keys, since a program that casts a value depends on it. */
    private void sawTypes(MapMessage reply, String keys) throws JMSException {
        for (var key : keys.split(" ")) {
            var value = reply.getObject(key);
            saw("the type of " + key, value == null ? "none" : value.getClass().getSimpleName());
        }
    }

    public void queueStatistics() throws Exception {
        var session = session();
        send(session, queue(""), "1", "2", "3");
        var connection = connect("jms.prefetchPolicy.all=0");
        next(session(connection).createConsumer(queue("")));
        connection.close();
        var reply = (MapMessage) next(ask("Destination." + setting("name")));
        saw("correlation id", reply.getJMSCorrelationID());
        for (var key : "destinationName size enqueueCount dequeueCount dispatchCount expiredCount inflightCount consumerCount".split(" ")) {
            saw(key, typed(reply.getObject(key)));
        }
        sawTypes(reply, "brokerName brokerId producerCount memoryUsage memoryLimit memoryPercentUsage averageMessageSize minEnqueueTime averageEnqueueTime maxEnqueueTime");
    }

    public void brokerStatistics() throws Exception {
        sawTypes((MapMessage) next(ask("Broker")), "brokerName brokerId size enqueueCount dequeueCount consumerCount producerCount memoryUsage memoryLimit "
                + "memoryPercentUsage storeUsage storeLimit storePercentUsage tempUsage tempLimit averageEnqueueTime dataDirectory");
    }
}
