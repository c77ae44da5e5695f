package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/troupemq/troupe/messages"
)

// QueueKey names a ConsumeQueue.
type QueueKey struct {
	TopicID uint64
	Queue   uint32
}

func (k QueueKey) String() string { return fmt.Sprintf("queue %d of topic #%d", k.Queue, k.TopicID) }

func (k QueueKey) compare(other QueueKey) int {
	return cmp.Or(cmp.Compare(k.TopicID, other.TopicID), cmp.Compare(k.Queue, other.Queue))
}

// Slot is a ConsumeQueue's entry for one record: where it is, messages.IndexHash of it, and its CRC-32C.
// A Size of zero stands for a record that is gone; reading it gives ErrTrimmed.
type Slot struct {
	Position        uint64
	Size, Hash, CRC uint32
}

const (
	slotSize   = 20
	blockSlots = 512
	blockBytes = blockSlots * slotSize
)

func appendSlot(dst []byte, slot Slot) []byte {
	return be.AppendUint32(be.AppendUint32(be.AppendUint32(be.AppendUint64(dst, slot.Position), slot.Size), slot.Hash), slot.CRC)
}

func decodeSlot(data []byte) Slot {
	_ = data[slotSize-1]
	return Slot{be.Uint64(data), be.Uint32(data[8:]), be.Uint32(data[12:]), be.Uint32(data[16:])}
}

func slotOf(key QueueKey, position uint64, record messages.Record) Slot {
	return Slot{position, uint32(len(record)), messages.IndexHash(key.TopicID, record), checksum(record)}
}

// block is up to blockSlots consecutive slots of a queue. They stay in memory until a checkpoint
// writes them to an index file.
type block struct {
	first    uint64 // The offset of the first slot.
	position uint64 // Of the first record.
	bytes    uint64 // The total size of the queue's earlier records.
	count    uint64
	file, at uint64 // File is zero while the block is in memory.
	slots    []byte // Only in memory. Bytes once appended never change.
}

func (b *block) end() uint64 { return b.first + b.count }

// queue is a ConsumeQueue.
type queue struct {
	key QueueKey

	mu       sync.Mutex
	min, max uint64
	bytes    uint64  // The total size of the records below max.
	blocks   []block // Invariant: adjacent, and they cover min up to max.
}

func (s *Store) queue(key QueueKey) *queue {
	s.queuesMu.RLock()
	defer s.queuesMu.RUnlock()
	return s.queues[key]
}

// find returns the block that has an offset; past the last there is none.
func (q *queue) find(offset uint64) (b block, err error) {
	if q == nil {
		return block{}, nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if offset < q.min {
		return block{}, fmt.Errorf("offset %d of %v: %w", offset, q.key, ErrTrimmed)
	}
	if offset >= q.max {
		return block{}, nil
	}
	return q.blocks[sort.Search(len(q.blocks), func(i int) bool { return q.blocks[i].end() > offset })], nil
}

// add appends encoded slots.
func (q *queue) add(slots []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(slots) > 0 {
		if n := len(q.blocks); n == 0 || q.blocks[n-1].file != 0 || q.blocks[n-1].count == blockSlots {
			next := block{first: q.max, position: be.Uint64(slots), bytes: q.bytes}
			if n > 0 && q.blocks[n-1].file == 0 { // A queue that has filled one block will fill another.
				next.slots = make([]byte, 0, blockBytes)
			}
			q.blocks = append(q.blocks, next)
		}
		b := &q.blocks[len(q.blocks)-1]
		size := min(len(slots), blockBytes-len(b.slots))
		b.slots = append(b.slots, slots[:size]...)
		b.count += uint64(size / slotSize)
		q.max, q.bytes, slots = b.end(), q.bytes+sizeOf(slots[:size]), slots[size:]
	}
}

// sizeOf adds up the sizes in encoded slots.
func sizeOf(slots []byte) (total uint64) {
	for ; len(slots) > 0; slots = slots[slotSize:] {
		total += uint64(be.Uint32(slots[8:]))
	}
	return total
}

// Index adds an applied entry's records, which start at position recordsAt, to their queues.
// It makes no system call.
func (s *Store) Index(recordsAt uint64, runs []*messages.Run, records []byte) error {
	position, entry := recordsAt, recordsAt-messages.BatchRecordsAt-EntryHeaderSize
	postings, lost := s.scratchKeys[:0], len(records) == 0
	for _, run := range runs {
		key := QueueKey{run.TopicId, run.Queue}
		q := s.queue(key)
		if q == nil {
			q = &queue{key: key}
			s.queuesMu.Lock()
			s.queues[key] = q
			s.queuesMu.Unlock()
		}
		if run.FirstOffset != q.max { // Only this goroutine changes max.
			return fmt.Errorf("position %d has offset %d of %v, whose next offset is %d", position, run.FirstOffset, key, q.max)
		}
		slots := s.scratch[:0]
		for range run.Count {
			if lost { // Salvage leaves runs without records.
				slots = appendSlot(slots, Slot{Position: position})
				continue
			}
			record, rest, err := messages.CutRecord(records)
			if err != nil {
				return fmt.Errorf("position %d: %w", position, err)
			}
			slots, postings = appendSlot(slots, slotOf(key, position, record)), appendPostings(postings, entry, record)
			position, records = position+uint64(len(record)), rest
		}
		q.add(slots)
		s.scratch = slots
	}
	if len(records) > 0 {
		return fmt.Errorf("position %d has records that belong to no queue", position)
	}
	if len(runs) > 0 {
		s.keyTail.add(entry, postings)
		s.scratchKeys = postings
		s.indexed.Store(position)
	}
	return nil
}

// Trim forgets a queue's offsets below minOffset. Reclaim frees their space after a checkpoint.
func (s *Store) Trim(key QueueKey, minOffset uint64) {
	if q := s.queue(key); q != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.min = max(q.min, min(minOffset, q.max))
	}
}

// DropTopic forgets all of a topic's queues. Reclaim frees their space after a checkpoint.
func (s *Store) DropTopic(topicID uint64) {
	s.queuesMu.Lock()
	defer s.queuesMu.Unlock()
	for key := range s.queues {
		if key.TopicID == topicID {
			delete(s.queues, key)
		}
	}
}

// Bounds returns a queue's first retained offset and its next one. An unknown queue has 0 and 0.
func (s *Store) Bounds(key QueueKey) (minOffset, maxOffset uint64) { return s.queue(key).bounds() }

func (q *queue) bounds() (minOffset, maxOffset uint64) {
	if q == nil {
		return 0, 0
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.min, q.max
}

// Queues lists the queues, in order.
func (s *Store) Queues() (keys []QueueKey) {
	for _, q := range s.allQueues() {
		keys = append(keys, q.key)
	}
	return keys
}

func (s *Store) allQueues() []*queue {
	s.queuesMu.RLock()
	queues := slices.Collect(maps.Values(s.queues))
	s.queuesMu.RUnlock()
	slices.SortFunc(queues, func(a, b *queue) int { return a.key.compare(b.key) })
	return queues
}

func (q *queue) snapshot() []block {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.blocks)
}
