package grpc

import (
	"errors"
	"io"
	"time"

	"github.com/troupemq/troupe/remote/grpc/wire"
)

const (
	receiveBatchSize = 32
	// longPollingTimeout is short because a push consumer that closes first waits for its receives to end.
	longPollingTimeout = 5 * time.Second
)

// sendRetries has a producer's waits after it has been told to slow down.
var sendRetries = &wire.RetryPolicy{MaxAttempts: 3, ExponentialBackoff: &wire.ExponentialBackoff{
	Initial: wire.DurationOf(100 * time.Millisecond), Max: wire.DurationOf(time.Second), Multiplier: 2,
}}

// telemetry answers a client's settings with the broker's, and carries check-backs to a producer.
// Only its own goroutine writes to the stream.
func telemetry(c *call) error {
	member, err := c.memberID()
	if err != nil {
		return err
	}
	defer c.untilClosed()()
	p := newProducer(c, member)
	c.gateway.producers.Store(member, p)
	defer c.gateway.producers.CompareAndDelete(member, p)
	answers, ended := make(chan *wire.Settings), make(chan error, 1)
	c.calls.Go(func() { ended <- p.readSettings(answers) })
	for err == nil {
		select {
		case settings := <-answers:
			err = c.stream.SendMsg(&wire.TelemetryCommand{Status: statusOK, Settings: settings})
		case checks := <-p.checks:
			err = p.writeChecks(checks)
		case err = <-ended:
		case <-c.ctx.Done():
			return nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (p *producer) readSettings(answers chan<- *wire.Settings) error {
	for {
		command := &wire.TelemetryCommand{}
		credit, err := p.read(command, false)
		if err == nil && command.Settings != nil {
			for _, topic := range command.Settings.Publishing.GetTopics() {
				for broker := range p.gateway.brokers() {
					p.watch(topic.Name, uint32(broker))
				}
			}
			select {
			case answers <- p.gateway.settingsFor(command.Settings):
			case <-p.ctx.Done():
			}
		}
		if p.calls.Release(credit); err != nil {
			return err
		}
	}
}

// settingsFor never asks a client for FIFO, because the broker itself hands out one message of a group at a time.
func (g *Gateway) settingsFor(client *wire.Settings) *wire.Settings {
	settings := &wire.Settings{ClientType: client.ClientType, Metric: &wire.Metric{}}
	if client.Subscription == nil {
		settings.Publishing, settings.BackoffPolicy = &wire.Publishing{MaxBodySize: int32(g.options.MaxBodySize)}, sendRetries
		return settings
	}
	backoff := &wire.CustomizedBackoff{}
	for _, wait := range g.options.Backoff {
		backoff.Next = append(backoff.Next, wire.DurationOf(wait))
	}
	settings.BackoffPolicy = &wire.RetryPolicy{MaxAttempts: maxAttempts, CustomizedBackoff: backoff}
	settings.Subscription = &wire.Subscription{
		Group: client.Subscription.Group, ReceiveBatchSize: receiveBatchSize, LongPollingTimeout: wire.DurationOf(longPollingTimeout),
	}
	return settings
}
