import org.apache.activemq.broker.BrokerService;

/** ActiveMQ as it comes, with its scheduler on. It listens at each URL that it is given, and keeps data in the working directory. */
public class ActiveMQ {
    public static void main(String[] urls) throws Exception {
        var broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setSchedulerSupport(true);
        for (String url : urls) {
            broker.addConnector(url);
        }
        broker.start();
        System.err.println("ActiveMQ is ready");
        broker.waitUntilStopped();
    }
}
