package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupemq/troupe/messages"
)

// Damaged is a store that Open has refused. It can still give and take patches, so replicas that are
// damaged in different places mend each other. Nothing else may have the store open meanwhile.
type Damaged struct {
	store *Store
	// commit is the last entry known to be committed, and so the same on every replica.
	commit uint64
}

// OpenDamaged reads as little as it can, and changes nothing.
func OpenDamaged(o Options) (*Damaged, error) {
	y, err := partSurvey(o, (*survey).loadVote, (*survey).loadSegments, (*survey).loadCheckpoints)
	if err != nil {
		return nil, err
	}
	s := y.store
	d := &Damaged{store: s, commit: max(s.vote.state.Load().commit, s.restored.Index)}
	for _, g := range s.layout.Load().segments {
		if position := max(g.base, s.restored.End); g.sparse == 0 && position < g.end.Load() {
			_ = g.guard(&position, func() error { // What cannot be read tells nothing.
				for at, h := g.nextHeader(position); h != nil; at, h = g.nextHeader(at + EntryHeaderSize + h.size()) {
					d.commit = max(d.commit, h.commit())
				}
				return nil
			})
		}
	}
	return d, nil
}

// Close lets go of the files.
func (d *Damaged) Close() error { return d.store.Close() }

// ReadPatch is Store.ReadPatch.
func (d *Damaged) ReadPatch(position uint64) ([]byte, error) {
	return d.store.readPatch(position, func(e *Entry) bool { return e.Index <= d.commit })
}

// ApplyPatch writes those of a peer's entries that are damaged or cut off here, if it is certain that
// they are the ones that were here. It fails if there is none.
func (d *Damaged) ApplyPatch(data []byte) error {
	patch := &messages.StoredPatch{}
	if err := patchKind.decode("the patch", data, patch); err != nil {
		return err
	}
	l, written := d.store.layout.Load(), []*segment{}
	for _, stored := range patch.Entries {
		e := entryOf(stored)
		i := l.search(e.Position)
		if i == 0 || l.segments[i-1].sparse != 0 || i < len(l.segments) && e.End() > l.segments[i].base {
			break
		}
		g := l.segments[i-1]
		// Past the end of a file lies either what was cut off it, or the next file, which is missing.
		if e.Position > g.end.Load() || g.head == nil {
			break
		}
		wrote, err := d.patchEntry(g, e)
		if err != nil && len(written) == 0 {
			return err
		} else if err != nil {
			break
		}
		if wrote && !slices.Contains(written, g) {
			written = append(written, g)
		}
	}
	if len(written) == 0 {
		return errors.New("the patch has nothing that mends this log")
	}
	for _, g := range written {
		if err := g.file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

func (d *Damaged) patchEntry(g *segment, e *Entry) (wrote bool, err error) {
	certain := e.Index <= d.commit
	err = g.guard(&e.Position, func() error {
		data, err := g.from(e.Position)
		if err != nil {
			return err
		}
		if h := cutHeader(data, e.Position, g.salt); h != nil {
			if certain = h.index() == e.Index && h.term() == e.Term && h.dataCRC() == checksum(e.Data); !certain {
				return fmt.Errorf("the patch's entry %d at position %d is not from this log", e.Index, e.Position)
			}
		}
		_, _, err = g.entry(e.Position)
		return err
	})
	switch {
	case !IsDamage(err):
		return false, err
	case !certain:
		return false, fmt.Errorf("entry %d is not known to be committed here", e.Index)
	}
	d.store.logger.Warn("repairing the log from a peer's copy", "file", g.path, "position", e.Position)
	// The header claims that everything before it is synced, which is what made its loss count as damage.
	_, err = g.file.WriteAt(append(appendHeader(nil, e, e.Position, e.Index, g.salt), e.Data...), g.offset(e.Position))
	g.end.Store(max(g.end.Load(), e.End()))
	return true, err
}
