package client

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupemq/troupe/messages"
)

func TestProgressHasExactlyTheFinishedOffsets(t *testing.T) {
	for seed := range uint64(200) {
		dice, w := rand.New(rand.NewPCG(seed, 0)), &window{}
		var open []*slot
		for range 100 {
			switch roll := dice.IntN(10); {
			case roll < 5:
				w.next += uint64(dice.IntN(2)) // A filter passes over some.
				s := &slot{offset: w.next}
				w.add(s)
				open, w.next = append(open, s), w.next+1
			case roll < 9 && len(open) > 0:
				at := dice.IntN(len(open))
				w.remove(open[at])
				open = slices.Delete(open, at, at+1)
			case roll == 9:
				to := dice.Uint64N(w.next + 1)
				w.rewind(to, to)
				open = slices.DeleteFunc(open, func(s *slot) bool { return s.offset >= to })
			}
			progress := w.progress()
			if !progress.EqualVT(progress.Union(nil)) || w.count != len(open) {
				t.Fatalf("seed %d: %v is malformed, or the window counts %d of %d", seed, progress, w.count, len(open))
			}
			for offset := range w.next + 2 {
				unfinished := offset >= w.next || slices.ContainsFunc(open, func(s *slot) bool { return s.offset == offset })
				if progress.Has(offset) == unfinished {
					t.Fatalf("seed %d: %v is wrong about offset %d", seed, progress, offset)
				}
			}
		}
	}
}

func TestSharesAreEvenAndHashingMovesLittle(t *testing.T) {
	var members []string
	for size := 1; size <= 9; size++ {
		members = append(members, fmt.Sprint("member", size))
		for queues := 1; queues <= 40; queues++ {
			for name, strategy := range map[string]Strategy{"average": Average(), "circular": Circular()} {
				shares := make([]int, size)
				for queue := range queues {
					shares[strategy.owner("orders", queue, queues, members)]++
				}
				if slices.Max(shares)-slices.Min(shares) > 1 {
					t.Fatalf("%s divides %d queues as %v", name, queues, shares)
				}
			}
		}
		gained := 0
		for queue := 0; queue < 1000 && size > 1; queue++ {
			before, after := ConsistentHash().owner("orders", queue, 1000, members[:size-1]), ConsistentHash().owner("orders", queue, 1000, members)
			if after == size-1 {
				gained++
			} else if after != before {
				t.Fatalf("queue %d moved between old members", queue)
			}
		}
		if size > 1 && (gained < 500/size || gained > 1500/size) {
			t.Errorf("member %d gained %d of 1,000 queues", size, gained)
		}
	}
}

func FuzzPulledRecords(f *testing.F) {
	f.Add(messages.AppendRecord(nil, &messages.Draft{Topic: "t", Body: []byte("b"), Properties: messages.Properties("TAGS\x01a\x02KEYS\x01")}), true)
	f.Fuzz(func(t *testing.T, records []byte, isRetry bool) {
		a := &processQueue{window: &window{subscriptions: &subscriptions{}, isRetry: isRetry}}
		slots, failure := a.decode(&messages.Pulled{NextOffset: 1 << 62}, records)
		size := 0
		for i := range slots {
			size += len(slots[i].delivery.record)
		}
		if failure == nil && size != len(records) {
			t.Fatalf("the slots cover %d of %d bytes", size, len(records))
		}
	})
}
