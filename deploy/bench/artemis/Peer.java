import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;

/** Artemis with the settings at the URL that is its argument. The working directory must be on java.library.path. */
public class Peer {
    public static void main(String[] arguments) throws Exception {
        String library = "libartemis-native-64.so"; // The ASYNCIO journal needs it, and does not look in its own jar.
        try (var packed = Peer.class.getResourceAsStream("/lib/linux-x86_64/" + library)) {
            Files.copy(packed, Path.of(library));
        }
        var server = new EmbeddedActiveMQ().setConfigResourcePath(arguments[0]).start().getActiveMQServer();
        if (!server.isActive()) {
            System.exit(1);
        }
        System.err.printf("Artemis %s with its %s journal started%n", server.getVersion().getFullVersion(), server.getConfiguration().getJournalType());
        Thread.currentThread().join();
    }
}
