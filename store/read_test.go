package store

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupemq/troupe/messages"
)

func TestFileOfFindsOnlyLentBytes(t *testing.T) {
	r := realRig(t, 100)
	r.send(3, 10, orders)
	slots, err := r.Slots(orders, 12, make([]Slot, 0, 2))
	r.must(err)
	r.must(r.ReadSpans([]*messages.Span{{Position: slots[0].Position, Size: slots[0].Size + slots[1].Size}}, func(parts [][]byte) error {
		if file, _ := r.FileOf(slices.Clone(parts[0])); file != nil {
			t.Error("a copy, which may have been changed, was given a file")
		}
		file, offset := r.FileOf(parts[0])
		stored := make([]byte, len(parts[0]))
		if _, err := file.(io.ReaderAt).ReadAt(stored, offset); err != nil || !bytes.Equal(stored, parts[0]) {
			t.Errorf("offset %d has other bytes, or %v", offset, err)
		}
		return nil
	}))
}

func TestAChunkIsFetchedAgainOnlyAfterAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w warmth
		var fetched []int64
		fetch := func(from, to int64) { fetched = append(fetched, from/warmChunk, to/warmChunk) }
		w.ensure(10, 20, fetch)
		w.ensure(500, warmChunk, fetch)
		w.ensure(500, 2*warmChunk+1, fetch)
		time.Sleep(warmFor + 1)
		w.ensure(warmChunk, warmChunk+1, fetch)
		if want := []int64{0, 1, 1, 3, 1, 2}; !slices.Equal(fetched, want) {
			t.Errorf("fetched the chunks between %v, want %v", fetched, want)
		}
	})
}
