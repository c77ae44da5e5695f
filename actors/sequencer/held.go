package sequencer

import "github.com/troupemq/troupe/messages"

// release copies held records to the queues that they are bound for. The copies and the end of their
// wait share an entry, so a crash neither loses nor doubles one.
func (s *Sequencer) release(topicID uint64, records []byte) {
	var tickets []uint64
	for record := range messages.Records(records) {
		if !s.state.Held[topicID].Pending.Contains(record.Offset()) {
			continue
		}
		tickets = append(tickets, record.Offset())
		s.deliver(record, record)
	}
	s.unhold(topicID, tickets...)
}

// deliver stores a held record's copy in the queue that it was bound for. The record goes with its topic
// if that was deleted, even if the name has been used again.
func (s *Sequencer) deliver(held, copied messages.Record) {
	queue := held.QueueID()
	if topic, _ := s.state.Locate(string(held.Topic()), queue); topic != nil && topic.OpenedMs <= held.StoreMs() {
		s.store(queueTarget(topic, queue), copied)
	}
}

func (s *Sequencer) unhold(topicID uint64, tickets ...uint64) {
	if len(tickets) > 0 {
		s.emit(&messages.Command{Kind: &messages.Command_Unhold{Unhold: &messages.Unhold{TopicId: topicID, Tickets: tickets}}})
	}
}

// cancelDelay relies on the Timers having matched the ticket with the message.
func (s *Sequencer) cancelDelay(cancel *messages.CancelDelay) error {
	if !s.state.Held[messages.DelayedTopicID].Pending.Contains(cancel.Ticket) {
		return NotPending(cancel)
	}
	s.unhold(messages.DelayedTopicID, cancel.Ticket)
	return nil
}

// NotPending is the failure for a delay that cannot be cancelled.
func NotPending(cancel *messages.CancelDelay) error {
	return messages.Fail(messages.Code_CODE_NOT_FOUND,
		"message %q of topic %q is not waiting: it has been released or cancelled, or was never delayed", cancel.Id, cancel.Topic)
}
