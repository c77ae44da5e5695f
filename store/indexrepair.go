package store

import (
	"cmp"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"sort"
	"sync"

	"github.com/troupemq/troupe/messages"
)

// RepairIndex rebuilds damaged index blocks from the log: those of every queue, since one pass over the
// log serves them all. It returns a *DamageError if the log itself is bad where the rebuild needs it,
// or where Verified lately failed on this queue.
func (s *Store) RepairIndex(key QueueKey) error {
	return s.upkeep(func() error {
		q := s.queue(key)
		if q == nil {
			return nil
		}
		err := s.verifyQueue(q)
		if damage, ok := errors.AsType[*DamageError](err); !ok || !isIndexFile(damage.File) {
			return err
		}
		failed, err := s.rebuildBlocks(false)
		return cmp.Or(err, failed[key])
	})
}

func isIndexFile(path string) bool { return filepath.Ext(path) == "."+indexKind.name }

// verifyQueue checks a queue's blocks, and those of its records that readers lately found damaged.
func (s *Store) verifyQueue(q *queue) error {
	var buffer blockBuffer
	var inLog error
	suspects := s.suspects.list()
	for _, b := range q.snapshot() {
		slots, err := s.readBlock(q.key, b, &buffer)
		if err != nil {
			return err
		}
		for ; len(slots) > 0 && len(suspects) > 0 && inLog == nil; slots = slots[slotSize:] {
			if slot := decodeSlot(slots); suspects[slot.Position] {
				if err := s.verify(slot); !errors.Is(err, ErrTrimmed) {
					inLog = err
				}
			}
		}
	}
	return inLog
}

func (s *Store) verify(slot Slot) error {
	return s.view(func(v *view) error { _, err := v.record(slot); return err })
}

// suspects is the positions of the last few records that failed a read. It spares RepairIndex from
// reading a whole queue to find them again.
type suspects struct {
	mu        sync.Mutex
	positions []uint64
}

const maxSuspects = 1024

func (p *suspects) add(position uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.positions = append(p.positions[max(0, len(p.positions)+1-maxSuspects):], position)
}

func (p *suspects) list() map[uint64]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	set := map[uint64]bool{}
	for _, position := range p.positions {
		set[position] = true
	}
	return set
}

// restoreIndexFiles rebuilds index files that are missing or short, before anyone reads them.
func (s *Store) restoreIndexFiles() error {
	if len(s.checkpoints) == 0 {
		return nil
	}
	for number, size := range s.checkpoints[len(s.checkpoints)-1].files {
		if s.indexFile(number).size < size {
			_, err := s.rebuildBlocks(false) // Readers of a queue that failed are told why by RepairIndex.
			return err
		}
	}
	return nil
}

// brokenBlock is a block being rebuilt in its slots field.
type brokenBlock struct {
	block
	limit uint64 // Its records lie below this position.
	found uint64
}

// rebuild is one pass over the log that writes damaged blocks again, in place.
type rebuild struct {
	store    *Store
	broken   map[QueueKey][]*brokenBlock
	from, to uint64
	files    map[uint64]bool
	err      error
}

// rebuildBlocks repairs every damaged block that it can, and says for which queues the log was too bad.
// When salvaging it gives up those records instead.
func (s *Store) rebuildBlocks(salvaging bool) (failed map[QueueKey]error, err error) {
	r := &rebuild{store: s, broken: map[QueueKey][]*brokenBlock{}, from: math.MaxUint64, files: map[uint64]bool{}}
	if err := r.findBroken(); err != nil || len(r.broken) == 0 {
		return nil, err
	}
	s.logger.Warn("rebuilding damaged indexes from the log", "dir", s.dir, "queues", len(r.broken))
	for number := range r.files {
		if err := s.recreateIndexFile(number); err != nil {
			return nil, err
		}
	}
	l, unpin := s.pinAll()
	defer unpin()
	var gaps []gap
	for _, g := range l.segments[max(0, l.search(r.from)-1):l.search(r.to)] {
		more, err := s.walkPast(g, g.base, r.to, r.visit)
		if err != nil {
			return nil, err
		}
		if !salvaging {
			gaps = append(gaps, more...)
		}
	}
	failed = r.finishPartial(gaps)
	for number := range r.files {
		r.err = errors.Join(r.err, s.indexFile(number).file.Sync(), s.openIndexFile(number))
	}
	return failed, errors.Join(r.err, s.sync())
}

func (r *rebuild) findBroken() error {
	var buffer blockBuffer
	for _, q := range r.store.allQueues() {
		blocks := q.snapshot()
		for i, b := range blocks {
			if _, err := r.store.readBlock(q.key, b, &buffer); err == nil {
				continue
			} else if !IsDamage(err) {
				return err
			}
			broken := &brokenBlock{block: b, limit: r.store.indexed.Load()}
			if i+1 < len(blocks) {
				broken.limit = blocks[i+1].position
			}
			r.broken[q.key] = append(r.broken[q.key], broken)
			r.from, r.to, r.files[b.file] = min(r.from, b.position), max(r.to, broken.limit), true
		}
	}
	return nil
}

// recreateIndexFile makes sure that an index file exists under its name, with its preamble.
func (s *Store) recreateIndexFile(number uint64) error {
	file, _, err := s.open(indexKind.file(number))
	if IsDamage(err) {
		file, err = s.fs.Create(s.path(indexKind.file(number)))
	}
	if err != nil {
		return err
	}
	_, err = file.WriteAt(indexKind.preamble(), 0)
	return errors.Join(err, file.Close(), s.openIndexFile(number))
}

func (r *rebuild) visit(at place, record messages.Record) {
	key, position := at.key, at.position
	blocks, offset := r.broken[key], record.Offset()
	i := sort.Search(len(blocks), func(i int) bool { return blocks[i].end() > offset })
	if i == len(blocks) || offset < blocks[i].first {
		return
	}
	b := blocks[i]
	b.padTo(offset, position)
	b.slots = appendSlot(b.slots, slotOf(key, position, record))
	if b.found++; b.found == b.count {
		r.write(key, b)
	}
}

// padTo adds empty slots for the records below an offset that are gone.
func (b *brokenBlock) padTo(offset, position uint64) {
	for uint64(len(b.slots)) < (offset-b.first)*slotSize {
		b.slots = appendSlot(b.slots, Slot{Position: position})
	}
}

func (r *rebuild) write(key QueueKey, b *brokenBlock) {
	data := be.AppendUint32(b.slots, blockCRC(key, b.first, b.slots))
	_, err := r.store.indexFile(b.file).file.WriteAt(data, int64(b.at))
	r.err, b.slots = cmp.Or(r.err, err), nil
}

// finishPartial writes the blocks that lack records because those were reclaimed. Where damage may
// have hidden them instead, the block stays broken.
func (r *rebuild) finishPartial(gaps []gap) map[QueueKey]error {
	failed := map[QueueKey]error{}
	for key, blocks := range r.broken {
		for _, b := range blocks {
			if b.found == b.count {
				continue
			}
			if i := slices.IndexFunc(gaps, func(g gap) bool { return g.from < b.limit && b.position < g.to }); i >= 0 {
				failed[key] = cmp.Or(failed[key], gaps[i].err)
				continue
			}
			last := b.position
			if len(b.slots) > 0 {
				last = decodeSlot(b.slots[len(b.slots)-slotSize:]).Position
			}
			b.padTo(b.end(), last)
			r.write(key, b)
		}
	}
	return failed
}
