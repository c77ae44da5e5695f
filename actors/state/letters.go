package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/troupemq/troupe/messages"
)

// offsetSets keeps an exact set of offsets for each of some topics, by ID. None is empty.
type offsetSets map[uint64]*roaring64.Bitmap

func (o offsetSets) add(added *messages.TopicOffsets) {
	if o[added.TopicId] == nil {
		o[added.TopicId] = roaring64.New()
	}
	o[added.TopicId].AddMany(added.Offsets)
}

func (o offsetSets) dropIfEmpty(topicID uint64) {
	if o[topicID].IsEmpty() {
		delete(o, topicID)
	}
}

// removeBelow forgets the offsets that a trim has taken.
func (o offsetSets) removeBelow(topicID, offset uint64) {
	if set := o[topicID]; set != nil {
		set.RemoveRange(0, offset)
		o.dropIfEmpty(topicID)
	}
}

// removeEverywhere takes offsets out of whichever sets have them.
func (o offsetSets) removeEverywhere(offsets []uint64) {
	if len(o) == 0 {
		return
	}
	removed := roaring64.BitmapOf(offsets...)
	for topicID, set := range o {
		set.AndNot(removed)
		o.dropIfEmpty(topicID)
	}
}

func (o offsetSets) copyOf(topicID uint64) *roaring64.Bitmap {
	if set := o[topicID]; set != nil {
		return set.Clone()
	}
	return roaring64.New()
}

func (o offsetSets) image() (images []*messages.OffsetSetImage, err error) {
	for _, topicID := range slices.Sorted(maps.Keys(o)) {
		// Built afresh, so that equal sets have equal bytes whatever their history.
		set := roaring64.BitmapOf(o[topicID].ToArray()...)
		set.RunOptimize()
		encoded, err := set.MarshalBinary()
		if err != nil {
			return nil, fmt.Errorf("encode the offsets of topic %d: %w", topicID, err)
		}
		images = append(images, &messages.OffsetSetImage{TopicId: topicID, Offsets: encoded})
	}
	return images, nil
}

func (s *State) saveOffsetSets(image *messages.StateImage) (err error) {
	if image.Settled, err = s.settled.image(); err == nil {
		image.Retrying, err = s.retrying.image()
	}
	return err
}

func (o offsetSets) restore(images []*messages.OffsetSetImage) error {
	for _, image := range images {
		o[image.TopicId] = roaring64.New()
		if err := o[image.TopicId].UnmarshalBinary(image.Offsets); err != nil {
			return fmt.Errorf("decode the offsets of topic %d: %w", image.TopicId, err)
		}
	}
	return nil
}

// IsDeadLetter reports whether a dead-letter topic holds this offset, neither redriven nor purged.
func (s *State) IsDeadLetter(topic *Topic, offset uint64) bool {
	queue, settled := topic.Queue(s.Broker), s.settled[topic.ID]
	return queue.Min <= offset && offset < queue.Max && (settled == nil || !settled.Contains(offset))
}

// DeadLetters returns the offsets of a dead-letter topic that are neither redriven nor purged, as a new set.
func (s *State) DeadLetters(topic *Topic) *roaring64.Bitmap {
	letters, queue := roaring64.New(), topic.Queue(s.Broker)
	if letters.AddRange(queue.Min, queue.Max); s.settled[topic.ID] != nil {
		letters.AndNot(s.settled[topic.ID])
	}
	return letters
}

// FirstDeadLetter returns the offset below which a dead-letter topic holds only settled letters.
func (s *State) FirstDeadLetter(topic *Topic) uint64 {
	if letters := s.DeadLetters(topic); !letters.IsEmpty() {
		return letters.Minimum()
	}
	return topic.Queue(s.Broker).Max
}

// WaitingRetries returns the tickets of the delayed records that are bound for a retry topic, as a new set.
func (s *State) WaitingRetries(topic *Topic) *roaring64.Bitmap { return s.retrying.copyOf(topic.ID) }

// Liveness tells which stored records still count. It is a copy, for use outside the state's owner.
type Liveness struct {
	pending, settled offsetSets
	retries          *roaring64.Bitmap
	catalog          *messages.Catalog
}

// Liveness copies what tells live records from those that have been released, cancelled or settled, or
// that wait for a topic that has been deleted.
func (s *State) Liveness() Liveness {
	copied := Liveness{pending: offsetSets{}, settled: offsetSets{}, retries: roaring64.New(), catalog: s.Catalog}
	for _, tickets := range s.retrying {
		copied.retries.Or(tickets)
	}
	for topicID, held := range s.Held {
		copied.pending[topicID] = held.Pending.Clone()
	}
	for topicID := range s.settled {
		copied.settled[topicID] = s.settled.copyOf(topicID)
	}
	return copied
}

// Live reports whether a retained record still counts.
func (l Liveness) Live(topicID uint64, record messages.Record) bool {
	offset, pending := record.Offset(), l.pending[topicID]
	if pending == nil {
		return l.settled[topicID] == nil || !l.settled[topicID].Contains(offset)
	}
	topic := string(record.Topic())
	if _, retry := messages.RetryGroup(topic); retry && topicID == messages.DelayedTopicID {
		return l.retries.Contains(offset)
	}
	return pending.Contains(offset) && (messages.IsGroupTopic(topic) || messages.Find(l.catalog.Topics, topic) != nil)
}

// dropGroup forgets a group with its retry and dead-letter topics, or only its progress in one topic.
func (s *State) dropGroup(drop *messages.DropGroup) {
	if group := s.Groups[drop.Group]; group != nil && drop.Topic != "" {
		s.forgetTopic(group, drop.Topic)
		s.observer.TopicChanged(drop.Topic)
	} else if drop.Topic == "" {
		s.settingsChanged(drop.Group) // It concerns the same watchers.
		delete(s.Groups, drop.Group)
		s.dropTopic(messages.RetryTopic(drop.Group))
		s.dropTopic(messages.DeadLetterTopic(drop.Group))
	}
}
