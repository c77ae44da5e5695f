package store

import (
	"errors"
	"math"
	"os"
	"testing"

	"github.com/troupemq/troupe/messages"
)

func (r *rig) findAll(query KeyQuery) (all []Found) {
	r.Helper()
	for {
		page, next, err := r.FindKey(query)
		r.must(err)
		if all, query.From = append(all, page...), next; next == 0 {
			return all
		}
	}
}

func TestFindKey(t *testing.T) {
	r := newRig(t, 256<<10)
	for range 4 {
		r.checkpoint()
		r.send(20, 25, orders, payments)
	}
	first := uint64(0)
	check := func(when string) {
		t.Helper()
		found := r.findAll(KeyQuery{Key: "mod2", TopicID: orders.TopicID, Limit: 7})
		for i, f := range found {
			if f.Key != orders || f.Record.Offset() != first+uint64(5*i+2) {
				t.Fatalf("%s: match %d is offset %d of %v", when, i, f.Record.Offset(), f.Key)
			}
		}
		if len(found) != int(2000-first)/5 {
			t.Fatalf("%s: %d matches", when, len(found))
		}
		for offset := uint64(0); offset < 2000; offset += 111 {
			id := idOf(orders, offset)
			if byID := r.findAll(KeyQuery{Key: id, ByID: true}); (len(byID) == 1) != (offset >= first) || r.findAll(KeyQuery{Key: id}) != nil {
				t.Fatalf("%s: %d messages have ID %s, or it was taken for a key", when, len(byID), id)
			}
		}
	}
	check("at first")
	r.must(r.start())
	check("after a restart")
	for _, path := range r.files(keysKind) {
		r.flip(path, int64(len(r.contents(path))-1))
	}
	check("with damaged files")
	files := r.files(keysKind)
	for _, path := range files {
		r.must(os.Remove(path))
	}
	check("with no files")
	if len(files) < 2 || len(r.files(keysKind)) < 2 {
		t.Errorf("had %v, and rebuilt %v", files, r.files(keysKind))
	}
	r.DropTopic(payments.TopicID)
	r.Trim(orders, 500)
	first = 500
	r.checkpoint()
	if r.reclaim(nil); r.files(sparseKind) == nil {
		t.Error("nothing was rewritten")
	}
	check("after reclaiming")
}

func TestRecordAtTrustsNoPosition(t *testing.T) {
	r := newRig(t, 0)
	r.send(2, 2, orders)
	e := Entry{Term: 1, Index: 3, Position: r.End()}
	forged := messages.Record(messages.AppendRecord(nil, r.draft(orders, 1)))
	forged.Stamp(messages.Stamp{Offset: 1, Position: e.recordsAt() + 88})
	outer := messages.Record(messages.AppendRecord(nil, &messages.Draft{Topic: "t", Body: forged}))
	outer.Stamp(messages.Stamp{Offset: 4, Position: e.recordsAt()})
	var err error
	e.Data, err = messages.SealBatch(&messages.Batch{Runs: []*messages.Run{{TopicId: orders.TopicID, FirstOffset: 4, Count: 1}}}, outer)
	r.must(errors.Join(err, r.Append([]Entry{e}, 0), r.apply()))
	r.must(r.Append([]Entry{r.entry(r.applied, 1, orders)}, 0)) // Not applied.
	r.Trim(orders, 1)
	next := uint64(1)
	for position := range r.End() + 10 {
		found, err := r.RecordAt(position)
		if errors.Is(err, ErrNoRecord) {
			continue
		}
		if r.must(err); found.Key != orders || found.Record.Offset() != next {
			t.Fatalf("position %d has offset %d of %v", position, found.Record.Offset(), found.Key)
		}
		next++
	}
	if _, err := r.RecordAt(math.MaxUint64); next != 5 || !errors.Is(err, ErrNoRecord) {
		t.Errorf("found offsets below %d; %v", next, err)
	}
}
