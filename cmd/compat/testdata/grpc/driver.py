"""Runs the commands that grpc_driver_test.go describes."""
import os
import sys

from rocketmq import (ClientConfiguration, ConsumeResult, Credentials, FilterExpression, Message, MessageListener,
                      Producer, PushConsumer, SimpleConsumer, TransactionChecker, TransactionResolution)


def say(*words):
    os.write(1, (" ".join(str(word or "") for word in words).replace("\n", " ") + "\n").encode())


def show(m):
    body = "corrupted" if m.corrupted else m.body.decode()
    say("message", m.topic, body, m.delivery_attempt, m.message_id, m.tag, ",".join(sorted(m.keys)), m.message_group, m.properties.get("city"))
    return body


def message(topic, body):
    m = Message()
    m.topic, m.body = topic, body.encode()
    return m


class Driver(TransactionChecker, MessageListener):
    def __init__(self, endpoints, *login):
        self.configuration = ClientConfiguration(endpoints, Credentials(*login), request_timeout=20)
        self.tls, self.consumer, self.received = bool(login), None, {}
        self.producer = Producer(self.configuration, checker=self, tls_enable=self.tls)
        self.producer.startup()

    def check(self, message):
        return TransactionResolution.ROLLBACK if message.body.startswith(b"d") else TransactionResolution.COMMIT

    def consume(self, message):
        return ConsumeResult.FAILURE if show(message).startswith("fail") else ConsumeResult.SUCCESS

    def send(self, topic, body, tag, group, due):
        m = message(topic, body)
        m.tag, m.keys = tag, "k1"
        m.keys.add("k2")
        m.add_property("city", "東京")
        if group:
            m.message_group = group
        if due != "0":
            m.delivery_timestamp = int(due)
        receipt = self.producer.send(m)
        return f"{receipt.message_id} {receipt.recall_handle or ''}"

    def recall(self, topic, handle):
        return self.producer.recall_message(topic, handle)

    def half(self, topic, body, outcome):
        transaction = self.producer.begin_transaction()
        self.producer.send(message(topic, body), transaction)
        if outcome != "none":
            getattr(transaction, outcome)()

    def simple(self, topic, group, tags):
        self.consumer = SimpleConsumer(self.configuration, group, {topic: FilterExpression(tags)}, await_duration=1, tls_enable=self.tls)
        self.consumer.startup()

    def receive(self):
        for m in self.consumer.receive(32, 3600) or []:
            self.received[show(m)] = m

    def ack(self, body):
        self.consumer.ack(self.received[body])

    def hide(self, body):
        self.consumer.change_invisible_duration(self.received[body], 1)

    def push(self, topic, group):
        PushConsumer(self.configuration, group, self, {topic: FilterExpression()}, tls_enable=self.tls).startup()


driver = Driver(*sys.argv[1:])
for line in sys.stdin:
    command, *args = line.rstrip("\n").split(" ")
    try:
        say("ok", getattr(driver, command)(*args))
    except Exception as error:
        say("error", error)
os._exit(0)
