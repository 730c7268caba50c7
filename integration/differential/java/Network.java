import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Relays connections to a broker, and fails in the ways that a network does. A failure spares the connections made after it. */
class Network implements AutoCloseable {
    private static class Link {
        Socket client, broker;
        volatile boolean mute, halfOpen;
    }

    private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    private final List<Link> links = new CopyOnWriteArrayList<>();

    Network(String target) throws IOException {
        var address = target.split(":");
        new Thread(() -> {
            try {
                while (true) {
                    var link = new Link();
                    link.client = listener.accept();
                    link.broker = new Socket(address[0], Integer.parseInt(address[1]));
                    links.add(link);
                    new Thread(() -> carry(link, link.client, link.broker)).start();
                    new Thread(() -> carry(link, link.broker, link.client)).start();
                }
            } catch (IOException closed) {
                // The scenario is over.
            }
        }).start();
    }

    String url() {
        return "tcp://127.0.0.1:" + listener.getLocalPort();
    }

    /** Closes both ends of each connection. */
    void cut() throws IOException {
        for (var link : links) {
            link.client.close();
            link.broker.close();
        }
    }

    /** Closes the client's end of each connection, and lets the broker believe that all is well. */
    void leaveHalfOpen() throws IOException {
        for (var link : links) {
            link.halfOpen = true;
            link.client.close();
        }
    }

    /** Drops whatever the broker sends from now on. */
    void mute() {
        links.forEach(link -> link.mute = true);
    }

    private static void carry(Link link, Socket from, Socket to) {
        var buffer = new byte[8192];
        try {
            to.setTcpNoDelay(true);
            for (int count = from.getInputStream().read(buffer); count > 0; count = from.getInputStream().read(buffer)) {
                if (from == link.client || !link.mute) {
                    to.getOutputStream().write(buffer, 0, count);
                }
            }
        } catch (IOException ended) {
            // One of the ends has been closed.
        }
        try {
            if (!link.halfOpen) {
                to.close();
            }
        } catch (IOException e) {
            e.printStackTrace();
        }
    }

    @Override
    public void close() throws IOException {
        listener.close();
        cut();
    }
}
