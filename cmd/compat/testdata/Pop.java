package compat;

import static compat.Harness.*;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.reflect.Field;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.*;
import org.apache.rocketmq.client.consumer.listener.*;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.*;
import org.apache.rocketmq.remoting.protocol.header.*;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;

/** POP with the Java 5.x client. It prints KILL when the test is to kill the leader. */
@SuppressWarnings("deprecation")
public final class Pop implements AutoCloseable {
    static final int TIMEOUT = 20_000;

    final Deque<Runnable> closers = new ArrayDeque<>();
    final String group = unique("group"), topic = unique("topic");
    final DefaultMQProducer producer = configured(new DefaultMQProducer(unique("producers")));
    final MQClientInstance instance;
    final MQClientAPIImpl api;

    /** Makes a topic of one queue, which holds the message "first", and sets the group to pop it. */
    Pop() throws Exception {
        producer.setSendMsgTimeout(TIMEOUT);
        producer.setDefaultTopicQueueNums(1);
        producer.start();
        closers.push(producer::shutdown);
        instance = producer.getDefaultMQProducerImpl().getMqClientFactory();
        api = instance.getMQClientAPIImpl();
        send("first");
        setMode(MessageRequestMode.POP);
        eventually("the group is told to pop", () -> {
            try {
                return api.queryAssignment(broker(), topic, group, "nobody", "AVG", MessageModel.CLUSTERING, TIMEOUT).size() == 1;
            } catch (MQBrokerException stillPulls) {
                return false;
            }
        });
    }

    public static void main(String[] args) throws Exception {
        configure(args);
        if (args.length == 2) run(Pop.class);
        try {
            new Pop().failover();
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    @Override
    public void close() { closers.forEach(Runnable::run); }

    static <T extends ClientConfig> T configured(T client) {
        client.setNamesrvAddr(nameServer);
        client.setInstanceName(unique("instance"));
        client.setMqClientApiTimeout(TIMEOUT);
        client.setPollNameServerInterval(500);
        return client;
    }

    static String body(Message message) { return new String(message.getBody(), UTF_8); }

    void send(String... bodies) throws Exception {
        for (String body : bodies) producer.send(new Message(topic, body, body.getBytes(UTF_8)));
    }

    String broker() { return instance.findBrokerAddressInPublish("broker-a"); }

    void setMode(MessageRequestMode mode) throws Exception { api.setMessageRequestMode(broker(), topic, group, mode, 0, TIMEOUT); }

    /** Starts a member, and returns its deliveries as body, reconsume times and mode. */
    List<String> consume(String tags, Predicate<MessageExt> handle) throws Exception {
        List<String> seen = new CopyOnWriteArrayList<>();
        DefaultMQPushConsumer consumer = configured(new DefaultMQPushConsumer(group));
        consumer.setClientRebalance(false);
        consumer.setPopBatchNums(1);
        Field delays = consumer.getDefaultMQPushConsumerImpl().getClass().getDeclaredField("popDelayLevel");
        delays.setAccessible(true);
        Arrays.fill((int[]) delays.get(consumer.getDefaultMQPushConsumerImpl()), 1); // A first retry otherwise takes 10 s.
        consumer.subscribe(topic, tags);
        consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
            MessageExt message = batch.get(0);
            String mode = message.getProperty(MessageConst.PROPERTY_POP_CK) == null ? "pulled" : "popped";
            seen.add(body(message) + " " + message.getReconsumeTimes() + " " + mode + (message.getTopic().equals(topic) ? "" : " elsewhere"));
            return handle.test(message) ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER;
        });
        consumer.start();
        closers.push(consumer::shutdown);
        return seen;
    }

    void awaitFinished(long count) throws Exception { awaitFinished(topic, count); }

    void awaitFinished(String topic, long count) throws Exception {
        QueryConsumerOffsetRequestHeader query = new QueryConsumerOffsetRequestHeader();
        query.setConsumerGroup(group);
        query.setTopic(topic);
        query.setQueueId(0);
        eventually(count + " messages are finished", () -> api.queryConsumerOffset(broker(), query, TIMEOUT) >= count);
    }

    @Scenario
    void membersShareOneQueue() throws Exception {
        List<String> one = consume("*", message -> true), other = consume("*", message -> true);
        AtomicInteger sent = new AtomicInteger(1);
        eventually("both members have had messages", () -> {
            send("m" + sent.getAndIncrement());
            return !one.isEmpty() && !other.isEmpty();
        });
        awaitFinished(sent.get());
        equal(sent.get(), one.size() + other.size());
    }

    @Scenario
    void tags() throws Exception {
        send("red", "blue", "green");
        List<String> seen = consume("red || green", message -> true);
        awaitFinished(4);
        equal(Set.of("red 0 popped", "green 0 popped"), Set.copyOf(seen));
    }

    @Scenario
    void retriesEndInADeadLetter() throws Exception {
        SubscriptionGroupConfig config = new SubscriptionGroupConfig();
        config.setGroupName(group);
        config.setRetryMaxTimes(1);
        api.createSubscriptionGroup(broker(), config, TIMEOUT);
        List<String> seen = consume("*", message -> false);
        awaitFinished(1);
        equal(List.of("first 0 popped", "first 1 popped"), seen);
        equal(1L, producer.maxOffset(new MessageQueue("%DLQ%" + group, "broker-a", 0)));
    }

    @Scenario
    void switchingModesKeepsProgressAndRetries() throws Exception {
        List<String> seen = consume("*", message -> !body(message).equals("retried") || message.getReconsumeTimes() > 0);
        awaitFinished(1);
        setMode(MessageRequestMode.PULL);
        eventually("the member pulls", () -> {
            send("probe");
            return seen.contains("probe 0 pulled");
        });
        send("retried");
        eventually("it has failed once", () -> seen.contains("retried 0 pulled"));
        setMode(MessageRequestMode.POP);
        eventually("it has come again", () -> seen.stream().anyMatch(delivery -> delivery.matches("retried 1 \\w+")));
        awaitFinished("%RETRY%" + group, 1);
        eventually("the member pops", () -> {
            send("again");
            return seen.contains("again 0 popped");
        });
        equal(1, Collections.frequency(seen, "first 0 popped") + Collections.frequency(seen, "first 0 pulled"));
    }

    /** Pops by hand, as RocketMQ's proxy does, and returns the receipts. */
    List<String> pop(long invisibleMs) throws Exception {
        PopMessageRequestHeader request = new PopMessageRequestHeader();
        request.setConsumerGroup(group);
        request.setTopic(topic);
        request.setQueueId(-1);
        request.setMaxMsgNums(32);
        request.setInvisibleTime(invisibleMs);
        request.setPollTime(TIMEOUT / 2);
        CompletableFuture<PopResult> result = new CompletableFuture<>();
        api.popMessageAsync("broker-a", broker(), request, TIMEOUT, new PopCallback() {
            public void onSuccess(PopResult popped) { result.complete(popped); }
            public void onException(Throwable failure) { result.completeExceptionally(failure); }
        });
        return result.get().getMsgFoundList().stream().map(message -> message.getProperty(MessageConst.PROPERTY_POP_CK)).toList();
    }

    static final class Outcome extends CompletableFuture<AckResult> implements AckCallback {
        public void onSuccess(AckResult result) { complete(result); }
        public void onException(Throwable failure) { completeExceptionally(failure); }
    }

    AckStatus acknowledge(String... receipts) throws Exception {
        Outcome outcome = new Outcome();
        api.batchAckMessageAsync(broker(), TIMEOUT, outcome, topic, group, List.of(receipts));
        return outcome.get().getStatus();
    }

    /** Returns the new receipt. */
    String hide(String receipt, long invisibleMs) throws Exception {
        ChangeInvisibleTimeRequestHeader request = new ChangeInvisibleTimeRequestHeader();
        request.setConsumerGroup(group);
        request.setTopic(topic);
        request.setQueueId(0);
        request.setOffset(ExtraInfoUtil.getQueueOffset(ExtraInfoUtil.split(receipt)));
        request.setExtraInfo(receipt);
        request.setInvisibleTime(invisibleMs);
        Outcome outcome = new Outcome();
        api.changeInvisibleTimeAsync("broker-a", broker(), request, TIMEOUT, outcome);
        return outcome.get().getExtraInfo();
    }

    @Scenario
    void batchAcknowledgementAndInvisibility() throws Exception {
        send("second", "third");
        List<String> receipts = pop(3_600_000);
        String renewed = hide(receipts.get(1), 3_600_000);
        equal(AckStatus.OK, acknowledge(receipts.get(0), receipts.get(2)));
        equal(AckStatus.NO_EXIST, acknowledge(receipts.get(1)));
        equal(AckStatus.OK, acknowledge(renewed));
        awaitFinished(3);
    }

    /** Holds a stale and a good receipt for "first", and has a member running, while the leader dies. */
    void failover() throws Exception {
        String stale = pop(1).get(0), good = pop(3_600_000).get(0), leader = broker();
        List<String> seen = consume("*", message -> true);
        send("before");
        eventually("the member runs", () -> seen.contains("before 0 popped"));
        System.out.println("KILL");
        eventually("there is another leader", () -> broker() != null && !broker().equals(leader));
        equal(AckStatus.NO_EXIST, acknowledge(stale));
        equal(AckStatus.OK, acknowledge(good));
        send("after");
        eventually("the member pops from the new leader", () -> seen.contains("after 0 popped"));
        awaitFinished(1);
        require(seen.stream().noneMatch(delivery -> delivery.startsWith("first")), "the held message stayed invisible");
        System.out.println("SURVIVED");
    }
}
