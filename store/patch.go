package store

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/troupemq/troupe/messages"
)

// ReadPatch copies about a MiB of the applied log around a position, for the ApplyPatch of a replica
// that has found damage there. Its error matches ErrTrimmed if this replica has reclaimed the position.
func (s *Store) ReadPatch(position uint64) ([]byte, error) {
	applied := s.indexed.Load()
	if position >= applied {
		return nil, fmt.Errorf("position %d is not applied here yet", position)
	}
	return s.readPatch(position, func(e *Entry) bool { return e.Position < applied })
}

// Reclaimed reports whether the segment that had a position is gone.
func (s *Store) Reclaimed(position uint64) bool {
	l := s.layout.Load()
	return position < l.start.End && l.holder(position) == nil
}

func entryOf(stored *messages.StoredEntry) *Entry {
	return &Entry{Term: stored.Term, Index: stored.Index, Type: uint8(stored.Type), Data: stored.Data, Position: stored.Position}
}

func (s *Store) readPatch(position uint64, committed func(*Entry) bool) ([]byte, error) {
	patch := &messages.StoredPatch{}
	err := s.view(func(v *view) error {
		g, at, err := v.entryAround(position)
		if err != nil {
			return err
		}
		if g.sparse != 0 {
			_, err = s.walk(g, at, at+1, func(_ place, record messages.Record) { patch.Record = bytes.Clone(record) })
			return err
		}
		for at < min(g.end.Load(), position+pointStride) {
			e, _, err := g.entry(at)
			if err != nil && len(patch.Entries) > 0 || err == nil && !committed(&e) {
				break
			} else if err != nil {
				return err
			}
			stored := &messages.StoredEntry{Term: e.Term, Index: e.Index, Type: uint32(e.Type), Data: bytes.Clone(e.Data), Position: at}
			patch.Entries, at = append(patch.Entries, stored), e.End()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if patch.Record == nil && patch.Entries == nil {
		return nil, trimmedAt(position)
	}
	return patchKind.encode(patch)
}

// ApplyPatch overwrites what is damaged, and only that, with the copy in a peer's ReadPatch. It touches
// only what is known to be committed here, and so is the same on both. Scrub again from
// the same cursor to learn whether more is damaged.
func (s *Store) ApplyPatch(data []byte) error {
	patch := &messages.StoredPatch{}
	if err := patchKind.decode("the patch", data, patch); err != nil {
		return err
	}
	return s.upkeep(func() error {
		return s.view(func(v *view) error {
			if patch.Record != nil {
				record, _, err := messages.CutRecord(patch.Record)
				if err != nil {
					return err
				}
				return v.patchRecord(record.Position(), record)
			}
			for i, stored := range patch.Entries {
				e := entryOf(stored)
				if e.Index > s.Commit() && e.Position >= s.indexed.Load() && i > 0 {
					break
				}
				if err := v.patchEntry(e); err != nil && !errors.Is(err, ErrTrimmed) {
					return err
				}
			}
			return nil
		})
	})
}

func (v *view) patchEntry(e *Entry) error {
	s := v.store
	g, err := v.segment(e.Position)
	if err != nil {
		return err
	}
	if g.sparse != 0 {
		var failed error
		err := e.walk(func(at place, record messages.Record) {
			if err := v.patchRecord(at.position, record); !errors.Is(err, ErrTrimmed) {
				failed = errors.Join(failed, err)
			}
		})
		return errors.Join(err, failed)
	}
	if e.Index > s.Commit() && e.Position >= s.indexed.Load() {
		return fmt.Errorf("entry %d is not known to be committed here", e.Index)
	}
	foreign := fmt.Errorf("the patch's entry %d at position %d is not from this log", e.Index, e.Position)
	if term, ok := s.Term(e.Index); ok && term != e.Term || e.End() > g.end.Load() {
		return foreign
	}
	err = g.guard(&e.Position, func() error {
		if h, _, err := g.header(e.Position); err == nil && (h.index() != e.Index || h.dataCRC() != checksum(e.Data)) {
			return foreign
		}
		if _, start, err := v.entryAround(e.Position); err == nil && start != e.Position {
			return foreign
		}
		_, _, err := g.entry(e.Position)
		return err
	})
	if !IsDamage(err) {
		return err
	}
	s.logger.Warn("repairing the log from a peer's copy", "file", g.path, "position", e.Position)
	_, synced, _ := s.marks()
	return s.overwriteLog(g, g.offset(e.Position), append(appendHeader(nil, e, min(synced.End, e.Position), e.Index, g.salt), e.Data...))
}

func (v *view) patchRecord(position uint64, record messages.Record) error {
	g, err := v.segment(position)
	if err != nil {
		return err
	}
	if g.sparse == 0 {
		return errors.New("the peer has reclaimed the entry that is needed here")
	}
	i, err := g.findRow(position)
	if err != nil {
		return err
	} else if i == g.rows {
		return trimmedAt(position)
	}
	r, have, err := g.row(i)
	switch {
	case err != nil:
		return err
	case r.position > position:
		return trimmedAt(position)
	case r.position != position || int(r.size) != len(record) || r.crc != checksum(record):
		return fmt.Errorf("the patch's record at position %d is not from this log", position)
	case checksum(have) == r.crc:
		return nil
	}
	v.store.logger.Warn("repairing a record from a peer's copy", "file", g.path, "position", position)
	return v.store.overwriteLog(g, int64(r.at), record)
}

// overwriteLog keeps out the writer's sync, which could otherwise miss a failure that this one is told of.
func (s *Store) overwriteLog(g *segment, at int64, data []byte) error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	return s.poison(g.overwrite(at, data))
}
