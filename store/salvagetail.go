package store

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/troupemq/troupe/messages"
)

// eachTailEntry calls use with the intact entries after the checkpoint, and the mark of the one before.
func (v *salvager) eachTailEntry(use func(before Mark, e *Entry) error) (Mark, error) {
	before := v.store.restored
	for _, g := range v.store.layout.Load().segments {
		for position := max(g.base, v.store.restored.End); g.sparse == 0 && position < min(g.end.Load(), v.end); {
			var e Entry
			err := g.guard(&position, func() (err error) {
				e, _, err = g.entry(position)
				e.Data = bytes.Clone(e.Data)
				return err
			})
			if IsDamage(err) {
				position = g.resync(position)
				continue
			}
			if err == nil {
				err = use(before, &e)
			}
			if err != nil {
				return before, err
			}
			before, position = e.mark(), e.End()
		}
	}
	return before, nil
}

// hole is a stretch of lost entries between intact ones.
type hole struct {
	LostEntries
	room int // For the data of the entries that fill it.
	runs []*messages.Run
}

// findHoles also works out from later messages which offsets the holes had.
func (v *salvager) findHoles() ([]*hole, error) {
	var holes []*hole
	type tail struct{ offset, position uint64 }
	tails := map[QueueKey]tail{}
	for _, q := range v.store.allQueues() {
		tails[q.key] = tail{offset: q.max}
	}
	_, err := v.eachTailEntry(func(before Mark, e *Entry) error {
		if count := e.Index - before.Index - 1; e.Position > before.End || count > 0 {
			if count == 0 || count > (e.Position-before.End)/EntryHeaderSize {
				return fmt.Errorf("entry %d at position %d cannot follow entry %d", e.Index, e.Position, before.Index)
			}
			room := int(e.Position - before.End - count*EntryHeaderSize)
			holes = append(holes, &hole{LostEntries: LostEntries{before.End, e.Position, before.Index + 1, count}, room: room})
		}
		if e.Type != 0 {
			return nil
		}
		batch, _, err := messages.OpenBatch(e.Data)
		for _, run := range batch.GetRuns() {
			key := QueueKey{run.TopicId, run.Queue}
			if last := tails[key]; run.FirstOffset > last.offset {
				lost := &messages.Run{TopicId: key.TopicID, Queue: key.Queue, FirstOffset: last.offset, Count: uint32(run.FirstOffset - last.offset)}
				size := (&messages.Batch{Runs: []*messages.Run{lost}}).SizeVT()
				i := slices.IndexFunc(holes, func(h *hole) bool { return h.From >= last.position })
				for i >= 0 && i < len(holes) && holes[i].room < size+minPadding {
					i++
				}
				if i < 0 || i == len(holes) {
					return fmt.Errorf("%v skips from offset %d to %d where nothing is damaged", key, last.offset, run.FirstOffset)
				}
				holes[i].runs, holes[i].room = append(holes[i].runs, lost), holes[i].room-size
				v.lose(LostMessages{key, last.offset, run.FirstOffset})
			}
			tails[key] = tail{run.FirstOffset + uint64(run.Count), e.Position}
		}
		return err
	})
	return holes, err
}

// minPadding is a size from which on pad can make any.
const minPadding = messages.BatchRecordsAt + 2

// fillers returns entries that take up exactly the hole's indexes and positions.
func (h *hole) fillers(term uint64) ([]Entry, error) {
	entries := make([]Entry, h.Count)
	share := h.room / len(entries)
	if share < minPadding {
		share = 0
	}
	for i := range entries {
		entries[i] = Entry{Term: term, Index: h.FirstIndex + uint64(i), Data: pad(share)}
	}
	runs, err := (&messages.Batch{Runs: h.runs}).MarshalVT()
	entries[0].Data = append(pad(h.room-share*(len(entries)-1)), runs...)
	return entries, err
}

// pad returns an entry's data with no records, and a batch that only sets its time to zero many times.
func pad(size int) []byte {
	if size < minPadding {
		return make([]byte, size)
	}
	data := make([]byte, messages.BatchRecordsAt, size)
	if size%2 == 1 {
		data = append(data, 0x08, 0x80, 0x00)
	}
	return append(data, bytes.Repeat([]byte{0x08, 0x00}, (size-len(data))/2)...)
}

// copyTail writes the log after the checkpoint anew, with fillers in the holes.
func (v *salvager) copyTail() error {
	holes, err := v.findHoles()
	if err != nil {
		return err
	}
	out := newStore(Options{Dir: v.incoming.dir, FS: v.incoming.fs, SegmentSize: v.store.segmentSize})
	defer func() { _ = out.Close() }() // It is synced below.
	out.log.last, out.log.synced = v.store.restored, v.store.restored
	if _, err := out.roll(); err != nil {
		return err
	}
	last, err := v.eachTailEntry(func(before Mark, e *Entry) error {
		var entries []Entry
		if e.Position > before.End {
			if entries, err = holes[0].fillers(e.Term); err != nil {
				return err
			}
			v.Entries, holes = append(v.Entries, holes[0].LostEntries), holes[1:]
		}
		return out.Append(append(entries, *e), 0)
	})
	if err == nil {
		_, err = out.Sync()
	}
	if n := len(v.gaps); n > 0 && v.gaps[n-1].to > last.End {
		v.Entries = append(v.Entries, LostEntries{From: last.End, To: v.gaps[n-1].to, FirstIndex: last.Index + 1})
	}
	for _, g := range out.layout.Load().segments {
		v.keep(g.name)
	}
	v.listing.Index, v.listing.Term, v.listing.End = last.Index, last.Term, last.End
	return err
}
