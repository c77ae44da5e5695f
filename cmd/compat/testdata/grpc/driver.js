// Runs the commands that grpc_driver_test.go describes.
const { createInterface } = require('node:readline');
const { ConsumeResult, Producer, PushConsumer, SimpleConsumer } = require('rocketmq-client-nodejs');
const { TransactionResolution } = require('rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb');

const [endpoints, accessKey, accessSecret] = process.argv.slice(2);
const options = { endpoints, namespace: '', requestTimeout: 20000, sslEnabled: !!accessKey, sessionCredentials: accessKey && { accessKey, accessSecret } };
const check = async m => (m.body.toString().startsWith('d') ? TransactionResolution.ROLLBACK : TransactionResolution.COMMIT);
// With this many topics the client misses the first answer to its settings.
const producer = new Producer({ ...options, checker: { check }, topic: Array.from({ length: 20 }, (_, i) => `topic-unused-${i}`) });
const received = new Map();
let consumer;

function show(m) {
  const body = m.corrupted ? 'corrupted' : m.body.toString();
  console.log(['message', m.topic, body, m.deliveryAttempt, m.messageId, m.tag, m.keys.sort(), m.messageGroup, m.properties.get('city')].join(' '));
  return body;
}

const commands = {
  async send(topic, body, tag, group, due) {
    const receipt = await producer.send({
      topic, body: Buffer.from(body), tag, keys: ['k1', 'k2'], properties: new Map([['city', '東京']]),
      messageGroup: group || undefined, deliveryTimestamp: due === '0' ? undefined : new Date(due * 1000),
    });
    return `${receipt.messageId} ${receipt.recallHandle ?? ''}`;
  },
  recall: async (topic, handle) => (await producer.recallMessage(topic, handle)).messageId,
  async half(topic, body, outcome) {
    const transaction = producer.beginTransaction();
    await producer.send({ topic, body: Buffer.from(body) }, transaction);
    if (outcome !== 'none') await transaction[outcome]();
  },
  async simple(topic, consumerGroup, tags) {
    consumer = new SimpleConsumer({ ...options, consumerGroup, subscriptions: new Map([[topic, tags]]), awaitDuration: 1000 });
    await consumer.startup();
  },
  async receive() {
    for (const m of await consumer.receive(32, 3600000)) received.set(show(m), m);
  },
  ack: body => consumer.ack(received.get(body)),
  hide: body => consumer.changeInvisibleDuration(received.get(body), 1000),
  push: (topic, consumerGroup) => new PushConsumer({
    ...options, consumerGroup, subscriptions: new Map([[topic, '*']]),
    messageListener: { consume: m => (show(m).startsWith('fail') ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS) },
  }).startup(),
};

(async () => {
  await producer.startup();
  for await (const line of createInterface({ input: process.stdin })) {
    const [command, ...args] = line.split(' ');
    try {
      console.log('ok', (await commands[command](...args)) ?? '');
    } catch (error) {
      console.log('error', String(error).replaceAll('\n', ' '));
    }
  }
  process.exit(0);
})();
