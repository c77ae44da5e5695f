package store

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/store/disk"
)

var (
	orders   = QueueKey{messages.FirstTopicID, 0}
	payments = QueueKey{messages.FirstTopicID + 1, 3}
)

// rig plays a Store's writer and applier. A message's bytes follow from its queue and offset.
type rig struct {
	testing.TB
	*Store
	options  Options
	disk     *disk.Faulty
	term     uint64
	bodySize int
	applied  Mark
}

func newRig(t testing.TB, segmentSize int64) *rig {
	r := &rig{TB: t, options: Options{Dir: filepath.Join(t.TempDir(), "group"), SegmentSize: segmentSize}, term: 1, bodySize: 20}
	r.must(r.start())
	t.Cleanup(r.stop)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) stop() {
	if r.Store != nil {
		r.must(r.Close())
	}
}

// start opens the store on a fresh disk and applies all of its log.
func (r *rig) start() (err error) {
	r.stop()
	r.disk = &disk.Faulty{SkipSyncs: true}
	r.options.FS = r.disk
	if r.Store, err = Open(r.options); err != nil {
		return err
	}
	r.applied, _ = r.Restored()
	return r.apply()
}

func (r *rig) apply() error {
	for r.applied.Index < r.LastIndex() {
		entries, err := r.Entries(r.applied.Index+1, r.LastIndex()+1, 1<<20)
		if err != nil {
			return err
		}
		for _, e := range entries {
			batch, records, err := messages.OpenBatch(e.Data)
			if err == nil {
				err = r.Index(e.recordsAt(), batch.Runs, records)
			}
			if err != nil {
				return err
			}
			r.applied = e.mark()
		}
	}
	return nil
}

func idOf(key QueueKey, offset uint64) string {
	return fmt.Sprintf("ID-%d-%d-%d", key.TopicID, key.Queue, offset)
}

func (r *rig) draft(key QueueKey, offset uint64) *messages.Draft {
	id := idOf(key, offset)
	properties := messages.Properties{}.Append(messages.PropertyID, id).Append(messages.PropertyTag, fmt.Sprint("tag", offset%3)).
		Append(messages.PropertyKeys, fmt.Sprintf("all mod%d", offset%5))
	return &messages.Draft{Topic: "t", Body: bytes.Repeat([]byte(id), r.bodySize/len(id)+1), Properties: properties}
}

// entry builds the entry after a mark, with count next messages for each of the queues.
func (r *rig) entry(after Mark, count int, keys ...QueueKey) Entry {
	e := Entry{Term: r.term, Index: after.Index + 1, Position: after.End}
	data, batch := make([]byte, messages.BatchRecordsAt), &messages.Batch{}
	for _, key := range keys {
		_, first := r.Bounds(key)
		start := len(data)
		for offset := first; offset < first+uint64(count); offset++ {
			at := len(data)
			data = messages.AppendRecord(data, r.draft(key, offset))
			messages.Record(data[at:]).Stamp(messages.Stamp{Offset: offset, Position: after.End + EntryHeaderSize + uint64(at)})
		}
		batch.Runs = append(batch.Runs, &messages.Run{
			TopicId: key.TopicID, Queue: key.Queue, FirstOffset: first, Count: uint32(count), Size: uint32(len(data) - start),
		})
	}
	var err error
	e.Data, err = messages.SealBatch(batch, data[messages.BatchRecordsAt:])
	r.must(err)
	return e
}

// write appends and applies one entry, unsynced.
func (r *rig) write(count int, keys ...QueueKey) error {
	if err := r.Append([]Entry{r.entry(r.applied, count, keys...)}, r.applied.Index); err != nil {
		return err
	}
	return r.apply()
}

// send writes and syncs several entries.
func (r *rig) send(entries, count int, keys ...QueueKey) {
	r.Helper()
	for range entries {
		r.must(r.write(count, keys...))
		_, err := r.Sync()
		r.must(err)
	}
}

func (r *rig) tryCheckpoint() error {
	return r.PrepareCheckpoint(r.applied, fmt.Append(nil, "state ", r.applied.Index)).Write()
}

func (r *rig) checkpoint() { r.Helper(); r.must(r.tryCheckpoint()) }

// readQueue checks all of a queue's retained messages.
func (r *rig) readQueue(key QueueKey) error {
	offset, end := r.Bounds(key)
	for offset < end {
		slots, err := r.Slots(key, offset, make([]Slot, 0, 700))
		if err != nil {
			return err
		}
		if len(slots) == 0 {
			r.Fatalf("%v has no slot at %d, below %d", key, offset, end)
		}
		r.Prefetch(slots)
		err = r.Verified(slots, func(i int, record messages.Record) bool {
			want := r.draft(key, offset)
			if record.Offset() != offset || record.Position() != slots[i].Position || !bytes.Equal(record.Body(), want.Body) ||
				slots[i].Hash != messages.TagHash(want.Properties.Get(messages.PropertyTag)) {
				r.Fatalf("offset %d of %v has slot %+v and record %q", offset, key, slots[i], record)
			}
			offset++
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) expect(key QueueKey, first, end uint64) {
	r.Helper()
	if gotFirst, gotEnd := r.Bounds(key); gotFirst != first || gotEnd != end {
		r.Fatalf("%v has offsets [%d, %d), want [%d, %d)", key, gotFirst, gotEnd, first, end)
	}
	r.must(r.readQueue(key))
}

func (r *rig) files(k kind) []string {
	paths, err := filepath.Glob(filepath.Join(r.options.Dir, "*"+k.name))
	r.must(err)
	return paths
}

func (r *rig) contents(path string) []byte {
	data, err := os.ReadFile(path)
	r.must(err)
	return data
}

func (r *rig) flip(path string, at int64) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	r.must(err)
	var b [1]byte
	_, err = file.ReadAt(b[:], at)
	r.must(err)
	_, err = file.WriteAt([]byte{b[0] ^ 0x10}, at)
	r.must(errors.Join(err, file.Close()))
}

func (r *rig) allEntries() []Entry {
	entries, err := r.Entries(r.FirstIndex(), r.LastIndex()+1, math.MaxUint64)
	r.must(err)
	return entries
}

// damageIn expects damage in a file, and returns its position.
func (r *rig) damageIn(err error, path string) uint64 {
	r.Helper()
	damage, ok := errors.AsType[*DamageError](err)
	if !ok || damage.File != path {
		r.Fatalf("got %v, want damage in %s", err, path)
	}
	return damage.Position
}
