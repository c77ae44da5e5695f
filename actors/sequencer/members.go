package sequencer

import (
	"cmp"
	"slices"

	"github.com/troupemq/troupe/actors/state"
	"github.com/troupemq/troupe/messages"
)

// join logs a heartbeat's member if it is new or has changed.
func (s *Sequencer) join(heartbeat *messages.Heartbeat) error {
	group, member := s.state.Groups[heartbeat.Group], heartbeat.Member.CloneVT()
	for _, subscription := range member.GetSubscriptions() {
		subscription.Start, subscription.StartOffsets = 0, nil // They matter only now, and can be large.
	}
	known := group.Member(member.GetId())
	if known != nil && heartbeat.Adds {
		member.Subscriptions = withOtherTopics(member, known)
	}
	if known != nil && known.EqualVT(member) {
		return nil
	}
	if err := s.checkMember(heartbeat.Group, member); err != nil {
		return err
	}
	if group == nil && len(s.state.Groups) >= messages.MaxGroups {
		return messages.Fail(messages.Code_CODE_LIMIT, "the broker has reached its limit of %d consumer groups", messages.MaxGroups)
	}
	if group != nil && known == nil && len(group.Members) >= messages.MaxMembers {
		return messages.Fail(messages.Code_CODE_LIMIT, "group %q has reached its limit of %d members", group.Name, messages.MaxMembers)
	}
	starts := &messages.ChangeCursors{Group: heartbeat.Group}
	for _, subscription := range heartbeat.Member.Subscriptions {
		first := group == nil || !group.Topics[subscription.Topic]
		if first {
			starts.Topics = append(starts.Topics, subscription.Topic)
		}
		if first || subscription.Start == messages.Start_START_LATEST_UNLESS_YOUNG {
			starts.Changes = append(starts.Changes, s.startOf(group, subscription)...)
		}
	}
	s.changeCursors(starts)
	s.emit(&messages.Command{Kind: &messages.Command_PutMember{PutMember: &messages.PutMember{Group: heartbeat.Group, Member: member}}})
	return nil
}

// withOtherTopics returns a member's subscriptions, and its known ones to other topics, sorted by topic.
func withOtherTopics(member, known *messages.Member) []*messages.Subscription {
	all := slices.Concat(member.Subscriptions, known.Subscriptions)
	slices.SortStableFunc(all, func(a, b *messages.Subscription) int { return cmp.Compare(a.Topic, b.Topic) })
	return slices.CompactFunc(all, func(a, b *messages.Subscription) bool { return a.Topic == b.Topic })
}

func (s *Sequencer) checkMember(group string, member *messages.Member) error {
	subscriptions := slices.Concat(member.GetSubscriptions(), member.GetGuest().GetBroadcast())
	switch {
	case member.GetId() == "":
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "the heartbeat names no member")
	case max(len(member.Id), len(member.ClientId), len(member.Strategy)) > messages.MaxMemberID:
		return messages.Fail(messages.Code_CODE_LIMIT, "a member or client ID is longer than the limit of %d bytes", messages.MaxMemberID)
	case len(subscriptions) > messages.MaxSubscriptions:
		return messages.Fail(messages.Code_CODE_LIMIT, "%d subscriptions is more than a member's limit of %d", len(subscriptions), messages.MaxSubscriptions)
	}
	for _, subscription := range subscriptions {
		if err := messages.CheckTopic(subscription.Topic); err != nil {
			return err
		}
		if _, err := s.settings.Compile(subscription.Filter); err != nil {
			return err
		}
	}
	return messages.CheckGroup(group)
}

// startOf fixes where a group starts in the queues that the topic has now.
func (s *Sequencer) startOf(group *state.Group, subscription *messages.Subscription) []*messages.CursorChange {
	topic := s.state.Topics[subscription.Topic]
	if topic == nil || subscription.Start == messages.Start_START_EARLIEST {
		return nil
	}
	var changes []*messages.CursorChange
	sparesYoung := subscription.Start == messages.Start_START_LATEST_UNLESS_YOUNG
	for queue := range topic.LocalQueues() {
		offset := topic.Queue(queue).Max
		if subscription.Start == messages.Start_START_OFFSETS {
			offset = min(offset, subscription.StartOffsets[queue])
		} else if sparesYoung && isYoung(topic.Queue(queue)) {
			offset = 0 // It is logged all the same, since the queue may be old when the member next joins.
		}
		if (offset > 0 || sparesYoung) && group.Untouched(subscription.Topic, queue) {
			changes = append(changes, &messages.CursorChange{Topic: subscription.Topic, Queue: queue, Progress: &messages.Progress{Offset: offset}})
		}
	}
	return changes
}

func (s *Sequencer) leave(leave *messages.Leave) error {
	if s.state.Groups[leave.Group].Member(leave.Member) != nil {
		s.emit(&messages.Command{Kind: &messages.Command_RemoveMember{RemoveMember: &messages.RemoveMember{Group: leave.Group, Member: leave.Member}}})
	}
	return nil
}

func (s *Sequencer) changeCursors(change *messages.ChangeCursors) {
	if len(change.Changes)+len(change.Topics) > 0 {
		s.emit(&messages.Command{Kind: &messages.Command_ChangeCursors{ChangeCursors: change}})
	}
}

func (s *Sequencer) acquire(acquire *messages.Acquire) (*messages.Reply, error) {
	group := s.state.Groups[acquire.Group]
	if group.Member(acquire.Member) == nil {
		return nil, UnknownMember(acquire.Group, acquire.Member)
	}
	grants, leases := &messages.ChangeCursors{Group: group.Name}, &messages.Leases{}
	shared := group.SharedTopics()
	for _, wanted := range acquire.Queues {
		if slices.Contains(shared, wanted.Topic) {
			continue
		}
		cursor := group.Cursor(wanted.Topic, wanted.Queue)
		if _, err := s.state.Locate(wanted.Topic, wanted.Queue); err != nil || cursor.Owner != "" && cursor.Owner != acquire.Member {
			continue
		}
		s.begin()
		fence := max(s.state.Serial, cursor.Fence+1)
		grants.Changes = append(grants.Changes, &messages.CursorChange{Topic: wanted.Topic, Queue: wanted.Queue, Owner: &acquire.Member, Fence: fence, ResetSeen: cursor.UnseenReset()})
		leases.Leases = append(leases.Leases, &messages.Lease{Topic: wanted.Topic, Queue: wanted.Queue, Fence: fence, Progress: cursor.Progress.Union(nil)})
	}
	s.changeCursors(grants)
	leases.Version = group.Version
	return &messages.Reply{Body: &messages.Reply_Leases{Leases: leases}}, nil
}

// UnknownMember is the failure for a member that has expired or never joined.
func UnknownMember(group, member string) error {
	return messages.Fail(messages.Code_CODE_UNKNOWN_MEMBER, "%q is not a member of group %q", member, group)
}

func holds(group *state.Group, member, topic string, queue uint32, fence uint64) bool {
	cursor := group.Cursor(topic, queue)
	return cursor.Owner != "" && cursor.Owner == member && cursor.Fence == fence
}

func (s *Sequencer) commit(commit *messages.Commit) (*messages.Reply, error) {
	group := s.state.Groups[commit.Group]
	changes, stale := &messages.ChangeCursors{Group: commit.Group}, &messages.Leases{}
	for _, queue := range commit.Queues {
		lease := queue.GetLease()
		if !holds(group, commit.Member, lease.GetTopic(), lease.GetQueue(), lease.GetFence()) {
			stale.Leases = append(stale.Leases, &messages.Lease{Topic: lease.GetTopic(), Queue: lease.GetQueue(), Fence: lease.GetFence()})
			continue
		}
		change := &messages.CursorChange{
			Topic: lease.Topic, Queue: lease.Queue, Replace: queue.Seek,
			Progress: within(lease.Progress, s.state.Topics[lease.Topic].Queue(lease.Queue).Max),
		}
		if queue.Release {
			change.Owner, change.Fence = new(""), lease.Fence
		}
		changes.Changes = append(changes.Changes, change)
	}
	s.changeCursors(changes)
	return &messages.Reply{Body: &messages.Reply_Leases{Leases: stale}}, nil
}

// within tidies a client's progress and cuts it at the queue's end, past which it would skip messages
// that have yet to be sent.
func within(progress *messages.Progress, end uint64) *messages.Progress {
	cut := &messages.Progress{Offset: min(progress.GetOffset(), end), Finished: slices.Clone(progress.GetFinished())}
	for i, bound := range cut.Finished {
		cut.Finished[i] = min(bound, end)
	}
	return cut.Union(nil)
}
