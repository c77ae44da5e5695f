package compat

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func TestTags(t *testing.T) {
	s := newScene(t)
	s.sendAll(s.topic, "other", numbered("other", 8))
	wanted := slices.Concat(s.sendAll(s.topic, "a", numbered("a", 4)), s.sendAll(s.topic, "b", numbered("b", 4)))
	s.consume(reader{selector: tags("a || b")}).expect(wanted...)
}

func TestSQL92(t *testing.T) {
	s := newScene(t)
	for i, body := range numbered("m", 12) {
		message := s.message(body)
		message.WithProperty("amount", strconv.Itoa(i))
		s.send(message)
	}
	s.consume(reader{selector: consumer.MessageSelector{Type: consumer.SQL92, Expression: "amount BETWEEN 8 AND 11"}}).expect(numbered("m", 12)[8:]...)
}

// awaitSharing sends until each inbox has had a message and a round has arrived exactly once.
func (s *scene) awaitSharing(boxes ...*inbox) {
	s.Helper()
	eventually(s.T, "the members share the queues", func() bool {
		before := make([]int, len(boxes))
		for i, box := range boxes {
			before[i] = len(box.all())
		}
		round := s.sendAll(s.topic, "", numbered(unique("round"), 12))
		awaitBodies(round, boxes...)
		total := 0
		for i, box := range boxes {
			if len(box.all()) == before[i] {
				return false
			}
			total += len(box.all()) - before[i]
		}
		return total == len(round)
	})
}

func TestMembersShareQueuesAndTakeOver(t *testing.T) {
	s := newScene(t)
	first, second := s.consume(reader{}), s.consume(reader{})
	s.awaitSharing(first, second)
	first.stop()
	awaitBodies(s.sendAll(s.topic, "", numbered("later", 12)), second)
}

func TestBroadcast(t *testing.T) {
	s := newScene(t)
	broadcast := []consumer.Option{consumer.WithConsumerModel(consumer.BroadCasting), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset)}
	first, second := s.consume(reader{options: broadcast}), s.consume(reader{options: broadcast})
	sent := s.sendAll(s.topic, "", numbered("m", 8))
	first.expect(sent...)
	second.expect(sent...)
}

func TestOrderly(t *testing.T) {
	s := newScene(t, producer.WithQueueSelector(producer.NewHashQueueSelector()))
	sent := numbered("m", 30)
	for _, body := range sent {
		s.send(s.message(body).WithShardingKey("one order"))
	}
	var failed atomic.Bool
	box := s.consume(reader{options: []consumer.Option{consumer.WithConsumerOrder(true)}, handle: func(message *primitive.MessageExt) consumer.ConsumeResult {
		if string(message.Body) == sent[10] && !failed.Swap(true) {
			return consumer.SuspendCurrentQueueAMoment
		}
		return consumer.ConsumeSuccess
	}})
	var got []string
	for _, message := range box.await(31) {
		got = append(got, string(message.Body))
	}
	if !slices.Equal(got, slices.Insert(sent, 10, sent[10])) {
		t.Errorf("the order was %q", got)
	}
}

// deadLetters reads the scene's dead letters, once it has some.
func (s *scene) deadLetters() *inbox {
	if original() {
		time.Sleep(3 * time.Second) // RocketMQ makes the topic with its first letter, and the client cannot start before.
	}
	return s.consume(reader{topic: "%DLQ%" + s.group, options: []consumer.Option{consumer.WithGroupName(unique("undertakers"))}})
}

func TestRetriesEndAsDeadLetter(t *testing.T) {
	s := newScene(t)
	sent := s.send(s.message("poison"))
	box := s.consume(reader{
		options: []consumer.Option{consumer.WithMaxReconsumeTimes(2)},
		handle:  func(*primitive.MessageExt) consumer.ConsumeResult { return consumer.ConsumeRetryLater },
	})
	for i, got := range box.await(3) {
		if got.Topic != s.topic || got.MsgId != sent.MsgID || int(got.ReconsumeTimes) != i {
			t.Errorf("delivery %d is %v", i, got)
		}
	}
	letter := s.deadLetters().await(1)[0]
	if letter.ReconsumeTimes != 3 || letter.GetProperty("RETRY_TOPIC") != s.topic || letter.GetProperty("ORIGIN_MESSAGE_ID") == "" || len(box.all()) != 3 {
		t.Errorf("after %d deliveries the dead letter is %v", len(box.all()), letter)
	}
}

func TestPullConsumer(t *testing.T) {
	s := newScene(t)
	time.Sleep(5 * time.Millisecond) // So that the two messages differ in time.
	sent := s.send(s.message("wanted"))
	pull, err := rocketmq.NewPullConsumer(s.consumerOptions()...)
	check(t, err)
	check(t, pull.Subscribe(s.topic, tags("*")))
	check(t, pull.Start())
	t.Cleanup(func() { _ = pull.Shutdown() })
	result, err := pull.PullFrom(t.Context(), sent.MessageQueue, sent.QueueOffset, 10)
	check(t, err)
	got := result.GetMessageExts()
	if result.Status != primitive.PullFound || len(got) != 1 || string(got[0].Body) != "wanted" || result.NextBeginOffset != sent.QueueOffset+1 {
		t.Fatalf("the pull gave %v with status %d and the next offset %d", got, result.Status, result.NextBeginOffset)
	}
	if offset, err := pull.OffsetForTimestamp(sent.MessageQueue, got[0].StoreTimestamp); err != nil || offset != sent.QueueOffset {
		t.Errorf("its time has the offset %d, %v", offset, err)
	}
}
