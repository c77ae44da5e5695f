package store

import (
	"bufio"
	"cmp"
	"maps"
	"slices"
)

// smallIndexFile is the size below which an index file is folded into a later, larger one.
const smallIndexFile = 8 << 20

// queueAt is a queue as of a checkpoint.
type queueAt struct {
	queue           *queue
	min, max, bytes uint64
	blocks          []block
}

// retained returns the blocks that overlap the checkpoint's offsets, the last cut to fit.
func (c *queueAt) retained() []block {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	var blocks []block
	for _, b := range c.queue.blocks {
		if c.min < c.max && c.min < b.end() && b.first < c.max {
			if b.end() > c.max {
				b.count = c.max - b.first
				b.slots = b.slots[:b.count*slotSize]
			}
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// adopt gives the queue the checkpoint's blocks in place of its own below max.
func (c *queueAt) adopt() {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	blocks := slices.Clip(c.blocks)
	for _, b := range q.blocks {
		if b.first < c.max && c.max < b.end() {
			rest := slices.Clone(b.slots[(c.max-b.first)*slotSize:])
			b = block{first: c.max, position: be.Uint64(rest), bytes: c.bytes, count: b.end() - c.max, slots: rest}
		}
		if b.first >= c.max {
			blocks = append(blocks, b)
		}
	}
	q.blocks = blocks
}

// writeIndex moves all slots that are in memory to one new index file, and with them what is left of
// files that are small or mostly dead. So files stay few and full, however many queues there are.
func (s *Store) writeIndex(number uint64, queues []queueAt) error {
	live := map[uint64]uint64{}
	for i := range queues {
		queues[i].blocks = queues[i].retained()
		for _, b := range queues[i].blocks {
			live[b.file] += b.storedSize()
		}
	}
	w := &indexWriter{store: s, number: number, at: preambleSize, emptied: s.filesToEmpty(live)}
	if live[0] > 0 || len(w.emptied) > 1 {
		err := s.write(indexKind.file(number), func(out *bufio.Writer) error {
			w.out = out
			_, _ = out.Write(indexKind.preamble())
			for i := range queues {
				if err := w.rewrite(&queues[i]); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			err = s.openIndexFile(number)
		}
		if err != nil {
			return err
		}
	}
	for i := range queues {
		queues[i].adopt()
	}
	return nil
}

// filesToEmpty chooses among files with these live bytes. File zero is memory.
func (s *Store) filesToEmpty(live map[uint64]uint64) map[uint64]bool {
	emptied, moving := map[uint64]bool{0: true}, live[0]
	bySize := func(a, b uint64) int { return cmp.Or(cmp.Compare(live[a], live[b]), cmp.Compare(a, b)) }
	for _, number := range slices.SortedFunc(maps.Keys(live), bySize) {
		if number == 0 {
			continue
		}
		size := live[number]
		mostlyDead := 2*(size+preambleSize) < s.indexFile(number).size && moving < live[0]+8*smallIndexFile
		if mostlyDead || size < smallIndexFile && size <= 2*moving {
			emptied[number], moving = true, moving+size
		}
	}
	return emptied
}

type indexWriter struct {
	store      *Store
	out        *bufio.Writer
	number, at uint64
	emptied    map[uint64]bool

	queue      *queueAt
	open       block // Being filled.
	read, fill blockBuffer
}

// rewrite writes those of a queue's blocks that must move, joining neighbours.
func (w *indexWriter) rewrite(c *queueAt) error {
	old := c.blocks
	// Short blocks at the end are joined like the digits of a binary counter, so that a slow queue
	// has few blocks and each slot is written few times.
	joined, count := len(old), uint64(0)
	for ; joined > 0; joined-- {
		b := old[joined-1]
		if b.file != 0 && (b.count > count || b.count+count > blockSlots) {
			break
		}
		count += b.count
	}
	w.queue, c.blocks = c, make([]block, 0, len(old))
	for i, b := range old {
		if i >= joined || w.emptied[b.file] {
			slots, err := w.store.readBlock(c.queue.key, b, &w.read)
			if err == nil {
				w.add(b, slots)
				continue
			} else if !IsDamage(err) { // A damaged block stays where a repair will find it.
				return err
			}
		}
		w.finish()
		c.blocks = append(c.blocks, b)
	}
	w.finish()
	return nil
}

// add writes a block whole, with the previous one if both fit.
func (w *indexWriter) add(b block, slots []byte) {
	if w.open.count+b.count > blockSlots {
		w.finish()
	}
	if w.open.count == 0 {
		w.open = block{first: b.first, position: b.position, bytes: b.bytes, file: w.number, at: w.at}
	}
	copy(w.fill[w.open.count*slotSize:], slots)
	w.open.count += b.count
}

func (w *indexWriter) finish() {
	if w.open.count == 0 {
		return
	}
	slots := w.fill[:w.open.count*slotSize]
	_, _ = w.out.Write(be.AppendUint32(slots, blockCRC(w.queue.queue.key, w.open.first, slots)))
	w.queue.blocks = append(w.queue.blocks, w.open)
	w.at, w.open = w.at+w.open.storedSize(), block{}
}
