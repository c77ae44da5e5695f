package store

import (
	"errors"
	"os"
	"testing"

	"github.com/troupemq/troupe/messages"
)

func (r *rig) reclaim(live func(QueueKey, uint64) bool) int64 {
	r.Helper()
	freed, err := r.Reclaim(live)
	r.must(err)
	return freed
}

func (r *rig) diskUse() (size int) {
	for _, data := range r.image() {
		size += len(data)
	}
	return size
}

func TestStalledQueueHoldsOnlyItsOwnMessages(t *testing.T) {
	r := newRig(t, 32<<10)
	for round := uint64(1); round <= 60; round++ {
		r.send(1, 2, payments)
		r.send(5, 40, orders)
		r.Trim(orders, round*200-10)
		r.checkpoint()
		r.reclaim(nil)
		if size, files := r.diskUse(), len(r.files(kind{})); size > 200<<10 || files > 24 {
			t.Fatalf("round %d: %d bytes in %v", round, size, r.files(kind{}))
		}
	}
	if _, err := r.Entries(1, 2, 0); !errors.Is(err, ErrTrimmed) || r.FirstIndex() < 300 {
		t.Errorf("first index %d, %v", r.FirstIndex(), err)
	}
	if _, err := r.Slots(orders, 0, make([]Slot, 0, 1)); !errors.Is(err, ErrTrimmed) {
		t.Errorf("a trimmed slot: %v", err)
	}
	slots, err := r.Slots(payments, 0, make([]Slot, 0, 2))
	r.must(err)
	r.must(r.ReadSpans([]*messages.Span{{Position: slots[0].Position, Size: slots[0].Size + slots[1].Size}}, func(parts [][]byte) error {
		if len(parts) != 2 || checksum(parts[1]) != slots[1].CRC {
			t.Errorf("a span of a sparse segment gave %q", parts)
		}
		return nil
	}))
	r.stop()
	for _, path := range append(r.files(indexKind), r.files(checkpointKind)[1]) {
		r.must(os.Remove(path))
	}
	r.must(r.start())
	r.Trim(orders, 11990) // As its entry would.
	r.expect(payments, 0, 120)
	r.expect(orders, 11990, 12000)
	if term, ok := r.Term(r.FirstIndex() - 1); !ok || term != 1 {
		t.Errorf("the term before the first entry is %d, %v", term, ok)
	}
	r.stop()
	r.must(os.Remove(r.files(checkpointKind)[0]))
	if err := r.start(); !IsDamage(err) {
		t.Errorf("opened a reclaimed log with no checkpoint: %v", err)
	}
}

func TestDroppedTopicFreesEvenTheLastSegment(t *testing.T) {
	r := newRig(t, 1<<20)
	r.send(20, 100, orders)
	r.DropTopic(orders.TopicID)
	r.checkpoint()
	if freed := r.reclaim(nil); freed != 0 {
		t.Errorf("freed %d bytes with one checkpoint", freed)
	}
	r.checkpoint()
	if freed := r.reclaim(nil); freed < 300<<10 || r.diskUse() > 8<<10 {
		t.Errorf("freed %d bytes, leaving %v", freed, r.files(kind{}))
	}
	r.must(r.start())
	r.send(1, 1, payments)
	r.expect(payments, 0, 1)
}

func TestReleasedRecordsGoThoughAboveMin(t *testing.T) {
	r, held := newRig(t, 8<<10), QueueKey{messages.HalfTopicID, 0}
	r.send(20, 10, held)
	r.checkpoint()
	r.checkpoint()
	pending := func(_ QueueKey, offset uint64) bool { return offset%50 == 0 }
	r.reclaim(pending)
	for range 2 {
		slots, err := r.Slots(held, 0, make([]Slot, 0, 200))
		r.must(err)
		for offset := range 200 {
			err := r.Verified(slots[offset:offset+1], func(int, messages.Record) bool { return true })
			if want := pending(held, uint64(offset)); want && err != nil || !want && !errors.Is(err, ErrTrimmed) {
				t.Fatalf("offset %d: %v", offset, err)
			}
		}
		r.stop()
		r.must(os.Remove(r.files(indexKind)[0]))
		r.must(r.start())
	}
}

func TestSizes(t *testing.T) {
	r := newRig(t, 0)
	r.send(7, 100, orders)
	r.checkpoint()
	r.send(7, 100, orders)
	r.Trim(orders, 30)
	size := uint64(0)
	for offset := uint64(1400); offset > 30; offset-- {
		for _, limit := range []uint64{size, size + 1} {
			if got, err := r.OffsetForSize(orders, limit); got != offset {
				t.Fatalf("%d bytes start at %d, %v; want %d", limit, got, err, offset)
			}
		}
		size += uint64(r.draft(orders, offset-1).Size())
	}
	if got, err := r.RetainedBytes(orders); got != size {
		t.Errorf("%d bytes retained, %v; want %d", got, err, size)
	}
	if got, err := r.OffsetForSize(orders, 1<<40); got != 30 {
		t.Errorf("a large limit starts at %d, %v", got, err)
	}
}

func TestManyQueuesShareFewFilesAndBlocks(t *testing.T) {
	r := newRig(t, 0)
	keys := make([]QueueKey, 200)
	for i := range keys {
		keys[i] = QueueKey{orders.TopicID, uint32(i)}
	}
	for range 40 {
		r.send(1, 1, keys...)
		r.checkpoint()
	}
	r.must(r.start())
	if files, blocks := len(r.files(indexKind)), len(r.queue(keys[7]).blocks); files > 8 || blocks > 6 {
		t.Errorf("%d index files, and %d blocks for a queue", files, blocks)
	}
	for _, key := range keys {
		r.expect(key, 0, 40)
	}
}
