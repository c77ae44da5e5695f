package store

import (
	"hash/crc32"
	"sync"

	"github.com/troupemq/troupe/store/disk"
)

// indexFile holds blocks of any queues. A checkpoint writes it whole; only a repair changes it.
//
//	preamble 16, then for each block: slots of 20, CRC 4
//
// The CRC also covers the block's queue and first offset, so a block is never taken for another.
type indexFile struct {
	file disk.File // Nil if it is missing.
	size uint64
}

func (f *indexFile) close() {
	if f.file != nil {
		_ = f.file.Close() // It was synced when it was written.
	}
}

func (b *block) storedSize() uint64 { return b.count*slotSize + crc32.Size }

func blockCRC(key QueueKey, first uint64, slots []byte) uint32 {
	var owner [20]byte
	be.PutUint64(owner[:], key.TopicID)
	be.PutUint32(owner[8:], key.Queue)
	be.PutUint64(owner[12:], first)
	return crc32.Update(checksum(owner[:]), castagnoli, slots)
}

type blockBuffer [blockBytes + crc32.Size]byte

var blockBuffers = sync.Pool{New: func() any { return new(blockBuffer) }}

func (s *Store) indexFile(number uint64) *indexFile {
	s.queuesMu.RLock()
	defer s.queuesMu.RUnlock()
	return s.indexFiles[number]
}

// openIndexFile makes a file's blocks readable. If it is missing they are all damaged.
func (s *Store) openIndexFile(number uint64) error {
	f := &indexFile{}
	file, size, err := s.open(indexKind.file(number))
	if err == nil {
		head := make([]byte, preambleSize)
		_, _ = file.ReadAt(head, 0) // Blocks have their own checksums, so only a newer version matters.
		err = indexKind.check(s.path(indexKind.file(number)), head)
		f.size = uint64(size)
		f.file = file
	}
	if err != nil && !IsDamage(err) {
		f.close()
		return err
	}
	s.queuesMu.Lock()
	defer s.queuesMu.Unlock()
	if old := s.indexFiles[number]; old != nil {
		old.close()
	}
	s.indexFiles[number] = f
	return nil
}

// readBlock returns a block's verified slots, which may be in the buffer.
func (s *Store) readBlock(key QueueKey, b block, buffer *blockBuffer) ([]byte, error) {
	if s.closed.Load() {
		return nil, ErrClosed
	}
	if b.file == 0 {
		return b.slots, nil
	}
	reason := fileMissing
	if f := s.indexFile(b.file); f != nil && f.file != nil {
		data := buffer[:b.storedSize()]
		slots := data[:b.count*slotSize]
		if _, err := f.file.ReadAt(data, int64(b.at)); s.closed.Load() {
			return nil, ErrClosed
		} else if err != nil {
			reason = "a block cannot be read: " + err.Error()
		} else if be.Uint32(data[len(slots):]) != blockCRC(key, b.first, slots) {
			reason = "a block fails its checksum"
		} else {
			return slots, nil
		}
	}
	return nil, &DamageError{s.path(indexKind.file(b.file)), b.at, reason}
}

// useBlock calls use with the block that has an offset, unless the queue ends before it.
func (s *Store) useBlock(q *queue, offset uint64, use func(b block, slots []byte)) error {
	if s.closed.Load() {
		return ErrClosed
	}
	buffer := blockBuffers.Get().(*blockBuffer)
	defer blockBuffers.Put(buffer)
	var failed block
	var failure error
	for {
		b, err := q.find(offset)
		if err != nil || b.count == 0 {
			return err
		}
		if failure != nil && b.file == failed.file { // Otherwise a checkpoint moved the block meanwhile.
			return failure
		}
		slots, err := s.readBlock(q.key, b, buffer)
		if err == nil {
			use(b, slots)
			return nil
		}
		failed, failure = b, err
	}
}
