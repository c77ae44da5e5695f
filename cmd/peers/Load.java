import java.io.*;
import java.nio.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.function.Consumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.*;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.*;

/** Runs a task for each line of its input, and prints its messages and nanoseconds. Any failure ends it. */
public class Load {
    static final Map<String, DefaultMQProducer> producers = new HashMap<>();

    /** Bodies are laid out as in the load package's run.go. */
    record Bodies(byte[] text, int size) {
        static final int HEADER = 24, ID = 8, SHIFTS = 4093;

        byte[] make(long sequence) {
            byte[] body = new byte[size];
            byte[] numbers = Arrays.copyOf(ByteBuffer.allocate(8).order(ByteOrder.LITTLE_ENDIAN).putLong(sequence).array(), 12);
            System.arraycopy(text, 0, body, 0, ID);
            System.arraycopy(Base64.getUrlEncoder().encode(numbers), 0, body, ID, HEADER - ID);
            System.arraycopy(text, ID + (int) (sequence % SHIFTS), body, HEADER, size - HEADER);
            return body;
        }

        int check(byte[] body) {
            int sequence = ByteBuffer.wrap(Base64.getUrlDecoder().decode(Arrays.copyOfRange(body, ID, ID + 8))).order(ByteOrder.LITTLE_ENDIAN).getInt();
            int from = ID + sequence % SHIFTS;
            require(Arrays.equals(body, HEADER, body.length, text, from, from + size - HEADER), "a message came back damaged");
            return sequence;
        }
    }

    public static void main(String[] args) {
        try {
            BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
            for (String line; (line = in.readLine()) != null; ) {
                String[] words = line.split(" ");
                long[] n = Arrays.stream(words).skip(5).mapToLong(Long::parseLong).toArray();
                Bodies bodies = new Bodies(words[4].getBytes(), (int) n[0]);
                String result = words[1].equals("send")
                    ? send(producer(words[2], words[3]), words[3], bodies, n[1], (int) n[2], n[3], n[4])
                    : read(words[2], words[3], bodies, (int) n[1]);
                System.out.println(words[0] + " " + result);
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

    /** Sends until either limit, of which a duration of zero is none. */
    static String send(DefaultMQProducer producer, String topic, Bodies bodies, long first, int inFlight, long duration, long limit) throws Exception {
        Semaphore room = new Semaphore(inFlight);
        SendCallback release = then(room::release);
        long start = System.nanoTime(), count = 0;
        for (; count < limit && (count == 0 || duration == 0 || System.nanoTime() - start < duration); count++) {
            room.acquire();
            producer.send(new Message(topic, bodies.make(first + count)), release);
        }
        room.acquire(inFlight);
        return count + " " + (System.nanoTime() - start);
    }

    /** Starts a new group at the topic's beginning. Its buffers are deep, or the client's own pauses would set the pace. */
    static DefaultMQPushConsumer consume(String nameServer, String topic, Consumer<byte[]> receive) throws Exception {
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
            for (MessageExt message : batch) receive.accept(message.getBody());
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        return consumer;
    }

    /** Times from the first message to the last. */
    static String read(String nameServer, String topic, Bodies bodies, int count) throws Exception {
        AtomicIntegerArray seen = new AtomicIntegerArray(count);
        CountDownLatch missing = new CountDownLatch(count);
        AtomicLong start = new AtomicLong();
        DefaultMQPushConsumer consumer = consume(nameServer, topic, body -> {
            if (start.get() == 0) start.compareAndSet(0, System.nanoTime());
            if (seen.compareAndSet(bodies.check(body), 0, 1)) missing.countDown();
        });
        missing.await();
        long elapsed = System.nanoTime() - start.get();
        consumer.shutdown();
        return count + " " + elapsed;
    }
}
