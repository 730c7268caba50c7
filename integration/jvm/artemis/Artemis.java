import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;

/** Artemis without users or a store, with all its protocols at the address that is its argument. */
public class Artemis {
    public static void main(String[] arguments) throws Exception {
        var settings = new ConfigurationImpl().setSecurityEnabled(false).setJMXManagementEnabled(false).setPersistenceEnabled(false)
            .addAcceptorConfiguration("all", "tcp://" + arguments[0] + "?supportAdvisory=false");
        new EmbeddedActiveMQ().setConfiguration(settings).start();
        System.err.println("Artemis is ready");
        Thread.currentThread().join();
    }
}
