import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/** Drives the JMS clients. The protocol is in ../doc.go. One more request, RUN, runs a scenario that is written in Java. */
public class Driver {
    static final ObjectMapper JSON = new ObjectMapper();

    public static class Frame {
        public String command, destination, websocket, kind;
        public Map<String, Object> headers;
        public byte[] body;
        public Integer index;
        public double seconds;
    }

    public static void main(String[] args) throws IOException {
        var server = ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(UnixDomainSocketAddress.of(args[0]), 1000);
        while (true) {
            var socket = server.accept();
            new Thread(() -> serve(socket)).start();
        }
    }

    private static void serve(SocketChannel socket) {
        try (var client = new JmsClient(); var requests = new BufferedReader(Channels.newReader(socket, StandardCharsets.UTF_8))) {
            for (String line; (line = requests.readLine()) != null; ) {
                var answer = JSON.writeValueAsString(answer(client, JSON.readValue(line, Frame.class))) + "\n";
                socket.write(ByteBuffer.wrap(answer.getBytes(StandardCharsets.UTF_8)));
            }
        } catch (Exception e) {
            e.printStackTrace();
        }
    }

    private static Frame answer(JmsClient client, Frame request) {
        var answer = new Frame();
        try {
            if (request.command.equals("RUN")) {
                run(request, answer);
            } else {
                client.call(request, answer);
            }
        } catch (Exception e) {
            answer.command = "ERROR";
            answer.headers = Map.of("message", String.valueOf(e instanceof InvocationTargetException ? e.getCause() : e));
        }
        return answer;
    }

    /** Runs the method that the destination names, as in JmsScenarios.Browse, and answers with what it saw. */
    private static void run(Frame request, Frame answer) throws Exception {
        var name = request.destination.split("\\.");
        try (var scenario = (Scenario) Class.forName(name[0]).getConstructor().newInstance()) {
            scenario.settings = request.headers;
            try {
                scenario.getClass().getMethod(name[1]).invoke(scenario);
            } finally {
                answer.body = scenario.seen.toString().getBytes(StandardCharsets.UTF_8);
            }
        }
    }
}
