import jakarta.jms.*;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.XATransactionId;

/** XA transactions, in which the scenario plays the transaction manager. */
public class XaScenarios extends JmsScenario {
    private record Branch(Connection connection, XASession session, XAResource resource) {}

    private Branch open(String options) throws Exception {
        var connection = closeLater(new ActiveMQXAConnectionFactory(url(options)).createXAConnection());
        connection.start();
        var session = connection.createXASession();
        return new Branch(connection, session, session.getXAResource());
    }

    private Xid xid(String branch) {
        var xid = new XATransactionId();
        xid.setFormatId(7);
        xid.setGlobalTransactionId(setting("name").getBytes(StandardCharsets.UTF_8));
        xid.setBranchQualifier((branch + "\0ÿ").getBytes(StandardCharsets.ISO_8859_1));
        return xid;
    }

    /** Takes the first of two messages from the queue "in" and sends one to "out", in a transaction that it ends. */
    private Branch work(Xid xid) throws Exception {
        send(session(), queue("in"), "request", "other");
        var branch = open("");
        var consumer = branch.session.createConsumer(queue("in"));
        branch.resource.start(xid, XAResource.TMNOFLAGS);
        next(consumer);
        send(branch.session, queue("out"), "reply");
        branch.resource.end(xid, XAResource.TMSUCCESS);
        return branch;
    }

    private void sawQueues(String when) throws Exception {
        saw("in " + when, drain(queue("in")));
        saw("out " + when, drain(queue("out")));
    }

    /** Lists this run's transactions that are in doubt, as a new connection finds them. */
    private List<String> inDoubt() throws Exception {
        return Arrays.stream(open("").resource.recover(XAResource.TMSTARTRSCAN))
                .filter(xid -> Arrays.equals(xid.getGlobalTransactionId(), xid("").getGlobalTransactionId()))
                .map(xid -> xid.getFormatId() + " " + Arrays.toString(xid.getBranchQualifier())).sorted().toList();
    }

    /** Records success, or XA's error code, by which a transaction manager decides what to do. */
    private void answer(String key, Step step) throws Exception {
        try {
            step.run();
            saw(key, "done");
        } catch (XAException e) {
            saw(key, "error " + e.errorCode);
        }
    }

    public void twoPhases() throws Exception {
        var branch = work(xid("a"));
        saw("vote", branch.resource.prepare(xid("a")));
        saw("in doubt", inDoubt());
        saw("out while it is prepared", drain(queue("out")));
        branch.resource.commit(xid("a"), false);
        branch.connection.close();
        saw("in doubt afterwards", inDoubt());
        sawQueues("afterwards");
    }

    public void onePhase() throws Exception {
        var branch = work(xid("a"));
        branch.resource.commit(xid("a"), true);
        branch.connection.close();
        sawQueues("afterwards");
    }

    public void rollbackBeforePrepare() throws Exception {
        var branch = work(xid("a"));
        branch.resource.rollback(xid("a"));
        branch.connection.close();
        sawQueues("afterwards");
    }

    public void rollbackAfterPrepare() throws Exception {
        var branch = work(xid("a"));
        branch.resource.prepare(xid("a"));
        branch.resource.rollback(xid("a"));
        branch.connection.close();
        saw("in doubt", inDoubt());
        sawQueues("afterwards");
    }

    public void commitByAnotherConnection() throws Exception {
        prepareAndLeave();
        open("").resource.commit(xid("a"), false);
        saw("in doubt afterwards", inDoubt());
        sawQueues("afterwards");
    }

    public void rollbackByAnotherConnection() throws Exception {
        prepareAndLeave();
        open("").resource.rollback(xid("a"));
        saw("in doubt afterwards", inDoubt());
        saw("comes back", text(next(session().createConsumer(queue("in")))));
        saw("out afterwards", drain(queue("out")));
    }

    private void prepareAndLeave() throws Exception {
        var branch = work(xid("a"));
        branch.resource.prepare(xid("a"));
        branch.connection.close();
        saw("in doubt", inDoubt());
        sawQueues("while it is prepared");
    }

    public void connectionClosedBeforePrepare() throws Exception {
        work(xid("a")).connection.close();
        saw("in doubt", inDoubt());
        sawQueues("afterwards");
        answer("a late prepare", () -> open("").resource.prepare(xid("a")));
    }

    /** A transaction manager may end a transaction through any resource that says that it is the same broker. */
    public void preparedByAnotherConnection() throws Exception {
        var branch = work(xid("a"));
        var other = open("");
        saw("the same resource manager", branch.resource.isSameRM(other.resource));
        answer("prepare", () -> other.resource.prepare(xid("a")));
        answer("commit", () -> other.resource.commit(xid("a"), false));
        branch.connection.close();
        sawQueues("afterwards");
    }

    public void joinedByAnotherConnection() throws Exception {
        var first = work(xid("a"));
        var second = open("");
        second.resource.start(xid("a"), XAResource.TMJOIN);
        send(second.session, queue("out"), "joined");
        second.resource.end(xid("a"), XAResource.TMSUCCESS);
        first.resource.prepare(xid("a"));
        first.resource.commit(xid("a"), false);
        first.connection.close();
        sawQueues("afterwards");
    }

    public void suspendAndResume() throws Exception {
        var branch = open("");
        branch.resource.start(xid("a"), XAResource.TMNOFLAGS);
        send(branch.session, queue("out"), "1");
        branch.resource.end(xid("a"), XAResource.TMSUSPEND);
        branch.resource.start(xid("b"), XAResource.TMNOFLAGS);
        send(branch.session, queue("out"), "failed");
        branch.resource.end(xid("b"), XAResource.TMFAIL);
        branch.resource.rollback(xid("b"));
        branch.resource.start(xid("a"), XAResource.TMRESUME);
        send(branch.session, queue("out"), "2");
        branch.resource.end(xid("a"), XAResource.TMSUCCESS);
        branch.resource.commit(xid("a"), true);
        saw("out", drain(queue("out")));
    }

    public void nothingDone() throws Exception {
        var resource = open("").resource;
        resource.start(xid("a"), XAResource.TMNOFLAGS);
        resource.end(xid("a"), XAResource.TMSUCCESS);
        saw("vote", resource.prepare(xid("a")));
        saw("in doubt", inDoubt());
    }

    public void outOfOrder() throws Exception {
        var resource = open("").resource;
        answer("prepare of an unknown one", () -> resource.prepare(xid("unknown")));
        answer("commit of an unknown one", () -> resource.commit(xid("unknown"), false));
        answer("rollback of an unknown one", () -> resource.rollback(xid("unknown")));
        answer("forget of an unknown one", () -> resource.forget(xid("unknown")));
        var branch = work(xid("a"));
        answer("prepare", () -> branch.resource.prepare(xid("a")));
        answer("commit", () -> branch.resource.commit(xid("a"), false));
        answer("commit again", () -> branch.resource.commit(xid("a"), false));
        branch.connection.close();
        answer("the second phase without the first", () -> work(xid("b")).resource.commit(xid("b"), false));
        saw("out", drain(queue("out")));
    }

    public void durableSubscription() throws Exception {
        var identity = "jms.clientID=" + setting("name");
        var branch = open(identity);
        var consumer = branch.session.createDurableSubscriber(topic(), "news");
        send(session(), topic(), "taken");
        branch.resource.start(xid("a"), XAResource.TMNOFLAGS);
        next(consumer);
        send(branch.session, topic(), "published");
        branch.resource.end(xid("a"), XAResource.TMSUCCESS);
        branch.resource.prepare(xid("a"));
        branch.connection.close();
        open("").resource.commit(xid("a"), false);
        var session = session(connect(identity));
        send(session, topic(), LAST);
        saw("left", untilLast(session.createDurableSubscriber(topic(), "news")));
    }
}
