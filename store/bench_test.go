package store

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/troupemq/troupe/messages"
)

// realRig writes straight to the operating system's file system.
func realRig(b *testing.B, bodySize int) *rig {
	r := &rig{TB: b, options: Options{Dir: b.TempDir()}, term: 1, bodySize: bodySize}
	var err error
	r.Store, err = Open(r.options)
	r.must(err)
	b.Cleanup(r.stop)
	return r
}

func BenchmarkAppend(b *testing.B) {
	for _, synced := range []bool{true, false} {
		for _, size := range []int{256, 16 << 10, 64 << 10, 256 << 10, 1 << 20} {
			b.Run(fmt.Sprintf("synced=%v/%d", synced, size), func(b *testing.B) {
				r, entries := realRig(b, 0), []Entry{{Term: 1, Type: 1, Data: make([]byte, size)}}
				b.SetBytes(int64(size))
				for b.Loop() {
					entries[0].Index++
					err := r.Append(entries, 0)
					if synced && err == nil {
						_, err = r.Sync()
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkOpenEmpty(b *testing.B) {
	for b.Loop() {
		r := realRig(b, 0)
		r.must(r.SaveVote(1, 1))
		r.send(1, 0)
		r.stop()
	}
}

// BenchmarkBacklog fills a store with TROUPE_STORE_MESSAGES messages, a million by default, and reports
// what each job then costs.
func BenchmarkBacklog(b *testing.B) {
	total, err := strconv.Atoi(os.Getenv("TROUPE_STORE_MESSAGES"))
	if err != nil {
		total = 1_000_000
	}
	for _, queues := range []int{4, 100_000} {
		b.Run(fmt.Sprint(queues, "queues"), func(b *testing.B) {
			r := realRig(b, 0)
			report := func(unit string, per float64, work func()) {
				start := time.Now()
				work()
				b.ReportMetric(float64(time.Since(start))/per, unit)
			}
			b.ReportMetric(float64(r.fill(total, queues))/float64(total), "index-ns/msg")
			r.stop()
			report("recover-ms", 1e6, func() {
				r.Store, err = Open(r.options)
				r.must(err)
				r.applied, _ = r.Restored()
				r.must(r.apply())
			})
			report("find-ms", 1e6, func() {
				if found := r.findAll(KeyQuery{Key: fmt.Sprintf("%032X", total/2), ByID: true}); len(found) != 1 {
					b.Fatalf("found %d messages", len(found))
				}
			})
			var checkpoint *Checkpoint
			report("prepare-ms", 1e6, func() { checkpoint = r.PrepareCheckpoint(r.applied, nil) })
			report("checkpoint-ms", 1e6, func() { r.must(checkpoint.Write()) })
			report("reclaim-ms", 1e6, func() { r.reclaim(nil) })
			_, end := r.Bounds(orders)
			report("slots-ns/msg", float64(end), func() { r.scan(end, false) })
			report("read-ns/msg", float64(end), func() { r.scan(end, true) })
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
		})
	}
}

// fill writes entries of 400 small messages with a checkpoint every 256 MiB, and returns the time in Index.
func (r *rig) fill(total, queues int) (indexing time.Duration) {
	draft := &messages.Draft{Topic: "orders", Body: make([]byte, 64)}
	count := max(1, 400/queues)
	var records []byte
	for n := 0; n < total; {
		e, batch := Entry{Term: 1, Index: r.applied.Index + 1, Position: r.applied.End}, &messages.Batch{}
		for records = records[:0]; len(batch.Runs)*count < 400; {
			key := QueueKey{orders.TopicID, uint32(n / count % queues)}
			_, first := r.Bounds(key)
			batch.Runs = append(batch.Runs, &messages.Run{TopicId: key.TopicID, Queue: key.Queue, FirstOffset: first, Count: uint32(count)})
			for i := range uint64(count) {
				draft.Properties = fmt.Appendf(draft.Properties[:0], "UNIQ_KEY\x01%032X\x02TAGS\x01new\x02", n)
				at := len(records)
				records, n = messages.AppendRecord(records, draft), n+1
				messages.Record(records[at:]).Stamp(messages.Stamp{Offset: first + i, Position: e.recordsAt() + uint64(at)})
			}
		}
		var err error
		e.Data, err = messages.SealBatch(batch, records)
		r.must(errors.Join(err, r.Append([]Entry{e}, e.Index)))
		start := time.Now()
		r.must(r.Index(e.recordsAt(), batch.Runs, records))
		indexing += time.Since(start)
		if r.applied = e.mark(); e.End()-r.Checkpointed().End > 256<<20 {
			r.checkpoint()
		}
	}
	return indexing
}

func (r *rig) scan(end uint64, records bool) {
	slots := make([]Slot, 0, 1024)
	for offset := uint64(0); offset < end; offset += uint64(len(slots)) {
		var err error
		if slots, err = r.Slots(orders, offset, slots[:0]); err == nil && records {
			if !r.Hot(orders, offset) {
				r.Prefetch(slots)
			}
			err = r.Verified(slots, func(int, messages.Record) bool { return true })
		}
		r.must(err)
	}
}
