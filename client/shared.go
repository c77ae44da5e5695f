package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
)

// SharedConsumer takes single messages from any queue of its topics, so a group can have more members than
// queues, and a member that hangs holds only the messages in its hands. It keeps those hidden from the others
// until they are finished or fail, for at most the handler timeout. It joins its group at the first Run or
// Poll, and is safe for concurrent use.
type SharedConsumer struct {
	client          *Client
	group, memberID string
	tray            *tray
	closing         sync.Once
	closeErr        error
}

// NewSharedConsumer returns a consumer with no subscriptions. Run or Close ends it. OrderlyByKey holds
// across all the group's members. The options about pulls, flow, strategies and local retries do not apply.
func (c *Client) NewSharedConsumer(group string, options ...ConsumerOption) (*SharedConsumer, error) {
	settings, err := newConsumerSettings(options)
	if err = cmp.Or(err, messages.CheckGroup(group)); err != nil {
		return nil, err
	}
	if settings.order == byQueueOrder {
		return nil, invalid("members that share a queue cannot keep its whole order; use OrderlyByKey")
	}
	k := &SharedConsumer{client: c, group: group, memberID: c.uniqueID(), tray: newTray(c, settings)}
	if !c.adopt(k) {
		return nil, ErrClosed
	}
	return k, nil
}

// Subscribe adds a topic, before Run or the first Poll.
func (k *SharedConsumer) Subscribe(ctx context.Context, topic string, options ...SubscribeOption) error {
	wanted, err := k.client.newSubscription(ctx, k.group, topic, options)
	if err != nil {
		return err
	}
	t := k.tray
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.popper != nil || t.closing {
		return invalid("a shared consumer subscribes before it is read")
	}
	t.subscriptions.topics[topic] = wanted
	return nil
}

// start needs the tray's mutex.
func (k *SharedConsumer) start(polled bool) error {
	switch t := k.tray; {
	case t.closing:
		return ErrClosed
	case t.popper != nil && (!polled || !t.polled):
		return invalid("the consumer is already being read; it takes one Run, or else only Poll")
	case t.popper == nil:
		t.polled = polled
		t.popper = k.client.system.Spawn("Popper", func() actor.Actor { return &popper{consumer: k, tray: t} })
	}
	return nil
}

// Run gives each message to the handler until the context ends or the consumer is closed. It then closes
// the consumer, and returns nil unless the broker refused it or its last outcomes were not stored.
func (k *SharedConsumer) Run(ctx context.Context, handler Handler) error {
	return k.run(ctx, application{single: handler, batchSize: 1})
}

// RunBatch is Run with up to size messages a call. It does not wait to fill a batch.
func (k *SharedConsumer) RunBatch(ctx context.Context, size int, handler BatchHandler) error {
	return k.run(ctx, application{batch: handler, batchSize: size})
}

func (k *SharedConsumer) run(ctx context.Context, code application) (err error) {
	if err := code.check(); err != nil {
		return errors.Join(err, k.Close())
	}
	if ctx.Err() != nil {
		return k.Close()
	}
	t := k.tray
	code.hooks, code.log = t.settings.hooks, k.client.log()
	t.locked(func() {
		if err = k.start(false); err == nil {
			t.batchSize = min(code.batchSize, maxReadyCount)
		}
	})
	if err != nil {
		return err
	}
	for range t.settings.handlers {
		go t.work(context.WithoutCancel(ctx), &code)
	}
	_ = t.await(ctx, func() bool { err = t.fatal; return t.closing || err != nil }) // The context's end is no error here.
	return errors.Join(err, k.Close())
}

// Poll waits for messages and returns up to limit of them. Each stays hidden until Finish, Commit or Fail.
func (k *SharedConsumer) Poll(ctx context.Context, limit int) (deliveries []*Delivery, err error) {
	if limit < 1 {
		return nil, invalid("Poll needs a limit of at least 1, not %d", limit)
	}
	t := k.tray
	for len(deliveries) == 0 && err == nil {
		var taken []*popped
		waited := t.await(ctx, func() bool {
			if err = cmp.Or(k.start(true), t.fatal); err == nil {
				taken = t.poll(limit)
			}
			return err != nil || len(taken) > 0
		})
		deliveries, err = t.openPolled(taken), cmp.Or(err, waited)
	}
	return deliveries, err
}

// Finish acknowledges polled messages, without waiting.
func (k *SharedConsumer) Finish(deliveries ...*Delivery) { k.tray.settlePolled(deliveries, nil) }

// Fail treats polled messages as if a handler had returned this error for each, without waiting.
func (k *SharedConsumer) Fail(cause error, deliveries ...*Delivery) {
	k.tray.settlePolled(deliveries, failureOf(cmp.Or(cause, errors.New("no reason was given"))))
}

// Commit is Finish, and then waits until the broker has stored that. ErrLeaseLost says that some of the
// messages had been delivered again, or will be.
func (k *SharedConsumer) Commit(ctx context.Context, deliveries ...*Delivery) (lost error) {
	k.Finish(deliveries...)
	err := k.tray.await(ctx, func() bool {
		for ; len(deliveries) > 0; deliveries = deliveries[1:] {
			switch m := deliveries[0].popped; {
			case m == nil || m.haul.from.tray != k.tray:
			case m.state == poppedReporting:
				return false
			case m.state == poppedLost:
				lost = deliveryEnded(m)
			}
		}
		return true
	})
	return cmp.Or(err, lost)
}

// Status says what the consumer is doing. It lists no queues, since the consumer holds none.
func (k *SharedConsumer) Status() Status {
	t := k.tray
	t.mu.Lock()
	defer t.mu.Unlock()
	status := Status{Settled: len(t.outlets) > 0, Idle: len(t.ready) == 0, Unfinished: t.unfinished}
	for _, d := range t.outlets {
		status.Settled, status.Idle = status.Settled && d.joined, status.Idle && d.drained
		if status.Conflicts = append(status.Conflicts, d.view.GetConflicts()...); d.failure != nil {
			status.Err = d.failure
		}
		for _, loss := range d.view.GetLosses() {
			status.Lost += loss.Count
		}
	}
	for topic, watch := range t.routes {
		if route := watch.Route(); route.Known && route.Topic == nil {
			status.MissingTopics = append(status.MissingTopics, topic)
		}
	}
	slices.Sort(status.MissingTopics)
	slices.Sort(status.Conflicts)
	status.Idle, status.Conflicts = status.Idle && status.Settled, slices.Compact(status.Conflicts)
	return status
}

// Close starts no more handlers, waits for the running ones up to the drain timeout, reports their outcomes
// and leaves the group. Messages that no handler has seen, and polled ones that are unfinished, go back at
// once with no attempt counted.
func (k *SharedConsumer) Close() error {
	k.closing.Do(func() {
		defer k.client.disown(k)
		t := k.tray
		if t.locked(t.beginClosing); t.popper == nil {
			return
		}
		t.awaitFor(t.settings.drainTimeout, func() bool { return t.busy == 0 })
		t.locked(t.abandonAll)
		t.awaitFor(k.client.settings.timeout, t.left)
		k.client.system.Drain(t.popper)
		t.locked(func() {
			if unreported := t.end(); unreported > 0 {
				k.closeErr = fmt.Errorf("%d finished messages were not acknowledged, and will come again: %w", unreported, ErrTimeout)
			}
		})
	})
	return k.closeErr
}
