import java.io.*;
import java.nio.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.*;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.*;

/** Runs a measurement for each line of its input, and prints its numbers. Times are nanoseconds. Any failure ends it. */
public class Load {
    static final int PATIENCE_SECONDS = 120;
    static final Map<String, DefaultMQProducer> producers = new HashMap<>();

    public static void main(String[] args) {
        try {
            BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
            for (String line; (line = in.readLine()) != null; ) {
                String[] words = line.split(" ");
                long[] n = Arrays.stream(words).skip(3).mapToLong(Long::parseLong).toArray();
                String result = switch (words[0]) {
                    case "send" -> send(words[1], words[2], (int) n[0], (int) n[1], n[2]);
                    case "read" -> read(words[1], words[2], (int) n[0]);
                    default -> arrive(words[1], words[2], (int) n[0], n[1], n[2]);
                };
                System.out.println("RESULT " + result);
            }
            System.exit(0);
        } catch (Throwable thrown) {
            fail(thrown);
        }
    }

    static void fail(Throwable thrown) {
        thrown.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    static void require(boolean holds, String otherwise) {
        if (!holds) fail(new IllegalStateException(otherwise));
    }

    /** A new broker can have an old one's address, so each topic has its own producer, and only the latest runs. */
    static DefaultMQProducer producer(String nameServer, String topic) throws Exception {
        if (!producers.containsKey(topic)) {
            if (producers.size() == 2) {
                producers.values().forEach(DefaultMQProducer::shutdown);
                producers.clear();
            }
            DefaultMQProducer producer = new DefaultMQProducer(topic);
            producer.setNamesrvAddr(nameServer);
            producer.setInstanceName(UUID.randomUUID().toString());
            producer.setSendMsgTimeout(30_000);
            producer.setMqClientApiTimeout(30_000);
            producer.start();
            producer.fetchPublishMessageQueues(topic);
            producers.put(topic, producer);
        }
        return producers.get(topic);
    }

    static SendCallback then(Runnable stored) {
        return new SendCallback() {
            public void onSuccess(SendResult result) {
                require(result.getSendStatus() == SendStatus.SEND_OK, "a send was not stored in time");
                stored.run();
            }

            public void onException(Throwable thrown) { fail(thrown); }
        };
    }

    static byte[] noise(int size) {
        byte[] body = new byte[size];
        ThreadLocalRandom.current().nextBytes(body);
        return body;
    }

    static String send(String nameServer, String topic, int size, int inFlight, long duration) throws Exception {
        DefaultMQProducer producer = producer(nameServer, topic);
        Semaphore room = new Semaphore(inFlight);
        SendCallback release = then(room::release);
        byte[] body = noise(size);
        long start = System.nanoTime(), count = 0;
        for (; count == 0 || System.nanoTime() - start < duration; count++) {
            room.acquire();
            producer.send(new Message(topic, body), release);
        }
        room.acquire(inFlight);
        return count + " " + (System.nanoTime() - start);
    }

    /** Starts a new group at the topic's beginning. Its buffers are deep, or the client's own pauses would set the pace. */
    static DefaultMQPushConsumer consume(String nameServer, String topic, Consumer<ByteBuffer> receive) throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(UUID.randomUUID().toString());
        consumer.setNamesrvAddr(nameServer);
        consumer.setInstanceName(consumer.getConsumerGroup());
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeMessageBatchMaxSize(32);
        consumer.setConsumeThreadMin(4);
        consumer.setPullThresholdForQueue(65_535);
        consumer.setConsumeConcurrentlyMaxSpan(65_535);
        consumer.setMqClientApiTimeout(30_000);
        consumer.subscribe(topic, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
            for (MessageExt message : batch) receive.accept(ByteBuffer.wrap(message.getBody()).order(ByteOrder.LITTLE_ENDIAN));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        return consumer;
    }

    /** Times from the first message to the last. A body has its sequence number at byte 8. */
    static String read(String nameServer, String topic, int count) throws Exception {
        AtomicIntegerArray seen = new AtomicIntegerArray(count);
        CountDownLatch missing = new CountDownLatch(count);
        AtomicLong start = new AtomicLong();
        DefaultMQPushConsumer consumer = consume(nameServer, topic, body -> {
            if (start.get() == 0) start.compareAndSet(0, System.nanoTime());
            if (seen.compareAndSet((int) body.getLong(8), 0, 1)) missing.countDown();
        });
        require(missing.await(PATIENCE_SECONDS, TimeUnit.SECONDS), "some messages did not come back");
        long elapsed = System.nanoTime() - start.get();
        consumer.shutdown();
        return count + " " + elapsed;
    }

    /** Times each message from when it was due to be sent. The first tenth of a second is sent apart, to settle the consumer. */
    static String arrive(String nameServer, String topic, int size, long rate, long duration) throws Exception {
        DefaultMQProducer producer = producer(nameServer, topic);
        int early = (int) (rate / 10) + 1, count = early + (int) (rate * duration / 1_000_000_000L) + 1;
        long run = ThreadLocalRandom.current().nextLong();
        AtomicLongArray took = new AtomicLongArray(count);
        Semaphore arrived = new Semaphore(0);
        DefaultMQPushConsumer consumer = consume(nameServer, topic, body -> {
            if (body.getLong(0) == run && took.compareAndSet((int) body.getLong(8), 0, System.nanoTime() - body.getLong(16))) arrived.release();
        });
        byte[] filler = noise(size);
        SendCallback nothing = then(() -> {});
        for (int[] part : new int[][] {{0, early}, {early, count}}) {
            long start = System.nanoTime();
            for (int i = part[0]; i < part[1]; i++) {
                long due = start + (i - part[0]) * 1_000_000_000L / rate;
                while (System.nanoTime() < due) LockSupport.parkNanos(due - System.nanoTime());
                byte[] body = ByteBuffer.wrap(filler.clone()).order(ByteOrder.LITTLE_ENDIAN).putLong(run).putLong(i).putLong(due).array();
                producer.send(new Message(topic, body), nothing);
            }
            require(arrived.tryAcquire(part[1] - part[0], PATIENCE_SECONDS, TimeUnit.SECONDS), "some messages did not arrive");
        }
        consumer.shutdown();
        long[] sorted = java.util.stream.IntStream.range(early, count).mapToLong(took::get).sorted().toArray();
        return sorted[sorted.length / 2] + " " + sorted[sorted.length * 99 / 100] + " " + sorted[sorted.length - 1];
    }
}
