package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/troupemq/troupe/messages"
)

// Found is a copy of a retained message, and its queue. The record knows its offset and position.
type Found struct {
	Key    QueueKey
	Record messages.Record
}

// KeyQuery asks for one page of the messages with an ID or a key.
type KeyQuery struct {
	Key string
	// ByID matches Key against the message's ID instead of its keys.
	ByID bool
	// TopicID of zero matches every topic, and held records too.
	TopicID uint64
	// From is zero, or the cursor that came with the previous page.
	From uint64
	// Limit defaults to messages.MaxPullCount. A page also ends after messages.MaxPullSize bytes.
	Limit int
}

// FindKey returns matching messages, oldest first, and the cursor of the next page, or zero if there
// are no more. It blocks on the disk.
func (s *Store) FindKey(query KeyQuery) (page []Found, next uint64, err error) {
	l, unpin := s.pinAll()
	defer unpin()
	if s.closed.Load() {
		return nil, 0, ErrClosed
	}
	f := &finder{KeyQuery: query, store: s, hash: checksum([]byte(query.Key)), applied: s.indexed.Load()}
	for _, g := range l.segments[max(0, l.search(query.From)-1):] {
		for from, to := g.base, min(g.end.Load(), f.applied); from < to && f.next == 0; {
			var entries []uint64
			if entries, from, err = f.candidates(g, from, to); err == nil {
				err = f.examine(g, entries)
			}
			if err != nil {
				return nil, 0, err
			}
		}
	}
	return f.page, f.next, nil
}

type finder struct {
	KeyQuery
	store   *Store
	hash    uint32
	applied uint64
	rebuilt *segment

	page []Found
	size int
	next uint64
}

// candidates returns the entries that may match, from a position up to one that it also returns.
func (f *finder) candidates(g *segment, from, to uint64) (entries []uint64, end uint64, err error) {
	s := f.store
	entries, end, ok := s.searchKeys(g, from, f.hash)
	if _, covered := s.keyTail.between(0, 0); !ok && f.rebuilt != g && (covered >= to || int64(covered-from) > s.segmentSize/32) {
		f.rebuilt = g
		if err := s.rebuildKeys(g, from); err != nil {
			s.logger.Warn("could not rebuild the key index; searching the log", "error", err)
		}
		entries, end, ok = s.searchKeys(g, from, f.hash)
	}
	if ok {
		return entries, end, nil
	}
	chunks, end, err := s.postings(g, from, to)
	for _, chunk := range chunks {
		for _, p := range chunk {
			if p.hash == f.hash {
				entries = append(entries, p.entry)
			}
		}
	}
	return entries, end, err
}

func (f *finder) examine(g *segment, entries []uint64) error {
	entries = slices.Compact(entries)
	passed := sort.Search(len(entries), func(i int) bool { return entries[i] > f.From })
	for _, entry := range entries[max(0, passed-1):] {
		if _, err := f.store.walk(g, entry, entry+1, f.visit); err != nil || f.next != 0 {
			return err
		}
	}
	return nil
}

func (f *finder) visit(at place, record messages.Record) {
	if f.next != 0 || at.position < f.From || f.TopicID != 0 && f.TopicID != at.key.TopicID {
		return
	}
	matches := false
	eachKey(record, func(key []byte, isID bool) { matches = matches || isID == f.ByID && string(key) == f.Key })
	if !matches {
		return
	}
	if first, end := f.store.Bounds(at.key); record.Offset() < first || record.Offset() >= end {
		return
	}
	if len(f.page) == cmp.Or(max(f.Limit, 0), messages.MaxPullCount) || f.size >= messages.MaxPullSize {
		f.next = at.position
		return
	}
	f.page, f.size = append(f.page, Found{at.key, bytes.Clone(record)}), f.size+len(record)
}

// RecordAt copies the retained message that starts at a position, which may be any number at all.
// If there is none its error matches ErrNoRecord. It blocks on the disk.
func (s *Store) RecordAt(position uint64) (found Found, err error) {
	if s.closed.Load() {
		return Found{}, ErrClosed
	}
	if position < s.indexed.Load() {
		err = s.view(func(v *view) error {
			g, entry, err := v.entryAround(position)
			if err == nil {
				_, err = s.walk(g, entry, entry+1, func(at place, record messages.Record) {
					if at.position == position {
						found = Found{at.key, bytes.Clone(record)}
					}
				})
			}
			return err
		})
	}
	if err != nil && !errors.Is(err, ErrTrimmed) {
		return Found{}, err
	}
	// The entry's own structure showed that a record starts here, which no body can imitate.
	if first, end := s.Bounds(found.Key); found.Record == nil || found.Record.Offset() < first || found.Record.Offset() >= end {
		return Found{}, fmt.Errorf("position %d: %w", position, ErrNoRecord)
	}
	return found, nil
}

// entryAround returns the start of the entry that a position lies in. In a sparse segment, which has no
// entries, it returns the position.
func (v *view) entryAround(position uint64) (*segment, uint64, error) {
	g, err := v.segment(position)
	if err != nil || g.sparse != 0 {
		return g, position, err
	}
	s, entry := v.store, g.base
	s.logMu.RLock()
	known := s.log.positions
	if i := sort.Search(len(known), func(i int) bool { return known[i].value > position }); i > 0 {
		entry = max(entry, known[i-1].value)
	}
	s.logMu.RUnlock()
	g.prefetch(entry, position+1)
	for {
		h, _, err := g.header(entry)
		if IsDamage(err) { // Damage nearby must not hide an entry that is intact.
			if entry = g.resync(entry); entry <= position {
				continue
			}
		}
		if err != nil {
			return nil, 0, err
		}
		next := entry + EntryHeaderSize + h.size()
		if next > position {
			return g, entry, nil
		}
		entry = next
	}
}
