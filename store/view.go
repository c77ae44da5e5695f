package store

import (
	"fmt"
	"slices"
	"sort"
)

// layout is the segments at one moment. It is never changed, only replaced.
type layout struct {
	segments []*segment // In order. They are adjacent from start on; below it, gaps were reclaimed.
	start    Mark       // The log is whole after this.
}

// search returns the number of segments that start at or below a position.
func (l *layout) search(position uint64) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > position })
}

// holder returns the segment that has a position, or nil.
func (l *layout) holder(position uint64) *segment {
	if i := l.search(position); i > 0 && l.segments[i-1].holds(position) {
		return l.segments[i-1]
	}
	return nil
}

func (l *layout) clone() *layout { return &layout{slices.Clone(l.segments), l.start} }

// last returns the segment being written, or nil in a new store.
func (l *layout) last() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// changeLayout publishes a changed copy, and lets go of the segments that it lacks.
func (s *Store) changeLayout(change func(*layout)) {
	s.layoutMu.Lock()
	defer s.layoutMu.Unlock()
	old := s.layout.Load()
	next := old.clone()
	change(next)
	s.layout.Store(next)
	for _, g := range old.segments {
		if i := next.search(g.base); i == 0 || next.segments[i-1] != g {
			g.unpin()
		}
	}
}

// view pins the segments that one reader touches.
type view struct {
	store    *Store
	pinned   []*segment
	current  *segment
	position uint64 // The last one asked for.
}

// view runs read, during which the mapped bytes that it asks for are valid.
func (s *Store) view(read func(v *view) error) error {
	if s.closed.Load() {
		return ErrClosed
	}
	v := &view{store: s}
	defer func() {
		for _, g := range v.pinned {
			g.unpin()
		}
	}()
	return guard(func() error { return read(v) }, func() error { return v.current.damage(v.position, unreadable) })
}

// segment returns the segment that holds a position.
func (v *view) segment(position uint64) (*segment, error) {
	v.position = position
	if v.current != nil && v.current.holds(position) {
		return v.current, nil
	}
	for {
		l := v.store.layout.Load()
		g := l.holder(position)
		switch {
		case v.store.closed.Load():
			return nil, ErrClosed
		case g != nil:
			if g.pin() { // Otherwise there is a newer layout.
				v.pinned, v.current = append(v.pinned, g), g
				return g, nil
			}
		case position < l.start.End:
			return nil, trimmedAt(position)
		default:
			return nil, fmt.Errorf("position %d is beyond the end of the log", position)
		}
	}
}

func trimmedAt(position uint64) error { return fmt.Errorf("position %d: %w", position, ErrTrimmed) }

// bytes returns size bytes from a position. A sparse segment gives no more than one record.
func (v *view) bytes(position uint64, size uint32) ([]byte, error) {
	g, err := v.segment(position)
	if err != nil {
		return nil, err
	}
	if g.sparse != 0 {
		data, err := g.sparseFrom(position)
		return data[:min(len(data), int(size))], err
	}
	data, err := g.from(position)
	if err != nil {
		return nil, err
	}
	if len(data) < int(size) {
		return nil, g.damage(position, "a record is cut short")
	}
	return data[:size:size], nil
}

// pinAll returns the layout with all its segments pinned, and a function that lets them go.
func (s *Store) pinAll() (*layout, func()) {
	s.layoutMu.Lock()
	defer s.layoutMu.Unlock()
	l := s.layout.Load()
	for _, g := range l.segments {
		g.pin()
	}
	return l, func() {
		for _, g := range l.segments {
			g.unpin()
		}
	}
}
