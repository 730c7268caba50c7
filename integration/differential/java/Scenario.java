import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;

/** One run of a scenario against one broker. Each public method of a subclass is a scenario. */
abstract class Scenario implements AutoCloseable {
    /** Milliseconds to wait for what should come. */
    static final long PATIENCE = 30_000;

    /** Has amqp and stomp, which are host:port, and name, which no other run has. */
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
        }
    }

    <T extends AutoCloseable> T closeLater(T resource) {
        resources.add(resource);
        return resource;
    }

    @Override
    public void close() throws Exception {
        for (var resource : resources) {
            resource.close();
        }
    }
}
