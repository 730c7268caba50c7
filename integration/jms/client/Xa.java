import jakarta.jms.*;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.XATransactionId;

/**
 * A transaction manager that forgets everything between runs. Its arguments are a URL and steps:
 *
 * <pre>
 * prepare:NAME                 takes a new message NAME from the queue "in", sends it to three others, and prepares that
 * commit:NAME, rollback:NAME   ends a transaction that is in doubt
 * show                         prints the transactions in doubt, and takes and prints what each queue delivers
 * </pre>
 */
public class Xa {
    private static final List<String> OUT = List.of("a", "b", "c");

    private final Session local;
    private final XAConnection connection;
    private final XAResource resource;

    private Xa(String url) throws JMSException {
        var localConnection = new ActiveMQConnectionFactory(url).createConnection();
        localConnection.start();
        local = localConnection.createSession(Session.SESSION_TRANSACTED);
        connection = new ActiveMQXAConnectionFactory(url).createXAConnection();
        connection.start();
        resource = connection.createXASession().getXAResource();
    }

    /** Ends without closing its connections, as a crash would. */
    public static void main(String[] args) {
        try {
            var manager = new Xa(args[0]);
            for (var step : Arrays.copyOfRange(args, 1, args.length)) {
                manager.take(step.split(":"));
            }
            System.exit(0);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    private void take(String[] step) throws Exception {
        switch (step[0]) {
            case "prepare" -> prepare(step[1]);
            case "commit" -> resource.commit(xid(step[1]), false);
            case "rollback" -> resource.rollback(xid(step[1]));
            case "show" -> show();
            default -> throw new IllegalArgumentException("there is no step " + step[0]);
        }
    }

    private static Xid xid(String name) {
        var xid = new XATransactionId();
        xid.setFormatId(1);
        xid.setGlobalTransactionId(name.getBytes());
        xid.setBranchQualifier(new byte[] {1});
        return xid;
    }

    private void prepare(String name) throws Exception {
        local.createProducer(new ActiveMQQueue("in")).send(local.createTextMessage(name));
        local.commit();
        var session = connection.createXASession();
        session.getXAResource().start(xid(name), XAResource.TMNOFLAGS);
        var request = session.createConsumer(new ActiveMQQueue("in?consumer.prefetchSize=0")).receive();
        for (var queue : OUT) {
            session.createProducer(new ActiveMQQueue(queue)).send(session.createTextMessage(request.getBody(String.class)));
        }
        session.getXAResource().end(xid(name), XAResource.TMSUCCESS);
        session.getXAResource().prepare(xid(name));
    }

    private void show() throws Exception {
        var inDoubt = Arrays.stream(resource.recover(XAResource.TMSTARTRSCAN)).map(xid -> new String(xid.getGlobalTransactionId()));
        var line = new StringBuilder("in doubt " + inDoubt.sorted().toList() + ", in " + drain("in"));
        for (var queue : OUT) {
            line.append(", " + queue + " " + drain(queue));
        }
        System.out.println(line);
    }

    /** Takes the messages that come before one that it sends itself. */
    private List<String> drain(String name) throws JMSException {
        var queue = new ActiveMQQueue(name);
        local.createProducer(queue).send(local.createMessage());
        local.commit();
        var texts = new ArrayList<String>();
        try (var consumer = local.createConsumer(queue)) {
            while (consumer.receive() instanceof TextMessage message) {
                texts.add(message.getText());
            }
            local.commit();
        }
        return texts;
    }
}
