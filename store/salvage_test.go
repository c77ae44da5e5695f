package store

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/troupemq/troupe/messages"
)

// scrub makes one pass, repairing from the peer, and counts the repairs.
func (r *rig) scrub(peer *rig) (repairs int) {
	for cursor := uint64(0); ; {
		next, err := r.Scrub(cursor, 3000)
		if damage, ok := errors.AsType[*DamageError](err); ok && repairs < 20 {
			patch, err := peer.ReadPatch(damage.Position)
			r.must(errors.Join(err, r.ApplyPatch(patch)))
			repairs++
			continue
		}
		if r.must(err); next == 0 {
			return repairs
		}
		cursor = next
	}
}

func TestScrubRepairsFromAPeer(t *testing.T) {
	r, peer := trimmedRig(t), trimmedRig(t)
	logs := r.files(logKind)
	r.flip(r.files(sparseKind)[0], segmentHeaderSize+100)
	r.flip(logs[0], segmentHeaderSize+5) // An entry's header.
	r.flip(logs[1], 500)
	r.flip(logs[1], 20) // The file's header.
	r.flip(r.files(manifestKind)[0], 20)
	r.flip(slices.Max(r.files(indexKind)), 20)
	if report, err := Check(r.options.Dir); err != nil || len(report.Damage) != 5 || len(report.Rebuildable) != 1 {
		t.Errorf("Check gave %+v, %v", report, err)
	}
	if repairs := r.scrub(peer); repairs != 3 {
		t.Errorf("%d repairs", repairs)
	}
	r.must(r.start())
	r.expect(orders, 90, 220)
	r.expect(payments, 0, 4)
	if report, err := Check(r.options.Dir); err != nil || report.Damage != nil || report.Rebuildable != nil {
		t.Errorf("Check gave %+v, %v", report, err)
	}
}

func TestPatchFromAnotherLogIsRefused(t *testing.T) {
	r, stranger := newRig(t, 0), newRig(t, 0)
	r.send(3, 2, orders)
	stranger.send(3, 1, payments)
	r.flip(r.files(logKind)[0], 200)
	before := r.image()
	for _, e := range stranger.allEntries() {
		patch, err := stranger.ReadPatch(e.Position)
		if r.must(err); r.ApplyPatch(patch) == nil || !reflect.DeepEqual(before, r.image()) {
			t.Errorf("took entry %d", e.Index)
		}
	}
}

// salvage checks that afterwards the listed offsets, and only those, are unreadable.
func (r *rig) salvage() *Losses {
	r.Helper()
	r.stop()
	losses, err := Salvage(r.options)
	r.must(err)
	if report, err := Check(r.options.Dir); err != nil || report.Damage != nil {
		r.Fatalf("Check gave %+v, %v", report, err)
	}
	r.must(r.start())
	for _, key := range []QueueKey{orders, payments} {
		for offset, end := r.Bounds(key); offset < end; offset++ {
			slots, err := r.Slots(key, offset, make([]Slot, 0, 1))
			r.must(err)
			err = r.Verified(slots, func(_ int, record messages.Record) bool { return true })
			lost := slices.ContainsFunc(losses.Messages, func(l LostMessages) bool { return l.Key == key && l.From <= offset && offset < l.To })
			if lost && !errors.Is(err, ErrTrimmed) || !lost && err != nil {
				r.Fatalf("offset %d of %v gives %v after %+v", offset, key, err, losses)
			}
		}
	}
	return losses
}

func TestSalvageListsExactlyWhatIsGone(t *testing.T) {
	r := newRig(t, 8<<10)
	r.send(10, 5, orders, payments)
	r.checkpoint()
	r.send(10, 5, orders, payments)
	r.must(r.RecordSynced(20))
	entries, l := r.allEntries(), r.layout.Load()
	flip := func(position uint64) { g := l.holder(position); r.flip(g.path, g.offset(position)) }
	slots, err := r.Slots(orders, 7, make([]Slot, 0, 1))
	r.must(err)
	r.stop()
	if losses, err := Salvage(r.options); err != nil || !reflect.DeepEqual(losses, &Losses{}) {
		t.Fatalf("a sound store lost %+v, %v", losses, err)
	}
	flip(slots[0].Position + 90)
	flip(entries[12].Position + 3)
	flip(entries[13].Position + 300)
	flip(entries[19].Position + 300)
	r.flip(l.segments[1].path, 3)
	want := &Losses{
		Messages: []LostMessages{{orders, 7, 8}, {orders, 60, 70}, {payments, 60, 70}},
		Entries:  []LostEntries{{entries[12].Position, entries[13].End(), 13, 2}, {entries[19].Position, entries[19].End(), 20, 0}},
	}
	if losses := r.salvage(); !reflect.DeepEqual(losses, want) {
		t.Errorf("lost %+v, want %+v", losses, want)
	}
	r.send(1, 1, orders)
	if _, end := r.Bounds(orders); end != 96 {
		t.Errorf("the queue ends at %d", end)
	}
}

func TestSalvageWithoutAnyOneFile(t *testing.T) {
	r := trimmedRig(t)
	r.send(10, 10, orders)
	r.must(r.RecordSynced(0))
	files := r.image()
	for path := range files {
		t.Log("without", path)
		r.reset(files)
		r.must(os.Remove(path))
		losses := r.salvage()
		if holdsRecords := filepath.Ext(path) == ".log" || filepath.Ext(path) == ".sparse"; holdsRecords != (losses.Messages != nil || losses.Entries != nil) {
			t.Errorf("without %s, lost %+v", path, losses)
		}
	}
}
