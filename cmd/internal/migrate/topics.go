package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

type topic struct {
	name string
	// lanes and tracks are in the order in which RocketMQ's producers list queues, so that a key keeps its queue.
	lanes  []*lane
	tracks []*track
	// writable counts the first lanes, which take sends.
	writable int
	ledger   ledgerEntry
	err      error
}

// lane is a queue of the source, whose offsets in [first, end) the target should hold.
type lane struct {
	wire.Queue
	first, end uint64
	// last is the mark of its latest copy, or nil.
	last *mark
}

func (l *lane) String() string { return fmt.Sprintf("queue %d of %s", l.QueueID, l.BrokerName) }

// next is the first offset that has yet to be copied.
func (l *lane) next() uint64 {
	if l.last == nil {
		return l.first
	}
	return max(l.first, l.last.original+1)
}

func (m *migration) chooseTopics(ctx context.Context, groups []*group) (topics []*topic, err error) {
	var list wire.TopicList
	if err := m.source.read(ctx, m.source.nameServer, wire.ListTopics, nil, &list); err != nil {
		return nil, err
	}
	for _, name := range m.options.Topics {
		if !slices.Contains(list.Topics, name) {
			return nil, fmt.Errorf("the source has no topic %q", name)
		}
	}
	slices.Sort(list.Topics)
	for _, name := range list.Topics {
		owner, retries := messages.RetryGroup(name)
		if !retries {
			owner, _ = messages.DeadLetterGroup(name)
		}
		owned := messages.IsGroupTopic(name) && messages.Find(groups, owner) != nil
		switch err := messages.CheckTopic(name); {
		case !owned && len(m.options.Topics) > 0 && !slices.Contains(m.options.Topics, name):
		case name == ledgerTopic, m.source.keepsForItself(name), messages.IsGroupTopic(name) && isSystemGroup(owner):
		case retries && !owned:
			m.leave("topic %s: it holds the retries of a POP consumer or of a deleted group", name)
		case err != nil:
			m.fail("topic %s: %v", name, err)
		default:
			topics = append(topics, &topic{name: name})
		}
	}
	return topics, nil
}

// prepare makes the topic in the target, and finds out how far it has been copied.
func (m *migration) prepare(ctx context.Context, t *topic, groups []*group) error {
	if err := m.findLanes(ctx, t); err != nil {
		return err
	}
	queues, err := m.targetQueues(ctx, t)
	if err != nil {
		return err
	}
	for _, queue := range queues {
		t.tracks = append(t.tracks, &track{target: m.target, topic: t.name, queue: queue.Queue, first: queue.MinOffset, end: queue.MaxOffset})
	}
	if err := t.assignTracks(ctx); err != nil {
		return err
	}
	owner, retries := messages.RetryGroup(t.name)
	for _, k := range t.tracks {
		for _, l := range k.lanes {
			if err := m.checkSameQueue(ctx, k, l); err != nil {
				return err
			}
			// One offset cannot describe progress in several lanes, so retries that are finished stay behind.
			if finished := min(messages.Find(groups, owner).offsetIn(l.Queue), l.end); retries && len(k.lanes) > 1 && finished > l.first {
				m.leave("topic %s: %d finished retries in %s", t.name, finished-l.first, l)
				l.first = finished
			} else if l.last != nil && l.last.original+1 < l.first {
				m.leave("topic %s: %d messages that RocketMQ deleted from %s since the last run", t.name, l.first-l.last.original-1, l)
			}
		}
	}
	return m.record(ctx, t, true)
}

func (m *migration) findLanes(ctx context.Context, t *topic) (err error) {
	var route wire.Route
	if err := m.source.read(ctx, m.source.nameServer, wire.GetRoute, wire.Fields{}.With("topic", t.name), &route); err != nil {
		return err
	}
	slices.SortFunc(route.Queues, func(a, b wire.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	var closed []*lane
	for _, queues := range route.Queues {
		if queues.Perm&wire.PermWrite == 0 && !messages.IsGroupTopic(t.name) {
			m.leave("topic %s: the ban on sending to it on %s", t.name, queues.BrokerName)
		}
		for id := range min(max(queues.ReadQueues, queues.WriteQueues), messages.MaxQueues+1) {
			l := &lane{Queue: wire.Queue{BrokerName: queues.BrokerName, Topic: t.name, QueueID: int32(id)}}
			if l.first, l.end, err = m.source.bounds(ctx, l.Queue); err != nil {
				return err
			}
			if id < queues.WriteQueues {
				t.lanes = append(t.lanes, l)
			} else {
				closed = append(closed, l)
			}
		}
	}
	t.writable, t.lanes = len(t.lanes), append(t.lanes, closed...)
	return nil
}

// targetQueues creates or grows the topic as needed.
func (m *migration) targetQueues(ctx context.Context, t *topic) ([]client.QueueDetail, error) {
	shape := []client.TopicOption{client.WithQueues(len(t.lanes)), client.WithWriteQueues(max(t.writable, 1))}
	found, err := m.target.DescribeTopic(ctx, t.name)
	switch missing := errors.Is(err, client.ErrTopicNotFound); {
	case missing && messages.IsGroupTopic(t.name):
		cluster, err := m.target.Cluster(ctx)
		queues := make([]client.QueueDetail, len(cluster.Groups))
		for i := range queues {
			queues[i].Queue = i
		}
		return queues, err
	case missing:
		if _, err = m.target.CreateTopic(ctx, t.name, shape...); err != nil && !errors.Is(err, client.ErrTopicExists) {
			return nil, err
		}
		found, err = m.target.DescribeTopic(ctx, t.name)
	case err == nil && found.Queues < len(t.lanes) && !messages.IsGroupTopic(t.name):
		if _, err = m.target.UpdateTopic(ctx, t.name, shape...); err == nil {
			found, err = m.target.DescribeTopic(ctx, t.name)
		}
	}
	byBroker := func(a, b client.QueueDetail) int { return strings.Compare(a.Broker, b.Broker) }
	slices.SortStableFunc(found.QueueDetails[:found.WriteQueues], byBroker)
	slices.SortStableFunc(found.QueueDetails[found.WriteQueues:], byBroker)
	return found.QueueDetails, err
}

// assignTracks keeps each lane on the track that has its copies, however queues have been added since.
func (t *topic) assignTracks(ctx context.Context) error {
	shared, homeless := messages.IsGroupTopic(t.name), map[wire.Queue]*lane{}
	for _, l := range t.lanes {
		homeless[l.Queue] = l
	}
	var free []*track
	doubt := false
	for _, k := range t.tracks {
		marked := false
		claim := func(found *mark) (more bool) {
			if l := homeless[found.lane]; l != nil {
				l.last, k.lanes = found, append(k.lanes, l)
				delete(homeless, found.lane)
			}
			marked = true
			return shared && len(homeless) > 0
		}
		if err := k.readBack(ctx, k.first, claim); err != nil {
			return err
		}
		if t.ledger.inDoubt(k) {
			doubt = doubt || shared || !marked
			continue
		}
		for _, found := range t.ledger.deletedMarks(k) {
			claim(found)
		}
		if !marked {
			free = append(free, k)
		}
	}
	for i, l := range t.lanes {
		switch {
		case l.last != nil, doubt && l.first == l.end:
		case doubt:
			return fmt.Errorf("TroupeMQ has deleted messages since a run was interrupted, so there is no telling how far %s was copied", l)
		case shared:
			k := t.tracks[i%len(t.tracks)]
			k.lanes = append(k.lanes, l)
		case len(free) == 0:
			return fmt.Errorf("no queue is free for %s, since others hold copies from brokers that have gone; add a queue", l)
		default:
			free[0].lanes, free = []*lane{l}, free[1:]
		}
	}
	return nil
}

// checkSameQueue makes sure that the lane is the one that was copied before, and not a namesake.
func (m *migration) checkSameQueue(ctx context.Context, k *track, l *lane) error {
	if l.last == nil || l.last.original < l.first {
		return nil
	}
	originals, _, err := m.source.pull(ctx, l.Queue, l.last.original, 1)
	if err == nil && (len(originals) == 0 || originals[0].BornMs != l.last.bornMs) {
		err = fmt.Errorf("queue %d holds copies from an earlier %s, or from another cluster's; delete the topic in TroupeMQ to start afresh", k.queue, l)
	}
	return err
}
