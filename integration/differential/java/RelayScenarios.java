import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.messaging.Message;
import org.springframework.messaging.SubscribableChannel;
import org.springframework.messaging.simp.SimpMessageHeaderAccessor;
import org.springframework.messaging.simp.SimpMessageType;
import org.springframework.messaging.simp.SimpMessagingTemplate;
import org.springframework.messaging.simp.config.AbstractMessageBrokerConfiguration;
import org.springframework.messaging.simp.config.MessageBrokerRegistry;
import org.springframework.messaging.simp.stomp.StompBrokerRelayMessageHandler;
import org.springframework.messaging.simp.stomp.StompCommand;
import org.springframework.messaging.simp.stomp.StompHeaderAccessor;
import org.springframework.messaging.simp.user.SimpUserRegistry;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.web.socket.messaging.DefaultSimpUserRegistry;

/** Spring's STOMP broker relay. The scenarios stand where its WebSocket handler would, at the two client channels. */
public class RelayScenarios extends Scenario {
    private final Map<String, BlockingQueue<Message<?>>> inboxes = new ConcurrentHashMap<>();
    private SubscribableChannel inbound;
    private SimpMessagingTemplate server;

    @Configuration
    static class Relay extends AbstractMessageBrokerConfiguration {
        private final String[] address;

        Relay(RelayScenarios scenario) {
            address = scenario.setting("stomp").split(":");
        }

        @Override
        protected void configureMessageBroker(MessageBrokerRegistry registry) {
            registry.setPreservePublishOrder(true);
            registry.enableStompBrokerRelay("/topic", "/queue").setRelayHost(address[0]).setRelayPort(Integer.parseInt(address[1]));
        }

        @Override
        protected SimpUserRegistry createLocalUserRegistry(Integer order) {
            return new DefaultSimpUserRegistry();
        }
    }

    private void start() throws Exception {
        var context = closeLater(new AnnotationConfigApplicationContext());
        context.registerBean(Relay.class, this);
        context.refresh();
        inbound = context.getBean("clientInboundChannel", SubscribableChannel.class);
        server = context.getBean(SimpMessagingTemplate.class);
        context.getBean("clientOutboundChannel", SubscribableChannel.class).subscribe(message -> {
            var headers = StompHeaderAccessor.wrap(message);
            if (!headers.isHeartbeat()) {
                inboxes.get(headers.getSessionId()).add(message);
            }
        });
        var relay = context.getBean(StompBrokerRelayMessageHandler.class);
        for (int i = 0; !relay.isBrokerAvailable() && i < PATIENCE / 20; i++) {
            Thread.sleep(20);
        }
    }

    private class Browser {
        final String id;

        Browser(String id) throws Exception {
            this.id = id;
            inboxes.put(id, new LinkedBlockingQueue<>());
            ask(StompCommand.CONNECT, Map.of("accept-version", "1.1,1.2", "heart-beat", "0,0"));
        }

        /** Sends a frame, and waits for the answer. */
        String ask(StompCommand command, Map<String, String> headers) throws Exception {
            var frame = StompHeaderAccessor.create(command);
            frame.setSessionId(id);
            headers.forEach(frame::setNativeHeader);
            frame.setDestination(headers.get("destination"));
            frame.setSubscriptionId(headers.get("id"));
            frame.setReceipt("r");
            frame.setLeaveMutable(true);
            inbound.send(MessageBuilder.createMessage(new byte[0], frame.getMessageHeaders()));
            return next();
        }

        String subscribe(String destination, Map<String, String> options) throws Exception {
            var headers = new HashMap<>(options);
            headers.putAll(Map.of("destination", destination, "id", "sub-0"));
            return ask(StompCommand.SUBSCRIBE, headers);
        }

        String next() throws Exception {
            var message = inboxes.get(id).poll(PATIENCE, TimeUnit.MILLISECONDS);
            var frame = StompHeaderAccessor.wrap(message);
            if (frame.getCommand() != StompCommand.MESSAGE) {
                return frame.getCommand().name();
            }
            var body = new String((byte[]) message.getPayload(), StandardCharsets.UTF_8);
            return String.join(" ", frame.getDestination(), frame.getSubscriptionId(), String.valueOf(frame.getContentType()), body);
        }
    }

    private void sendToSession(String id, String destination, String text) {
        var headers = SimpMessageHeaderAccessor.create(SimpMessageType.MESSAGE);
        headers.setSessionId(id);
        headers.setLeaveMutable(true);
        server.convertAndSendToUser(id, destination, text, headers.getMessageHeaders());
    }

    public void broadcast() throws Exception {
        start();
        var topic = "/topic/" + setting("name");
        var browsers = new Browser[] {new Browser("one"), new Browser("two")};
        for (var browser : browsers) {
            saw(browser.id + " subscribes", browser.subscribe(topic, Map.of()));
        }
        server.convertAndSend(topic, Map.of("price", 3));
        for (var browser : browsers) {
            saw(browser.id + " gets", browser.next());
        }
        saw("one leaves", browsers[0].ask(StompCommand.DISCONNECT, Map.of()));
        server.convertAndSend(topic, "grüße");
        saw("two then gets", browsers[1].next());
    }

    /** Each session has a queue of its own, with the headers that Spring's manual gives for RabbitMQ to remove it afterwards. */
    public void userQueues() throws Exception {
        start();
        var queue = "/queue/" + setting("name");
        var options = Map.of("auto-delete", "true", "durable", "false", "exclusive", "false", "ack", "client");
        var browsers = new Browser[] {new Browser("one"), new Browser("two")};
        for (var browser : browsers) {
            saw(browser.id + " subscribes", browser.subscribe("/user" + queue, options));
        }
        for (var browser : browsers) {
            sendToSession(browser.id, queue, "for " + browser.id);
            saw(browser.id + " gets", browser.next());
        }
    }
}
