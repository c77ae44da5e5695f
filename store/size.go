package store

import (
	"sort"
)

// RetainedBytes returns the total size of a queue's retained records. It reads at most one index block.
func (s *Store) RetainedBytes(key QueueKey) (uint64, error) {
	q := s.queue(key)
	if q == nil {
		return 0, nil
	}
	for {
		q.mu.Lock()
		first, end, total := q.min, q.max, q.bytes
		q.mu.Unlock()
		if first == end {
			return 0, nil
		}
		err := s.useBlock(q, first, func(b block, slots []byte) { total -= b.bytes + sizeOf(slots[:(first-b.first)*slotSize]) })
		if now, _ := q.bounds(); now == first { // Otherwise it was trimmed meanwhile.
			return total, err
		}
	}
}

// MeanSize returns the average size of all the records that a queue has had.
func (s *Store) MeanSize(key QueueKey) int {
	q := s.queue(key)
	if q == nil {
		return 0
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return int(q.bytes / max(q.max, 1))
}

// OffsetForSize returns the lowest retained offset from which a queue's records take up no more than
// limit bytes. It reads at most one index block.
func (s *Store) OffsetForSize(key QueueKey, limit uint64) (uint64, error) {
	q := s.queue(key)
	if q == nil {
		return 0, nil
	}
	for {
		q.mu.Lock()
		first, excess := q.min, q.bytes-min(limit, q.bytes)
		offset := first
		if i := sort.Search(len(q.blocks), func(i int) bool { return q.blocks[i].bytes >= excess }); i > 0 {
			offset = max(first, q.blocks[i-1].first)
		}
		q.mu.Unlock()
		err := s.useBlock(q, offset, func(b block, slots []byte) {
			offset = b.first
			for below := b.bytes; below < excess && len(slots) > 0; slots = slots[slotSize:] {
				below, offset = below+sizeOf(slots[:slotSize]), offset+1
			}
		})
		if now, _ := q.bounds(); now == first {
			return max(first, offset), err
		}
	}
}

// Below returns the first retained offset of a queue whose record lies at or after a position, and the
// size of the retained records before it. It reads at most two index blocks.
func (s *Store) Below(key QueueKey, position uint64) (offset, bytes uint64, err error) {
	q := s.queue(key)
	if q == nil {
		return 0, 0, nil
	}
	q.mu.Lock()
	first := q.min
	after := sort.Search(len(q.blocks), func(i int) bool { return q.blocks[i].position >= position })
	if offset = first; after > 0 {
		offset = max(first, q.blocks[after-1].first)
	}
	q.mu.Unlock()
	if after == 0 {
		return first, 0, nil
	}
	err = s.useBlock(q, offset, func(b block, slots []byte) {
		for offset, bytes = b.first, b.bytes; len(slots) > 0 && decodeSlot(slots).Position < position; slots = slots[slotSize:] {
			offset, bytes = offset+1, bytes+sizeOf(slots[:slotSize])
		}
	})
	if err != nil || offset <= first {
		return first, 0, err
	}
	err = s.useBlock(q, first, func(b block, slots []byte) { bytes -= b.bytes + sizeOf(slots[:(first-b.first)*slotSize]) })
	return offset, bytes, err
}
