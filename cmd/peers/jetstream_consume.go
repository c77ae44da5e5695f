package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	ackEach mode = "ack each"
	// ackAll acknowledges a run of messages at once, as an offset commit does.
	ackAll mode = "ack every 256th"
)

const (
	ackAllEvery = 256
	largePull   = 4096
)

func (d *jetStreamDriver) Read(ctx context.Context, topic string, receive func([]byte)) error {
	if d.mode == pushOrdered {
		return d.readPushed(ctx, topic, receive)
	}
	consumer, err := d.js.CreateConsumer(ctx, topic, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true})
	if err != nil {
		return err
	}
	size := largePull
	if d.mode == pullDefault {
		size = jetstream.DefaultMaxMessages
	}
	return pull(ctx, consumer, size, func(message jetstream.Msg) { receive(message.Data()) })
}

func (d *jetStreamDriver) readPushed(ctx context.Context, topic string, receive func([]byte)) error {
	js, err := d.js.Conn().JetStream()
	if err != nil {
		return err
	}
	subscription, err := js.Subscribe(topic, func(message *nats.Msg) { receive(message.Data) }, nats.OrderedConsumer())
	if err != nil {
		return err
	}
	<-ctx.Done()
	return subscription.Unsubscribe()
}

// pull returns once ctx has ended and the last handler has returned.
func pull(ctx context.Context, consumer jetstream.Consumer, size int, handle jetstream.MessageHandler) error {
	pulling, err := consumer.Consume(handle, jetstream.PullMaxMessages(size))
	if err != nil {
		return err
	}
	<-ctx.Done()
	closed := pulling.Closed()
	pulling.Stop()
	<-closed
	return nil
}

func (d *jetStreamDriver) Consume(ctx context.Context, topic string, receive func([]byte)) error {
	policy, every := jetstream.AckExplicitPolicy, 1
	if d.mode == ackAll {
		policy, every = jetstream.AckAllPolicy, ackAllEvery
	}
	consumer, err := d.js.CreateConsumer(ctx, topic, jetstream.ConsumerConfig{
		Durable: "bench" + nats.NewInbox()[len(nats.InboxPrefix):], AckPolicy: policy, MaxAckPending: 4 * largePull,
	})
	if err != nil {
		return err
	}
	var unacked jetstream.Msg
	var ackErr error
	handled := 0
	err = pull(ctx, consumer, largePull, func(message jetstream.Msg) {
		receive(message.Data())
		if unacked, handled = message, handled+1; handled%every == 0 {
			unacked, ackErr = nil, errors.Join(ackErr, message.Ack())
		}
	})
	if unacked != nil {
		ackErr = errors.Join(ackErr, unacked.Ack())
	}
	return errors.Join(err, ackErr, awaitAcks(ctx, consumer, uint64(handled)))
}

// awaitAcks waits until the server has taken in the acknowledgements, which are sent one way.
func awaitAcks(ctx context.Context, consumer jetstream.Consumer, handled uint64) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallLimit)
	defer cancel()
	for {
		if info, err := consumer.Info(ctx); err != nil || info.AckFloor.Consumer >= handled {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}
