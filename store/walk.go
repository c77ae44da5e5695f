package store

import (
	"github.com/troupemq/troupe/messages"
)

// place says where a record is.
type place struct {
	key      QueueKey
	position uint64
	entry    uint64 // Where a walk must start to find it.
}

// visitor is given a verified record, which is valid only during the call.
type visitor func(at place, record messages.Record)

// walk visits the records that a pinned segment holds in a range. In a log segment `from` must be the
// start of an entry, and the entry that reaches `to` is visited whole. It returns where it stopped.
func (s *Store) walk(g *segment, from, to uint64, visit visitor) (position uint64, err error) {
	position, to = max(from, g.base), min(to, g.end.Load())
	err = g.guard(&position, func() error {
		if g.sparse != 0 {
			return g.walkSparse(&position, to, visit)
		}
		for fetched := position; position < to; {
			if s.closed.Load() {
				return ErrClosed
			}
			if position >= fetched {
				fetched = position + 4*pointStride
				g.prefetch(position, min(fetched, to))
			}
			e, _, err := g.entry(position)
			if err != nil {
				return err
			}
			if err := e.walk(visit); err != nil {
				return g.damage(position, err.Error())
			}
			position = e.End()
		}
		return nil
	})
	return position, err
}

func (g *segment) walkSparse(position *uint64, to uint64, visit visitor) error {
	i, err := g.findRow(*position)
	if err != nil {
		return err
	}
	for ; i < g.rows; i++ {
		r, data, err := g.row(i)
		if err != nil {
			return err
		}
		if r.position >= to {
			break
		}
		*position = r.position
		record, _, err := messages.CutRecord(data)
		if err != nil || checksum(data) != r.crc {
			return g.damage(r.position, "a record fails its checksum")
		}
		visit(place{r.key, r.position, r.position}, record)
		*position += uint64(r.size)
	}
	*position = max(*position, to)
	return nil
}

// walk visits the entry's records.
func (e *Entry) walk(visit visitor) error {
	if e.Type != 0 {
		return nil
	}
	batch, records, err := messages.OpenBatch(e.Data)
	if err != nil || len(records) == 0 {
		return err
	}
	position := e.recordsAt()
	for _, run := range batch.Runs {
		for range run.Count {
			var record messages.Record
			if record, records, err = messages.CutRecord(records); err != nil {
				return err
			}
			visit(place{QueueKey{run.TopicId, run.Queue}, position, e.Position}, record)
			position += uint64(len(record))
		}
	}
	return nil
}

// resync returns the first position after damage at which a walk can go on.
func (g *segment) resync(position uint64) uint64 {
	next := g.end.Load()
	_ = g.guard(&position, func() error { // What cannot be read is passed over with the rest.
		if g.sparse == 0 {
			if h, _, err := g.header(position); err == nil {
				next = position + EntryHeaderSize + h.size()
			} else if at, h := g.nextHeader(position + 1); h != nil {
				next = at
			}
		} else if i, err := g.findRow(position); err == nil && i < g.rows {
			r, _, _ := g.row(i)
			next = max(position+1, r.position+uint64(r.size))
		}
		return nil
	})
	return next
}

// gap is a damaged stretch of the log.
type gap struct {
	from, to uint64
	err      error
}

// walkPast is walk that goes on after damage, and returns the stretches that it could not read.
func (s *Store) walkPast(g *segment, from, to uint64, visit visitor) (gaps []gap, err error) {
	for {
		stopped, err := s.walk(g, from, to, visit)
		if !IsDamage(err) {
			return gaps, err
		}
		from = g.resync(stopped)
		if gaps = append(gaps, gap{stopped, from, err}); from >= min(to, g.end.Load()) {
			return gaps, nil
		}
	}
}
