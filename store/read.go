package store

import (
	"github.com/troupemq/troupe/messages"
)

const (
	// hotWindow is how much of the log's end is taken to be in the page cache.
	hotWindow = 256 << 20
	// prefetchGap is the most that one prefetch reads between two records, to save a system call.
	prefetchGap = 32 << 10
)

// Slots appends a queue's slots from an offset on, until dst is at its capacity or the queue ends.
// Below the first retained offset its error matches ErrTrimmed. After a *DamageError, call RepairIndex.
func (s *Store) Slots(key QueueKey, from uint64, dst []Slot) ([]Slot, error) {
	q, had := s.queue(key), len(dst)
	for more := true; more && len(dst) < cap(dst); {
		more = false
		err := s.useBlock(q, from, func(b block, slots []byte) {
			for slots = slots[(from-b.first)*slotSize:]; len(slots) > 0 && len(dst) < cap(dst); slots = slots[slotSize:] {
				dst = append(dst, decodeSlot(slots))
			}
			from, more = b.end(), true
		})
		if err != nil && len(dst) == had { // Otherwise the next call meets it.
			return dst, err
		}
	}
	return dst, nil
}

// Verified calls use with each slot's record, checked against its CRC, until use returns false.
// The record is valid only during the call. After a *DamageError, call RepairIndex.
func (s *Store) Verified(slots []Slot, use func(i int, record messages.Record) bool) error {
	var position uint64
	err := s.view(func(v *view) error {
		for i, slot := range slots {
			position = slot.Position
			if record, err := v.record(slot); err != nil || !use(i, record) {
				return err
			}
		}
		return nil
	})
	if IsDamage(err) {
		s.suspects.add(position)
	}
	return err
}

func (v *view) record(slot Slot) (messages.Record, error) {
	if slot.Size == 0 {
		return nil, trimmedAt(slot.Position)
	}
	data, err := v.bytes(slot.Position, slot.Size)
	if err == nil && checksum(data) != slot.CRC {
		return nil, v.current.damage(slot.Position, "a record fails its checksum")
	}
	return data, err
}

// Hot guesses that reading a queue from this offset will not wait for the disk.
func (s *Store) Hot(key QueueKey, offset uint64) bool {
	b, _ := s.queue(key).find(offset)
	return b.count == 0 || s.recent(b.position)
}

// recent reports whether a position was lately written, or read by Open.
func (s *Store) recent(position uint64) bool {
	return position >= s.restored.End && position+hotWindow >= s.indexed.Load()
}

// Prefetch brings the slots' records into memory, waiting in a system call rather than a page fault.
func (s *Store) Prefetch(slots []Slot) {
	_ = s.view(func(v *view) error { // The read that follows reports any error.
		for len(slots) > 0 {
			from, to := slots[0].Position, slots[0].Position+uint64(slots[0].Size)
			slots = slots[1:]
			g, err := v.segment(from)
			if err != nil {
				continue
			}
			for ; len(slots) > 0 && g.holds(slots[0].Position) && slots[0].Position-to <= prefetchGap; slots = slots[1:] {
				to = slots[0].Position + uint64(slots[0].Size)
			}
			g.prefetch(from, to)
		}
		return nil
	})
}

// ReadSpans calls use with the bytes of spans of applied records, which stay valid during the call
// even if the Store closes. A span may come in several parts, and use may change the outer slice.
func (s *Store) ReadSpans(spans []*messages.Span, use func(parts [][]byte) error) error {
	return s.view(func(v *view) error {
		parts := make([][]byte, 0, len(spans))
		for _, span := range spans {
			for position, size := span.Position, span.Size; size > 0; {
				part, err := v.bytes(position, size)
				if err != nil {
					return err
				}
				parts, position, size = append(parts, part), position+uint64(len(part)), size-uint32(len(part))
			}
		}
		return use(parts)
	})
}
