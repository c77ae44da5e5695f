package actors

import (
	"errors"
	"sync"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/filter"
	"github.com/troupemq/troupe/store"
)

const (
	// maxScanned and maxScannedBytes limit what one pull passes over, so that a selective filter does not
	// hold up a queue's sends.
	maxScanned      = 32 << 10
	maxScannedBytes = 16 << 20
	slotsPerRead    = 512
)

var slotBuffers = sync.Pool{New: func() any { return new([slotsPerRead]store.Slot) }}

// scan is one pull's pass over a queue.
type scan struct {
	key    store.QueueKey
	filter *filter.Filter
	// next and end are the offsets still to look at.
	next, end          uint64
	maxCount, maxBytes int
	// found, if set, sees each record that is added.
	found func(messages.Record)
	// reserved is the bytes that a paced pass was expected to read.
	reserved int

	spans        []*messages.Span
	count, bytes int
	read         int
	full         bool
}

func newScan(key store.QueueKey, pull *messages.Pull, selected *filter.Filter, end uint64) scan {
	pass := scan{key: key, filter: selected, next: pull.Offset, end: min(end, pull.Offset+maxScanned)}
	pass.maxCount, pass.maxBytes = messages.PullLimits(pull.MaxMessages, pull.MaxBytes)
	return pass
}

// run finds the matching records, checking each against its checksum. After an error it can run again.
func (s *scan) run(from *store.Store, cold bool) error {
	buffer := slotBuffers.Get().(*[slotsPerRead]store.Slot)
	defer slotBuffers.Put(buffer)
	for s.next < s.end && !s.full {
		want := min(s.end-s.next, slotsPerRead)
		if s.filter == nil {
			want = min(want, uint64(s.maxCount-s.count))
		}
		slots, err := from.Slots(s.key, s.next, buffer[:0:want])
		if err != nil {
			return err
		}
		if len(slots) == 0 {
			return errors.New("the queue's index ends early")
		}
		if err := s.take(from, slots, cold); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) take(from *store.Store, slots []store.Slot, cold bool) error {
	// Keep the slots that are worth reading, up to what the pull has room for.
	var places [slotsPerRead]uint16
	first, wanted, size, seen := s.next, slots[:0], 0, len(slots)
	for place, slot := range slots {
		if slot.Size == 0 || !s.filter.MayMatch(slot.Hash) {
			continue
		}
		if size += int(slot.Size); len(wanted) > 0 && (size > s.maxBytes || len(wanted) == s.maxCount) {
			seen = place
			break
		}
		places[len(wanted)] = uint16(place)
		wanted = append(wanted, slot)
	}
	if cold {
		from.Prefetch(wanted)
	}
	spans := make([]messages.Span, min(len(wanted), s.maxCount-s.count))
	visited := 0
	err := from.Verified(wanted, func(i int, record messages.Record) bool {
		visited++
		if s.filter.Match(record.Properties()) {
			if s.full = s.count > 0 && s.bytes+len(record) > s.maxBytes; s.full {
				return false
			}
			s.add(wanted[i], &spans[0])
			if spans = spans[1:]; s.found != nil {
				s.found(record)
			}
		}
		s.next, s.read = first+uint64(places[i])+1, s.read+len(record)
		s.full = s.count == s.maxCount || s.read > maxScannedBytes
		return !s.full
	})
	if err != nil && visited < len(wanted) {
		s.next = first + uint64(places[visited])
	} else if err == nil && !s.full {
		s.next = first + uint64(seen)
	}
	return err
}

func (s *scan) add(slot store.Slot, spare *messages.Span) {
	s.count, s.bytes = s.count+1, s.bytes+int(slot.Size)
	if last := len(s.spans) - 1; last >= 0 && s.spans[last].Position+uint64(s.spans[last].Size) == slot.Position {
		s.spans[last].Size += slot.Size
		return
	}
	spare.Position, spare.Size = slot.Position, slot.Size
	s.spans = append(s.spans, spare)
}
