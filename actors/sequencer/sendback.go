package sequencer

import (
	"fmt"
	"time"

	"github.com/troupemq/troupe/actors/state"
	"github.com/troupemq/troupe/messages"
)

const (
	// firstRetryLevel is RocketMQ's: 10 s in the default table.
	firstRetryLevel = 3
	maxReasonSize   = 512
)

// sendBack takes the record that the MessageQueue has read for the request.
func (s *Sequencer) sendBack(back *messages.SendBack, record messages.Record) (*messages.Reply, error) {
	if back.Shared {
		return s.refuse(back, record)
	}
	group := s.state.Groups[back.Group]
	if !holds(group, back.Member, back.Topic, back.Queue, back.Fence) {
		return nil, messages.Fail(messages.Code_CODE_FENCED, "member %q no longer holds queue %d of topic %q", back.Member, back.Queue, back.Topic)
	}
	outcome := &messages.SentBack{}
	switch {
	case group.Cursor(back.Topic, back.Queue).Progress.Has(back.Offset):
	case back.Verdict == messages.Verdict_VERDICT_UNWANTED && s.handOver(group, back, record):
		outcome.HandedOver = true
	default:
		outcome.Dead = s.copyBack(group, back, group.Member(back.Member).GetMaxAttempts(), record.Draft())
		s.changeCursors(&messages.ChangeCursors{Group: back.Group, Changes: []*messages.CursorChange{{
			Topic: back.Topic, Queue: back.Queue, Progress: &messages.Progress{Finished: []messages.Offset{back.Offset, back.Offset + 1}},
		}}})
	}
	return &messages.Reply{Body: &messages.Reply_SentBack{SentBack: outcome}}, nil
}

// copyBack stores the copy that a verdict calls for, and reports whether that is a dead letter.
func (s *Sequencer) copyBack(group *state.Group, back *messages.SendBack, maxAttempts uint32, draft messages.Draft) bool {
	origin := originOf(group.Name, back.Topic, draft.Properties)
	if back.Topic != messages.RetryTopic(group.Name) {
		draft.Retries = 0 // A dead letter's failures were in another group.
	}
	earlier := draft.Retries
	reason, dead := back.Reason, back.Verdict != messages.Verdict_VERDICT_RETRY
	if back.Verdict == messages.Verdict_VERDICT_UNWANTED {
		others := group.Wanting(origin, draft.Properties)
		// A retry was wanted once, and whoever wanted it may only be restarting.
		if len(others) == 0 && origin == back.Topic {
			return false
		}
		reason = fmt.Sprintf("conflicting subscriptions: the message reached member %q, which does not subscribe to it", back.Member)
		if len(others) > 0 {
			reason += fmt.Sprintf(", instead of member %q, which does", others[0].Id)
		}
	} else {
		draft.Retries += max(back.Deliveries, 1)
		limit := s.state.GroupSettings(group.Name).AttemptLimit(maxAttempts)
		dead = dead || messages.Exhausted(draft.Retries, limit)
	}
	draft.Topic = messages.RetryTopic(group.Name)
	if dead {
		draft.Topic = messages.DeadLetterTopic(group.Name)
	}
	draft.Properties = withHistory(draft.Properties.WithoutWait(), back, origin != back.Topic, reason)
	copied := draft.Encode()
	if !dead {
		now := s.now()
		copied.SetDueMs(DueAfter(now, s.backoff(back, earlier)))
		s.redate(copied, now.UnixMilli())
	}
	s.storeOrHold(s.groupTopic(draft.Topic), s.state.Broker, copied)
	if dead {
		s.noteFate(group.Name, back.Topic, back.Queue, back.Offset, messages.Fate_FATE_DEAD)
	}
	if dead && origin != back.Topic {
		s.noteOrigin(group.Name, draft.Properties, messages.Fate_FATE_DEAD)
	}
	return dead
}

// fate returns what a command may state of one at the cluster's level.
func (s *Sequencer) fate(fate messages.Fate) messages.Fate {
	if s.state.Level() < messages.Level2 {
		return messages.Fate_FATE_UNSTATED
	}
	return fate
}

func (s *Sequencer) noteFate(group, topic string, queue uint32, offset messages.Offset, fate messages.Fate) {
	if s.state.Level() >= messages.Level2 {
		note := &messages.NoteFate{Group: group, Topic: topic, Queue: queue, MessageOffset: offset, Fate: fate}
		s.emit(&messages.Command{Kind: &messages.Command_NoteFate{NoteFate: note}})
	}
}

// noteOrigin notes the fate of the message that a retry or a dead letter is a copy of, if the copy says where that is.
func (s *Sequencer) noteOrigin(group string, copied messages.Properties, fate messages.Fate) {
	if topic, queue, offset := copied.Origin(); copied.History(messages.PropertyOriginalOffset) != nil {
		s.noteFate(group, topic, uint32(queue), messages.Offset(offset), fate)
	}
}

// backoff returns how long a message waits for its retry, given its failures before this one.
func (s *Sequencer) backoff(back *messages.SendBack, earlier uint32) time.Duration {
	if back.DelayMs > 0 {
		return time.Duration(min(back.DelayMs, messages.MaxDelay.Milliseconds())) * time.Millisecond
	}
	if own := s.state.GroupSettings(back.Group).GetRetryDelaysMs(); len(own) > 0 {
		return time.Duration(own[min(earlier, uint32(len(own)-1))]) * time.Millisecond
	}
	return s.settings.Level(firstRetryLevel + int64(earlier))
}

// DueAfter rounds up, so that nothing falls due early.
func DueAfter(now time.Time, delay time.Duration) int64 {
	return now.Add(delay + time.Millisecond - 1).UnixMilli()
}

// withHistory notes why a message failed and, on its first copy, where it came from.
func withHistory(properties messages.Properties, back *messages.SendBack, isRetry bool, reason string) messages.Properties {
	if !messages.IsGroupTopic(back.Topic) {
		properties = properties.AsFirstCopy()
	}
	if !isRetry {
		properties = properties.WithOrigin(back.Topic, back.Queue, back.Offset)
	}
	return properties.WithHistory(messages.PropertyLastError, messages.Text([]byte(reason), maxReasonSize))
}
