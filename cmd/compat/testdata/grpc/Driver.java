import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeSet;
import org.apache.rocketmq.client.apis.*;
import org.apache.rocketmq.client.apis.consumer.*;
import org.apache.rocketmq.client.apis.message.*;
import org.apache.rocketmq.client.apis.producer.*;

/** Runs the commands that grpc_driver_test.go describes. */
public class Driver {
    static final ClientServiceProvider provider = ClientServiceProvider.loadService();
    static final Map<String, MessageView> received = new HashMap<>();
    static ClientConfiguration configuration;
    static Producer producer;
    static SimpleConsumer simple;

    public static void main(String[] args) throws Exception {
        var builder = ClientConfiguration.newBuilder().setEndpoints(args[0]).setRequestTimeout(Duration.ofSeconds(20));
        if (args.length > 1) builder.setCredentialProvider(new StaticSessionCredentialsProvider(args[1], args[2]));
        configuration = builder.build();
        producer = provider.newProducerBuilder().setClientConfiguration(configuration)
            .setTransactionChecker(m -> m.getBody().get(0) == 'd' ? TransactionResolution.ROLLBACK : TransactionResolution.COMMIT).build();
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            try {
                System.out.println("ok " + run(line.split(" ", -1)));
            } catch (Exception e) {
                System.out.println("error " + e.toString().replace('\n', ' '));
            }
        }
        Runtime.getRuntime().halt(0);
    }

    static String run(String[] a) throws Exception {
        switch (a[0]) {
            case "send": {
                MessageBuilder message = message(a).setTag(a[3]).setKeys("k1", "k2").addProperty("city", "\u6771\u4eac");
                if (!a[4].isEmpty()) message.setMessageGroup(a[4]);
                if (!a[5].equals("0")) message.setDeliveryTimestamp(Long.parseLong(a[5]) * 1000);
                SendReceipt receipt = producer.send(message.build());
                return receipt.getMessageId() + " " + receipt.getRecallHandle();
            }
            case "recall":
                return producer.recallMessage(a[1], a[2]).getMessageId().toString();
            case "half": {
                Transaction transaction = producer.beginTransaction();
                producer.send(message(a).build(), transaction);
                if (a[3].equals("commit")) transaction.commit();
                if (a[3].equals("rollback")) transaction.rollback();
                return "";
            }
            case "simple":
                if (simple != null) simple.close();
                simple = provider.newSimpleConsumerBuilder().setClientConfiguration(configuration).setConsumerGroup(a[2])
                    .setAwaitDuration(Duration.ofSeconds(1)).setSubscriptionExpressions(Map.of(a[1], new FilterExpression(a[3]))).build();
                return "";
            case "receive":
                for (MessageView m : simple.receive(32, Duration.ofHours(1))) received.put(show(m), m);
                return "";
            case "ack":
                simple.ack(received.get(a[1]));
                return "";
            case "hide":
                simple.changeInvisibleDuration(received.get(a[1]), Duration.ofSeconds(1));
                return "";
            case "push":
                provider.newPushConsumerBuilder().setClientConfiguration(configuration).setConsumerGroup(a[2])
                    .setSubscriptionExpressions(Map.of(a[1], FilterExpression.SUB_ALL))
                    .setMessageListener(m -> show(m).startsWith("fail") ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS).build();
                return "";
            default:
                throw new IllegalArgumentException(a[0]);
        }
    }

    static MessageBuilder message(String[] a) {
        return provider.newMessageBuilder().setTopic(a[1]).setBody(a[2].getBytes(StandardCharsets.UTF_8));
    }

    static String show(MessageView m) {
        String body = StandardCharsets.UTF_8.decode(m.getBody()).toString();
        System.out.println(String.join(" ", "message", m.getTopic(), body, "" + m.getDeliveryAttempt(), m.getMessageId().toString(), m.getTag().orElse(""),
            String.join(",", new TreeSet<>(m.getKeys())), m.getMessageGroup().orElse(""), m.getProperties().getOrDefault("city", "")));
        return body;
    }
}
