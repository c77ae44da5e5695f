package load

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/troupemq/troupe/client"
)

const troupePullBatch = 1024

// Troupe drives TroupeMQ through its Go client.
type Troupe struct {
	Client *client.Client
	// Options apply to every send.
	Options []client.SendOption
}

// CreateTopic implements Driver.
func (t *Troupe) CreateTopic(ctx context.Context, topic string, queues int) error {
	_, err := t.Client.CreateTopic(ctx, topic, client.WithQueues(queues))
	return err
}

// Producer implements Driver.
func (t *Troupe) Producer(ctx context.Context, topic string, inFlight int) (Producer, error) {
	p := &troupeProducer{Troupe: t, ctx: ctx, topic: topic, sends: make(chan troupeSend, inFlight)}
	go func() {
		for send := range p.sends {
			_, err := send.pending.Wait(ctx)
			send.done(err)
		}
	}()
	return p, nil
}

// troupeProducer takes outcomes in the order of the sends, so a latency can only be overstated.
type troupeProducer struct {
	*Troupe
	ctx   context.Context
	topic string
	sends chan troupeSend
}

type troupeSend struct {
	pending *client.Pending
	done    func(error)
}

func (p *troupeProducer) Send(body []byte, done func(error)) {
	p.sends <- troupeSend{p.Client.SendAsync(p.ctx, p.topic, client.Message{Body: body}, p.Options...), done}
}

func (p *troupeProducer) Close() error {
	close(p.sends)
	return nil
}

// Read implements Driver.
func (t *Troupe) Read(ctx context.Context, topic string, receive func([]byte)) error {
	consumer, err := t.Client.NewConsumer(client.NoGroup(), client.WithPullBatch(troupePullBatch))
	if err != nil {
		return err
	}
	for err = consumer.Subscribe(ctx, topic); err == nil; {
		var batch []*client.Delivery
		batch, err = consumer.Poll(ctx, troupePullBatch)
		for _, delivery := range batch {
			receive(delivery.Body)
		}
		consumer.Finish(batch...)
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, consumer.Close())
}

// Consume implements Driver, with a handler for each message.
func (t *Troupe) Consume(ctx context.Context, topic string, receive func([]byte)) error {
	handler := func(_ context.Context, delivery *client.Delivery) error {
		receive(delivery.Body)
		return nil
	}
	return t.Client.Consume(ctx, topic, client.Group("bench-"+rand.Text()), handler, client.WithPullBatch(troupePullBatch))
}

// Close implements Driver.
func (t *Troupe) Close() error { return t.Client.Close() }
