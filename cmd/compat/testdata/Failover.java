package compat;

import static compat.Harness.*;

import java.util.*;
import java.util.concurrent.*;
import org.apache.rocketmq.client.consumer.*;
import org.apache.rocketmq.client.consumer.listener.*;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.Message;

/** Sends and consumes for 40 s, early in which the test kills a leader, and then reports the waits. */
public final class Failover {
    public static void main(String[] args) {
        try {
            measure(args[0], unique("topic"));
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static void measure(String nameServers, String topic) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer(unique("producers"));
        producer.setNamesrvAddr(nameServers);
        producer.start();
        producer.send(new Message(topic, "seed".getBytes()), 20_000);
        Map<String, Long> delays = new ConcurrentHashMap<>();
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(unique("group"));
        consumer.setNamesrvAddr(nameServers);
        consumer.subscribe(topic, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
            delays.putIfAbsent(new String(batch.get(0).getBody()), System.currentTimeMillis() - batch.get(0).getBornTimestamp());
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        eventually("the consumer runs", () -> delays.containsKey("seed"));
        System.out.println("READY");

        List<String> acknowledged = new ArrayList<>();
        long last = System.currentTimeMillis(), gap = 0, failed = 0;
        for (long end = last + 40_000; System.currentTimeMillis() < end; Thread.sleep(10)) {
            String body = unique("m");
            try {
                producer.send(new Message(topic, body.getBytes()));
            } catch (Exception refused) {
                failed++;
                continue;
            }
            acknowledged.add(body);
            gap = Math.max(gap, System.currentTimeMillis() - last);
            last = System.currentTimeMillis();
        }
        eventually("all that was acknowledged has come", () -> delays.keySet().containsAll(acknowledged));
        delays.remove("seed");
        System.out.printf("%d sends acknowledged and %d failed, longest gap between acknowledgements %d ms; the slowest delivery after %d ms%n",
            acknowledged.size(), failed, gap, Collections.max(delays.values()));
    }
}
