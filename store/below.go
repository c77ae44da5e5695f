package store

import "sort"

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
