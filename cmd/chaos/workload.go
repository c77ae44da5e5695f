package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/cmd/chaos/history"
)

// MessageKind is a way to send or consume.
type MessageKind string

// The kinds of message.
const (
	Plain MessageKind = "plain"
	// Ordered messages have one of a few keys, and an orderly consumer.
	Ordered MessageKind = "ordered"
	// Delayed messages wait for up to a second.
	Delayed MessageKind = "delayed"
	// Retried messages fail their first attempt.
	Retried MessageKind = "retried"
	// Shared messages go to consumers that lease no queues.
	Shared MessageKind = "shared"
	// Transactional messages are committed or rolled back, half of them only when the broker asks.
	Transactional MessageKind = "transactional"
)

var messageKinds = []MessageKind{Plain, Ordered, Delayed, Retried, Shared, Transactional}

func (k MessageKind) held() bool { return k == Delayed || k == Transactional }

const (
	queuesPerTopic = 4
	orderingKeys   = 7
	sendTimeout    = 3 * time.Second
	invisibility   = 2 * time.Second
	// maxBurst is how many sends a producer that has been held up makes good.
	maxBurst = 100
)

// topic is read by one group.
type topic struct {
	name    string
	options []client.ConsumeOption
	shared  bool
}

func (t topic) group() string { return t.name + "-readers" }

func (k MessageKind) topic() topic {
	switch k {
	case Ordered:
		return topic{name: "ordered", options: []client.ConsumeOption{client.Orderly()}}
	case Shared:
		return topic{name: "shared", options: []client.ConsumeOption{client.WithInvisibility(invisibility)}, shared: true}
	}
	return topic{name: "plain"}
}

func (w Workload) topics() []topic {
	var topics []topic
	for _, kind := range w.Messages {
		if next := kind.topic(); !slices.ContainsFunc(topics, func(t topic) bool { return t.name == next.name }) {
			topics = append(topics, next)
		}
	}
	return topics
}

func (w Workload) kindOf(number int) MessageKind { return w.Messages[number%len(w.Messages)] }

// body is the number over and over, so that every byte can be checked.
func (w Workload) body(number int) []byte {
	word := fmt.Appendf(nil, "%d ", number)
	return bytes.Repeat(word, w.Size/len(word)+1)[:w.Size]
}

func (w Workload) numberOf(body []byte) int {
	word, _, _ := bytes.Cut(body, []byte(" "))
	if number, err := strconv.Atoi(string(word)); err == nil && number > 0 && bytes.Equal(body, w.body(number)) {
		return number
	}
	return history.Garbled
}

// produce sends at a steady rate, whatever becomes of earlier sends, and returns once each has its outcome.
func (r *run) produce(ctx context.Context) {
	var sending sync.WaitGroup
	defer sending.Wait()
	interval, due := time.Second/time.Duration(r.Workload.Rate), time.Now()
	for number := 1; sleep(ctx, time.Until(due)); number++ {
		if due = due.Add(interval); time.Since(due) > maxBurst*interval {
			due = time.Now()
		}
		sending.Go(r.send(ctx, number))
	}
}

// send queues a message, and returns the function that waits for its outcome and records it.
func (r *run) send(ctx context.Context, number int) func() {
	kind, round := r.Workload.kindOf(number), number/len(r.Workload.Messages)
	send := &history.Send{Message: number, Queue: history.Queue{Topic: kind.topic().name}}
	option := client.WithQueue(round % queuesPerTopic)
	switch kind {
	case Ordered:
		send.Key = fmt.Sprint("key-", round%orderingKeys)
		option = client.WithOrderingKey(send.Key)
	case Delayed:
		send.Delay = time.Duration(1+round%10) * 100 * time.Millisecond
		option = client.WithDelay(send.Delay)
	}
	if send.Begin = r.clock.now(); kind == Transactional {
		return func() { r.transact(send, round) }
	}
	pending := r.producer.SendAsync(ctx, send.Topic, client.Message{Body: r.Workload.body(number)}, option)
	return func() {
		patience, cancel := context.WithTimeout(r.ctx, r.Patience+sendTimeout)
		defer cancel()
		receipt, err := pending.Wait(patience)
		if errors.Is(err, context.DeadlineExceeded) && patience.Err() != nil {
			r.stuck("the send of message %d never ended", number)
			err = errors.Join(err, client.ErrOutcomeUnknown)
		}
		r.settle(send, receipt, err)
	}
}

func (r *run) settle(send *history.Send, receipt client.Receipt, err error) {
	send.End, send.Number, send.Offset, send.Held = r.clock.now(), receipt.Queue, receipt.Offset, receipt.Delayed
	switch {
	case err == nil:
		send.Outcome = history.Acknowledged
	case errors.Is(err, client.ErrOutcomeUnknown):
		send.Outcome, send.Error = history.Unknown, err.Error()
	default:
		send.Outcome, send.Error = history.Refused, err.Error()
	}
	r.record(history.Event{Send: send})
}
