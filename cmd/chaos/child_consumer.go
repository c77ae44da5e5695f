package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/cmd/chaos/history"
	"github.com/troupemq/troupe/messages/mailbox"
)

const retryDelay = 200 * time.Millisecond

var errPlanned = errors.New("this message fails its first attempt")

// dial waits for the cluster, which may be down when a consumer starts.
func (a *agent) dial(ctx context.Context, options ...client.DialOption) (c *client.Client, err error) {
	ctx = mailbox.WithIntercept(ctx, a.traps.intercept)
	for {
		c, err = client.Dial(ctx, a.Servers, append(options, client.WithClientID(a.Name), client.WithLogger(a.log))...)
		if err == nil || !sleep(ctx, pollInterval) {
			return c, err
		}
	}
}

func (a *agent) startConsumer([]string) (<-chan error, error) {
	ctx, wires := context.Background(), &tap{clock: a.Clock, record: a.record}
	a.disturb = func(o order) {
		wires.cut.Lock()
		defer wires.cut.Unlock()
		a.tookEffect(o, "")
		time.Sleep(o.Fault.For)
	}
	c, err := a.dial(ctx, client.WithDialer(wires.dial))
	if err != nil {
		return nil, err
	}
	topics := a.Workload.topics()
	failed := make(chan error, len(topics))
	for _, t := range topics {
		go func() {
			failed <- errors.Join(fmt.Errorf("the consumer of %s has stopped", t.name), a.consume(ctx, c, t))
		}()
	}
	return failed, nil
}

func (a *agent) consume(ctx context.Context, c *client.Client, t topic) error {
	if t.shared {
		return c.ConsumeShared(ctx, t.name, t.group(), a.handle, t.options...)
	}
	return c.Consume(ctx, t.name, client.Group(t.group()), a.handle, t.options...)
}

func (a *agent) handle(_ context.Context, d *client.Delivery) (err error) {
	delivery := &history.Delivery{
		At: a.Clock.now(), Message: a.Workload.numberOf(d.Body), Consumer: a.Name,
		Queue: history.Queue{Topic: d.Topic, Number: d.Queue}, Offset: d.Offset, Attempt: d.Attempt,
	}
	if delivery.Message > 0 && a.Workload.kindOf(delivery.Message) == Retried && d.Attempt == 1 {
		delivery.RetryAfter, err = retryDelay, client.RetryAfter(retryDelay, errPlanned)
	}
	a.record(history.Event{Delivery: delivery})
	return err
}
