import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.jms.annotation.EnableJms;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.config.DefaultJmsListenerContainerFactory;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.SendTo;

/** A Spring application that knows nothing of its broker but a URL, such as amqp://localhost:5672. */
@Configuration
@EnableJms
public class Shop {
    private static final long PATIENCE = 30_000;

    public static void main(String[] args) throws Exception {
        run(args[0], (key, value) -> System.out.println(key + ": " + value));
    }

    static void run(String url, BiConsumer<String, Object> report) throws Exception {
        try (var context = new AnnotationConfigApplicationContext()) {
            context.registerBean(Broker.class, url);
            context.register(Shop.class, BackOffice.class, Customer.class);
            context.refresh();
            context.getBean(Customer.class).shop(report);
        }
    }

    record Broker(String url) {
        ConnectionFactory factory() {
            return new JmsConnectionFactory(url);
        }
    }

    @Bean
    CachingConnectionFactory connections(Broker broker) {
        var factory = new CachingConnectionFactory(broker.factory());
        factory.setCacheConsumers(false);
        return factory;
    }

    @Bean
    JmsTemplate jms(CachingConnectionFactory connections) {
        var template = new JmsTemplate(connections);
        template.setReceiveTimeout(PATIENCE);
        return template;
    }

    @Bean
    DefaultJmsListenerContainerFactory jmsListenerContainerFactory(Broker broker) {
        var factory = new DefaultJmsListenerContainerFactory();
        factory.setConnectionFactory(broker.factory());
        factory.setSessionTransacted(true);
        factory.setErrorHandler(error -> {}); // the rollback is all that is wanted
        return factory;
    }

    @Bean
    DefaultJmsListenerContainerFactory subscriptions(Broker broker) {
        var factory = new DefaultJmsListenerContainerFactory();
        factory.setConnectionFactory(broker.factory());
        factory.setSubscriptionDurable(true);
        factory.setClientId("back-office");
        return factory;
    }

    static class BackOffice {
        final BlockingQueue<String> prices = new LinkedBlockingQueue<>();

        @JmsListener(destination = "shop.quotes")
        String quote(String item) {
            return item + " costs " + item.length();
        }

        @JmsListener(destination = "shop.orders", selector = "express = FALSE", concurrency = "3-3")
        @SendTo("shop.shipped")
        String ship(Map<String, Object> order) {
            return order.get("item") + " " + order.get("number");
        }

        @JmsListener(destination = "shop.orders", selector = "express = TRUE")
        @SendTo("shop.flown")
        String fly(Map<String, Object> order) {
            return ship(order);
        }

        @JmsListener(destination = "shop.payments")
        @SendTo("shop.receipts")
        String pay(String payment, @Header("JMSXDeliveryCount") int attempt) {
            if (payment.equals("shaky") && attempt < 3) {
                throw new IllegalStateException("the bank does not answer");
            }
            return payment + " at attempt " + attempt;
        }

        @JmsListener(destination = "shop.prices", subscription = "prices", containerFactory = "subscriptions")
        void notePrice(String price) {
            prices.add(price);
        }
    }

    record Customer(JmsTemplate jms, BackOffice office) {
        void shop(BiConsumer<String, Object> report) throws Exception {
            var quote = jms.sendAndReceive("shop.quotes", session -> session.createTextMessage("tea"));
            report.accept("quote", quote.getBody(String.class));

            for (int number = 1; number <= 6; number++) {
                order("tea", number, false);
                order("cups", number, false);
            }
            order("cake", 1, true);
            report.accept("flown", jms.receiveAndConvert("shop.flown"));
            var shipped = receive("shop.shipped", 12);
            for (var item : List.of("tea", "cups")) {
                report.accept("shipped " + item, shipped.stream().filter(line -> line.startsWith(item)).toList());
            }

            jms.convertAndSend("shop.payments", "shaky");
            jms.convertAndSend("shop.payments", "sound");
            report.accept("receipts", receive("shop.receipts", 2));

            report.accept("price", announce("tea is dearer"));
            report.accept("reminders", remind());
        }

        private void order(String item, int number, boolean express) {
            jms.convertAndSend("shop.orders", Map.of("item", item, "number", number), message -> {
                message.setBooleanProperty("express", express);
                message.setStringProperty("JMSXGroupID", item);
                return message;
            });
        }

        private List<String> receive(String queue, int count) throws JMSException {
            var lines = new ArrayList<String>();
            while (lines.size() < count) {
                Message message = jms.receive(queue);
                lines.add(message.getBody(String.class) + (message.getJMSRedelivered() ? " (redelivered)" : ""));
            }
            return lines;
        }

        /** Repeats itself, since the listener subscribes in its own time. */
        private String announce(String price) throws InterruptedException {
            var topics = new JmsTemplate(jms.getConnectionFactory());
            topics.setPubSubDomain(true);
            String noted = null;
            for (int i = 0; noted == null && i < PATIENCE / 100; i++) {
                topics.convertAndSend("shop.prices", price);
                noted = office.prices.poll(100, TimeUnit.MILLISECONDS);
            }
            return noted;
        }

        private String remind() throws JMSException {
            long start = System.currentTimeMillis();
            jms.convertAndSend("shop.reminders", "review us", message -> {
                message.setLongProperty("AMQ_SCHEDULED_DELAY", 1000);
                return message;
            });
            return receive("shop.reminders", 1) + (System.currentTimeMillis() - start < 900 ? " too soon" : " in time");
        }
    }
}
