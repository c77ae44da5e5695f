package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupemq/troupe/client/internal/link"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/filter"
)

// subscriptions is never changed: a change makes a new one.
type subscriptions struct {
	topics map[string]*subscription
}

type subscription struct {
	announced *messages.Subscription
	filter    *filter.Filter
}

func (s *subscriptions) want(topic string, properties messages.Properties) bool {
	wanted := s.topics[topic]
	return wanted != nil && wanted.filter.Match(properties)
}

func (s *subscriptions) announced() []*messages.Subscription {
	list := make([]*messages.Subscription, 0, len(s.topics))
	for _, topic := range slices.Sorted(maps.Keys(s.topics)) {
		list = append(list, s.topics[topic].announced)
	}
	return list
}

// Subscribe adds a topic, or replaces its filter, also while the consumer runs. A topic that does not
// exist yet is read from its first message once it does. Only FromLatest and FromTime make it ask the broker.
func (k *Consumer) Subscribe(ctx context.Context, topic string, options ...SubscribeOption) error {
	wanted, err := k.client.newSubscription(ctx, k.group, topic, options)
	if err != nil {
		return err
	}
	return k.resubscribe(topic, wanted)
}

func (c *Client) newSubscription(ctx context.Context, group, topic string, options []SubscribeOption) (*subscription, error) {
	var settings subscribeSettings
	for _, option := range options {
		option(&settings)
	}
	if err := messages.CheckTopic(topic); err != nil {
		return nil, err
	}
	if group != "" && topic == messages.RetryTopic(group) {
		return nil, invalid("group %s reads its own retry topic without subscribing to it", group)
	}
	compiled, err := filter.Compile(settings.filter)
	if err != nil {
		return nil, err
	}
	announced := &messages.Subscription{Topic: topic, Filter: settings.filter}
	if settings.latest || !settings.from.IsZero() {
		announced.Start = messages.Start_START_OFFSETS
		if announced.StartOffsets, err = c.startOffsets(ctx, topic, settings); err != nil {
			return nil, fmt.Errorf("find where to start in topic %s: %w", topic, err)
		}
	}
	return &subscription{announced, compiled}, nil
}

// Unsubscribe drops a topic. No handler starts for it afterwards, and those that run may finish.
func (k *Consumer) Unsubscribe(topic string) error { return k.resubscribe(topic, nil) }

// resubscribe gives up the queues whose messages were chosen by the old subscription. They are leased
// again, at their committed progress, once the broker knows the new one.
func (k *Consumer) resubscribe(topic string, next *subscription) error {
	b := k.board
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closing {
		return ErrClosed
	}
	topics := map[string]*subscription{}
	maps.Copy(topics, b.subscriptions.topics)
	if topics[topic] = next; next == nil {
		delete(topics, topic)
	}
	if len(topics) > messages.MaxSubscriptions {
		return messages.Fail(messages.Code_CODE_LIMIT, "a consumer can subscribe to at most %d topics", messages.MaxSubscriptions)
	}
	b.subscriptions = &subscriptions{topics}
	for _, w := range b.windows {
		if w.name.topic == topic || w.isRetry {
			b.drain(w)
		}
	}
	if b.rebalancer != nil {
		b.system.Send(b.rebalancer, &messages.SubscriptionsChanged{})
	}
	return nil
}

// startOffsets leaves out the queues that start at zero.
func (c *Client) startOffsets(ctx context.Context, topic string, settings subscribeSettings) (map[uint32]uint64, error) {
	status, err := c.topicStatus(ctx, topic)
	if errors.Is(err, ErrTopicNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if !settings.latest {
		if err := c.boundByTime(ctx, status, settings.from); err != nil {
			return nil, err
		}
	}
	offsets := map[uint32]uint64{}
	for _, queue := range status.Queues {
		if queue.MaxOffset > 0 {
			offsets[queue.Queue] = queue.MaxOffset
		}
	}
	return offsets, nil
}

// boundByTime lowers each queue's MaxOffset to its first message stored at or after a time.
func (c *Client) boundByTime(ctx context.Context, status *messages.TopicStatus, from time.Time) error {
	const atOnce = 64
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(atOnce)
	placement := status.Topic.GetPlacement()
	for _, queue := range status.Queues {
		if queue.MinOffset == queue.MaxOffset || int(queue.Queue) >= len(placement) {
			continue
		}
		asking.Go(func() error {
			find := &messages.FindOffset{Topic: status.Topic.Name, Queue: queue.Queue, TimeMs: from.UnixMilli()}
			asked, err := c.caller.Ask(ctx, link.Leader, &messages.Request{
				Broker: placement[queue.Queue], Body: &messages.Request_FindOffset{FindOffset: find},
			})
			queue.MaxOffset = asked.GetFoundOffset().GetOffset()
			return err
		})
	}
	return asking.Wait()
}
