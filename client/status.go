package client

import (
	"cmp"
	"slices"

	"github.com/troupemq/troupe/messages"
)

// Queue names a queue.
type Queue struct {
	Topic  string
	Number int
}

// Status is what a consumer is doing.
type Status struct {
	// Queues are those that the consumer holds, in order, without the group's retry queues.
	Queues []Queue
	// Settled says that the broker has answered and that the consumer holds all of its share.
	Settled bool
	// Idle says that it is settled, has read each queue to its end, and has no message left to hand out.
	Idle bool
	// Unfinished counts the messages that it has pulled and not finished.
	Unfinished int
	// Err is why it cannot read or commit at the moment. It keeps trying.
	Err error
	// MissingTopics are subscribed to and do not exist. It can be settled and idle all the same.
	MissingTopics []string
	// Conflicts has a sentence for each disagreement between the group's members.
	Conflicts []string
	// Lost counts the messages that brokers have ever deleted by force before the group finished them.
	Lost uint64
}

// Status says what the consumer is doing. It takes time in proportion to the queues held.
func (k *Consumer) Status() Status {
	status := k.unsortedStatus()
	slices.SortFunc(status.Queues, func(x, y Queue) int { return cmp.Or(cmp.Compare(x.Topic, y.Topic), x.Number-y.Number) })
	slices.Sort(status.Conflicts)
	status.Conflicts = slices.Compact(status.Conflicts)
	return status
}

func (k *Consumer) unsortedStatus() Status {
	b := k.board
	b.mu.Lock()
	defer b.mu.Unlock()
	status := Status{Settled: b.settled(), MissingTopics: slices.Sorted(slices.Values(b.missingTopics))}
	var failure *messages.Failure
	for _, s := range b.shares {
		failure, status.Conflicts = cmp.Or(failure, s.failure, s.commitFailure), append(status.Conflicts, s.conflicts...)
		for _, loss := range s.losses {
			status.Lost += loss.Count
		}
	}
	status.Idle = status.Settled
	for _, w := range b.windows {
		if !w.isRetry {
			status.Queues = append(status.Queues, Queue{w.name.topic, int(w.name.queue)})
		}
		status.Unfinished += w.count
		status.Idle = status.Idle && (w.draining() || w.atEnd && w.count == w.out)
		failure = cmp.Or(failure, w.failure)
	}
	if !status.Settled {
		failure = cmp.Or(failure, k.client.link.RouteFailure())
	}
	if failure != nil {
		status.Err = failure
	}
	return status
}

func (b *board) settled() bool {
	return len(b.shares) > 0 && !slices.ContainsFunc(b.shares, func(s *share) bool { return s.settledFor != b.subscriptions })
}
