package store

import (
	"errors"
	"math/bits"
)

// A key file has the postings of part of one segment, in buckets chosen by the top bits of the hash.
// It is named by its first position, and the next starts where it ends.
//
//	header:    preamble 16, first position 8, end position 8, sparse segment or zero 8, bucket bits 4, CRC 4
//	directory: for each bucket: first posting 4, postings 4, their CRC 4, CRC 4
//	postings:  hash 4, position 8
const (
	keysHeaderSize, bucketSize, postingSize = 48, 16, 12
	bucketPostings                          = 1024

	// keyBudget bounds the log that one checkpoint indexes, so that a rebuild does not hold it up.
	keyBudget = 1 << 30
)

func encodeKeys(g *segment, from, to uint64, chunks [][]posting) []byte {
	count := 0
	for _, chunk := range chunks {
		count += len(chunk)
	}
	width := bits.Len(uint(count / bucketPostings))
	next := make([]int, 1<<width+1)
	for _, chunk := range chunks {
		for _, p := range chunk {
			next[p.hash>>(32-width)+1]++
		}
	}
	for i := 1; i < len(next); i++ {
		next[i] += next[i-1]
	}
	postingsAt := keysHeaderSize + bucketSize<<width
	data := make([]byte, postingsAt+count*postingSize)
	postings := data[postingsAt:]
	for _, chunk := range chunks {
		for _, p := range chunk {
			at := &next[p.hash>>(32-width)]
			be.PutUint32(postings[*at*postingSize:], p.hash)
			be.PutUint64(postings[*at*postingSize+4:], p.entry)
			*at++
		}
	}
	copy(data, seal(be.AppendUint32(appendNumbers(keysKind.preamble(), from, to, g.sparse), uint32(width))))
	first := 0
	for i, end := range next[:1<<width] {
		bucket := be.AppendUint32(be.AppendUint32(data[keysHeaderSize+i*bucketSize:][:0], uint32(first)), uint32(end-first))
		seal(be.AppendUint32(bucket, checksum(postings[first*postingSize:end*postingSize])))
		first = end
	}
	return data
}

// searchKeys returns the positions with this hash in the key file that starts at `from`, and where the
// file ends. It reports false if the file is missing or wrong.
func (f folder) searchKeys(g *segment, from uint64, hash uint32) (entries []uint64, end uint64, ok bool) {
	file, size, err := f.open(keysKind.file(from))
	if err != nil {
		return nil, 0, false
	}
	defer func() { _ = file.Close() }()
	read := func(at, length int64) []byte {
		if at+length > size {
			return nil
		}
		data := make([]byte, length)
		if _, err := file.ReadAt(data, at); err != nil {
			return nil
		}
		return data
	}
	head := read(0, keysHeaderSize)
	if !sealed(head) || keysKind.check("", head) != nil || be.Uint64(head[16:]) != from || be.Uint64(head[32:]) != g.sparse {
		return nil, 0, false
	}
	end, width := be.Uint64(head[24:]), min(be.Uint32(head[40:]), 32)
	bucket := read(keysHeaderSize+int64(hash>>(32-width))*bucketSize, bucketSize)
	if !sealed(bucket) || end <= from {
		return nil, 0, false
	}
	postings := read(keysHeaderSize+int64(bucketSize)<<width+int64(be.Uint32(bucket))*postingSize, int64(be.Uint32(bucket[4:]))*postingSize)
	if postings == nil || checksum(postings) != be.Uint32(bucket[8:]) {
		return nil, 0, false
	}
	for ; len(postings) > 0; postings = postings[postingSize:] {
		if be.Uint32(postings) == hash {
			entries = append(entries, be.Uint64(postings[4:]))
		}
	}
	return entries, end, true
}

// indexKeys writes the key files that are due below the newest checkpoint.
func (s *Store) indexKeys() (err error) {
	l, unpin := s.pinAll()
	defer unpin()
	budget := int64(keyBudget)
	for i := len(l.segments) - 1; i >= 0 && budget > 0; i-- { // Newest first, to empty the tail.
		err = errors.Join(err, s.indexSegmentKeys(l.segments[i], &budget))
	}
	if last := l.last(); last != nil {
		s.keyTail.forget(min(last.keyed, s.Checkpointed().End))
	}
	return err
}

// indexSegmentKeys needs upkeepMu.
func (s *Store) indexSegmentKeys(g *segment, budget *int64) error {
	to := min(g.end.Load(), s.Checkpointed().End)
	growing := to < g.end.Load() || g == s.layout.Load().last()
	for g.keyed = max(g.keyed, g.base); g.keyed < to && *budget > 0; {
		if _, end, ok := s.searchKeys(g, g.keyed, 0); ok {
			g.keyed = end
			continue
		}
		if growing && int64(to-g.keyed) < s.segmentSize/32 {
			break // Too little for a file of its own.
		}
		chunks, end, err := s.postings(g, g.keyed, to)
		if err == nil { // Later files may not start where this one ends.
			err = s.removeKeyFiles(func(from uint64) bool { return g.keyed < from && from < end })
		}
		if err == nil {
			err = s.writeBytes(keysKind.file(g.keyed), encodeKeys(g, g.keyed, end, chunks))
		}
		if err != nil {
			return err
		}
		*budget, g.keyed = *budget-min(int64(end-g.keyed), g.size.Load()), end
	}
	return nil
}

// rebuildKeys replaces a segment's missing key files, and the damaged one that starts at a position.
func (s *Store) rebuildKeys(g *segment, damaged uint64) error {
	return s.upkeep(func() error {
		if s.layout.Load().holder(g.base) != g {
			return nil
		}
		budget := g.size.Load()
		g.keyed = 0
		return errors.Join(s.remove(keysKind.file(damaged)), s.indexSegmentKeys(g, &budget))
	})
}

func (s *Store) removeKeyFiles(unwanted func(from uint64) bool) error {
	names, err := s.list()
	for _, from := range keysKind.numbers(names) {
		if unwanted(from) {
			err = errors.Join(err, s.remove(keysKind.file(from)))
		}
	}
	return err
}
