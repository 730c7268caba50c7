import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;

/** One run of a scenario against one broker. Each public method of a subclass is a scenario. */
abstract class Scenario implements AutoCloseable {
    /** Milliseconds to wait for what should come. */
    static final long PATIENCE = 30_000;

    /** The addresses of amqp, openwire and stomp, the url for the run's JMS client, and a name that no other run has. */
    Map<String, Object> settings;

    final StringBuffer seen = new StringBuffer();
    private final List<AutoCloseable> resources = new ArrayList<>();

    String setting(String key) {
        return (String) settings.get(key);
    }

    void saw(String key, Object value) {
        seen.append(key + ": " + value + "\n");
    }

    /** Records the result, or the class of the exception, since brokers word their errors differently. */
    void attempt(String key, Callable<?> step) {
        try {
            saw(key, step.call());
        } catch (Exception e) {
            saw(key, e.getClass().getSimpleName());
            saw("error", key + ": " + String.valueOf(e.getMessage()).replace('\n', ' '));
        }
    }

    interface Step {
        void run() throws Exception;
    }

    /** Records whether a step is accepted, or the class of the exception. */
    void allowed(String key, Step step) {
        attempt(key, () -> {
            step.run();
            return "accepted";
        });
    }

    <T extends AutoCloseable> T closeLater(T resource) {
        resources.add(resource);
        return resource;
    }

    @Override
    public void close() throws Exception {
        Collections.reverse(resources);
        for (var resource : resources) {
            resource.close();
        }
    }
}
