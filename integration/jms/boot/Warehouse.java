package warehouse;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.camel.CamelContext;
import org.apache.camel.builder.RouteBuilder;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.config.JmsListenerEndpointRegistry;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.messaging.handler.annotation.SendTo;

/**
 * A Spring Boot application with Camel routes, which is given nothing but --spring.activemq.broker-url. Each order passes
 * through a listener and a route, which both use transactions. It prints what ../doc.go describes.
 */
@SpringBootApplication
public class Warehouse extends RouteBuilder {
    private static final Set<Integer> shipped = ConcurrentHashMap.newKeySet();

    @JmsListener(destination = "orders", concurrency = "2-2")
    @SendTo("picked")
    String pick(String order) {
        return order;
    }

    @Override
    public void configure() {
        from("jms:picked?transacted=true&lazyCreateTransactionManager=false&cacheLevelName=CACHE_CONSUMER&concurrentConsumers=2").to("jms:shipped");
        from("jms:quotes").transform(simple("price of ${body}"));
    }

    @JmsListener(destination = "shipped")
    void ship(String order) {
        System.out.println("received " + order);
        shipped.add(Integer.valueOf(order));
    }

    public static void main(String[] args) throws Exception {
        var application = new SpringApplicationBuilder(Warehouse.class).properties(
                "spring.activemq.pool.enabled=true", "spring.activemq.pool.max-connections=3",
                "spring.main.banner-mode=off", "logging.level.root=warn");
        try (var context = application.run(args)) {
            var jms = new JmsTemplate(context.getBean(JmsPoolConnectionFactory.class));
            jms.setReceiveTimeout(60_000);
            int orders = placeOrders(jms);
            while (shipped.size() < orders) {
                Thread.sleep(20);
            }
            context.getBean(JmsListenerEndpointRegistry.class).stop();
            context.getBean(CamelContext.class).stop();
            int left = 0;
            for (var queue : List.of("orders", "picked", "shipped", "ActiveMQ.DLQ")) {
                left += jms.browse(queue, (session, browser) -> Collections.list((Enumeration<?>) browser.getEnumeration()).size());
            }
            System.out.println("left " + left);
        }
    }

    /** Asks for a quote before every tenth order, which is answered at a temporary queue. */
    private static int placeOrders(JmsTemplate jms) throws Exception {
        int count = 0;
        while (!Files.exists(Path.of("stop"))) {
            count++;
            var order = String.valueOf(count);
            if (count % 10 == 0) {
                var quote = jms.sendAndReceive("quotes", session -> session.createTextMessage(order));
                if (quote == null || !quote.getBody(String.class).equals("price of " + order)) {
                    throw new IllegalStateException("the quote for order " + order + " is " + quote);
                }
            }
            jms.convertAndSend("orders", order);
            System.out.println("sent " + order);
            Thread.sleep(5);
        }
        return count;
    }
}
