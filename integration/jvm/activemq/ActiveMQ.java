import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.plugin.StatisticsBrokerPlugin;

/** ActiveMQ as it comes, with its data in the working directory. Each argument is a feature to turn on, or a URL to listen at. */
public class ActiveMQ {
    public static void main(String[] arguments) throws Exception {
        var broker = new BrokerService();
        broker.setUseJmx(false);
        for (String argument : arguments) {
            switch (argument) {
                case "scheduler" -> broker.setSchedulerSupport(true);
                case "statistics" -> broker.setPlugins(new BrokerPlugin[] {new StatisticsBrokerPlugin()});
                default -> broker.addConnector(argument);
            }
        }
        broker.start();
        System.err.println("ActiveMQ is ready");
        broker.waitUntilStopped();
    }
}
