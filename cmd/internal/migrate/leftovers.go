package migrate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

var neverCarried = []string{
	"store times and offset IDs: a copy is stored now, at a new position, and each queue's offsets start again from 0",
	"offsets that consumers keep themselves, as broadcast consumers do",
	"deliveries to POP and gRPC consumers that are not yet acknowledged",
	"users and permissions, topic attributes, and message traces",
}

const (
	delayTopic     = "SCHEDULE_TOPIC_XXXX"
	halfTopic      = "RMQ_SYS_TRANS_HALF_TOPIC"
	abandonedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
	checksGroup    = "CID_RMQ_SYS_TRANS"
)

var (
	systemTopics = []string{
		"TBW102", delayTopic, halfTopic, abandonedTopic, "RMQ_SYS_TRANS_OP_HALF_TOPIC", "RMQ_SYS_TRACE_TOPIC", "BenchmarkTest", "SELF_TEST_TOPIC",
		"OFFSET_MOVED_EVENT", "CHECKPOINT_TOPIC",
	}
	systemGroups = []string{
		toolsGroup, "SCHEDULE_CONSUMER", "FILTERSRV_CONSUMER", "__MONITOR_CONSUMER", "SELF_TEST_C_GROUP", "CID_ONS-HTTP-PROXY",
		"CID_ONSAPI_PERMISSION", "CID_ONSAPI_OWNER", "CID_ONSAPI_PULL",
	}
)

func isSystemGroup(name string) bool {
	return slices.Contains(systemGroups, name) || strings.HasPrefix(name, "CID_RMQ_SYS_")
}

// keepsForItself reports whether the topic is one of RocketMQ's own.
func (s *source) keepsForItself(topic string) bool {
	return slices.Contains(systemTopics, topic) || strings.HasPrefix(strings.ToLower(topic), "rmq_sys_") || s.brokers[topic] != "" ||
		slices.Contains(s.clusters, strings.TrimSuffix(topic, messages.ReplySuffix))
}

// listHeld counts the messages that the source has yet to put in a queue.
func (m *migration) listHeld(ctx context.Context) {
	const later = "; run again once they are due"
	for broker := range m.source.brokers {
		for _, held := range []struct {
			what, advice string
			count        func(context.Context, string) (uint64, error)
		}{
			{"delayed messages and retries", later, m.source.countDelayed},
			{"timer messages", later, m.source.countTimers},
			{"half messages that may be undecided", "; run again once their producers have decided them", m.source.countHalves},
			{"half messages that were never decided", "", m.source.countAbandoned},
		} {
			if count, err := held.count(ctx, broker); err != nil {
				m.leave("%s: any %s, which could not be counted (%v)", broker, held.what, err)
			} else if count > 0 {
				m.leave("%s: %d %s%s", broker, count, held.what, held.advice)
			}
		}
	}
}

// countAfter counts a system topic's messages from an offset in each queue.
func (s *source) countAfter(ctx context.Context, broker, topic string, from func(wire.Queue) uint64) (count uint64, err error) {
	var stats wire.Offsets[wire.QueueBounds]
	err = s.read(ctx, s.brokers[broker], wire.GetTopicStats, wire.Fields{}.With("topic", topic), &stats)
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Code == wire.TopicNotFound {
		return 0, nil
	}
	for queue, bounds := range stats.Queues {
		count += bounds.Max - min(max(bounds.Min, from(wire.Queue(queue))), bounds.Max)
	}
	return count, err
}

func (s *source) countDelayed(ctx context.Context, broker string) (uint64, error) {
	var released struct {
		ByLevel map[int32]uint64 `json:"offsetTable"`
	}
	if err := s.read(ctx, s.brokers[broker], wire.GetDelayOffsets, nil, &released); err != nil {
		return 0, err
	}
	return s.countAfter(ctx, broker, delayTopic, func(queue wire.Queue) uint64 { return released.ByLevel[queue.QueueID+1] })
}

func (s *source) countTimers(ctx context.Context, broker string) (count uint64, err error) {
	var stats wire.BrokerStats
	if err := s.read(ctx, s.brokers[broker], wire.GetBrokerStats, nil, &stats); err != nil {
		return 0, err
	}
	for _, name := range []string{"timerCongestNum", "timerOffsetBehind"} { // In the wheel, and on their way there.
		number, err := strconv.ParseInt(cmp.Or(stats.Table[name], "0"), 10, 64)
		if err != nil {
			return 0, err
		}
		count += uint64(max(number, 0))
	}
	return count, nil
}

// countHalves counts those that the broker has yet to check, some of which may be decided. It knows no better.
func (s *source) countHalves(ctx context.Context, broker string) (uint64, error) {
	queue := wire.Queue{BrokerName: broker, Topic: halfTopic}
	first, end, err := s.bounds(ctx, queue)
	if err != nil || first == end {
		return 0, err
	}
	checked, err := s.offset(ctx, wire.QueryConsumerOffset, queue, wire.Fields{}.With("consumerGroup", checksGroup))
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Code == wire.QueryNotFound {
		err = nil
	}
	return end - min(max(first, checked), end), err
}

func (s *source) countAbandoned(ctx context.Context, broker string) (uint64, error) {
	return s.countAfter(ctx, broker, abandonedTopic, func(wire.Queue) uint64 { return 0 })
}
