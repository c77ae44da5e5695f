package compat;

import static compat.Harness.*;

import java.util.*;
import java.util.concurrent.*;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.spring.annotation.*;
import org.apache.rocketmq.spring.core.*;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.*;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** A Spring Boot application that is configured with nothing but the name server. */
public final class SpringScenarios implements AutoCloseable {
    static RocketMQTemplate template;
    static final List<String> tagged = new CopyOnWriteArrayList<>(), ordered = new CopyOnWriteArrayList<>();

    @Configuration
    @EnableAutoConfiguration
    @Import({Tagged.class, Ordered.class, Responder.class, Transactions.class})
    public static class Application {}

    @RocketMQMessageListener(topic = "spring-tagged", consumerGroup = "spring-tagged", selectorExpression = "wanted")
    public static class Tagged implements RocketMQListener<String> {
        public void onMessage(String body) {
            tagged.add(body);
            if (body.equals("flaky") && Collections.frequency(tagged, body) == 1) throw new IllegalStateException("planted");
        }
    }

    @RocketMQMessageListener(topic = "spring-ordered", consumerGroup = "spring-ordered", consumeMode = ConsumeMode.ORDERLY, selectorExpression = "wanted")
    public static class Ordered implements RocketMQListener<String> {
        public void onMessage(String body) { ordered.add(body); }
    }

    @RocketMQMessageListener(topic = "spring-requests", consumerGroup = "spring-requests", selectorExpression = "wanted")
    public static class Responder implements RocketMQReplyListener<String, String> {
        public String onMessage(String request) { return "re: " + request; }
    }

    @RocketMQTransactionListener
    public static class Transactions implements RocketMQLocalTransactionListener {
        public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object argument) { return RocketMQLocalTransactionState.UNKNOWN; }
        public RocketMQLocalTransactionState checkLocalTransaction(Message message) { return RocketMQLocalTransactionState.COMMIT; }
    }

    public static void main(String[] args) throws Exception {
        configure(args);
        // A consumer that starts before its topic waits 30 s for the route.
        DefaultMQProducer seeder = new DefaultMQProducer("spring-seeder");
        seeder.setNamesrvAddr(nameServer);
        seeder.setSendMsgTimeout(20_000);
        seeder.start();
        for (String topic : List.of("spring-tagged", "spring-ordered", "spring-requests")) {
            seeder.send(new org.apache.rocketmq.common.message.Message(topic, new byte[1]));
        }
        seeder.shutdown();
        template = SpringApplication.run(Application.class, "--logging.level.root=error", "--rocketmq.name-server=" + nameServer,
            "--rocketmq.producer.group=spring-producers", "--rocketmq.producer.send-message-timeout=20000").getBean(RocketMQTemplate.class);
        run(SpringScenarios.class);
    }

    @Override
    public void close() {}

    @Scenario
    void tagsAndRetry() throws Exception {
        template.syncSend("spring-tagged:other", "unwanted");
        template.syncSend("spring-tagged:wanted", "flaky");
        eventually("it has come twice", () -> Collections.frequency(tagged, "flaky") == 2);
        require(!tagged.contains("unwanted"), "the tag is respected");
    }

    @Scenario
    void orderly() throws Exception {
        List<String> sent = numbered("m", 20);
        for (String body : sent) template.syncSendOrderly("spring-ordered:wanted", body, "one order");
        eventually("all have come", () -> ordered.size() == sent.size());
        equal(sent, ordered);
    }

    @Scenario
    void delay() throws Exception {
        template.syncSendDelayTimeSeconds("spring-tagged:wanted", "delayed", 2);
        eventually("it has come", () -> tagged.contains("delayed"));
    }

    @Scenario
    void transactionCheckBack() throws Exception {
        template.sendMessageInTransaction("spring-tagged:wanted", MessageBuilder.withPayload("checked").build(), null);
        eventually("it has come", () -> tagged.contains("checked"));
    }

    /** The blocking form is no test of a broker: the starter's client, 5.3.2, gives up once the request is stored. */
    @Scenario
    void requestAndReply() throws Exception {
        CompletableFuture<String> reply = new CompletableFuture<>();
        template.sendAndReceive("spring-requests:wanted", "question", new RocketMQLocalRequestCallback<String>() {
            public void onSuccess(String answer) { reply.complete(answer); }
            public void onException(Throwable failure) { reply.completeExceptionally(failure); }
        }, 60_000L);
        equal("re: question", reply.get(60, TimeUnit.SECONDS));
    }
}
