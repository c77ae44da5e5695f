package store

import (
	"bytes"
	"slices"
	"sort"
	"sync"

	"github.com/troupemq/troupe/messages"
)

const (
	// maxPostings bounds the postings in memory, and roughly those of one key file.
	maxPostings  = 4 << 20
	postingChunk = 4096
)

// posting says that an entry has a record with an ID or key of this hash.
type posting struct {
	entry uint64 // Its position or, in a sparse segment, the record's.
	hash  uint32
}

// eachKey calls use with a record's ID and each of its keys.
func eachKey(record messages.Record, use func(key []byte, isID bool)) {
	for name, value := range record.Properties().All() {
		switch string(name) {
		case messages.PropertyID:
			use(value, true)
		case messages.PropertyKeys:
			for len(value) > 0 {
				var key []byte
				if key, value, _ = bytes.Cut(value, []byte{' '}); len(key) > 0 {
					use(key, false)
				}
			}
		}
	}
}

func appendPostings(dst []posting, entry uint64, record messages.Record) []posting {
	eachKey(record, func(key []byte, _ bool) { dst = append(dst, posting{entry, checksum(key)}) })
	return dst
}

// keyTail is the postings of applied entries that no key file has yet. It only saves reading the log.
type keyTail struct {
	mu     sync.Mutex
	from   uint64      // The position of the first entry that it covers.
	chunks [][]posting // In order of entry. Postings once appended never change.
}

func (t *keyTail) add(entry uint64, postings []posting) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.chunks) > maxPostings/postingChunk {
		t.from, t.chunks = entry, nil
	}
	for len(postings) > 0 {
		if n := len(t.chunks); n == 0 {
			t.chunks = append(t.chunks, nil)
		} else if len(t.chunks[n-1]) == postingChunk {
			t.chunks = append(t.chunks, make([]posting, 0, postingChunk))
		}
		last := &t.chunks[len(t.chunks)-1]
		n := min(len(postings), postingChunk-len(*last))
		*last, postings = append(*last, postings[:n]...), postings[n:]
	}
}

// between returns the postings of entries in a range, and the position below which it has none.
func (t *keyTail) between(from, to uint64) (chunks [][]posting, covered uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, chunk := range t.chunks {
		above := func(position uint64) int {
			return sort.Search(len(chunk), func(i int) bool { return chunk[i].entry >= position })
		}
		if start, end := above(max(from, t.from)), above(to); start < end {
			chunks = append(chunks, chunk[start:end])
		}
	}
	return chunks, t.from
}

// forget drops the postings below a position.
func (t *keyTail) forget(below uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.from = max(t.from, below)
	t.chunks = slices.DeleteFunc(t.chunks, func(chunk []posting) bool { return chunk[len(chunk)-1].entry < below })
}

// postings returns those of a pinned segment from the start of an entry on, up to `to` or until there
// are many, and the position at which they end.
func (s *Store) postings(g *segment, from, to uint64) (chunks [][]posting, end uint64, err error) {
	if chunks, covered := s.keyTail.between(from, to); g.sparse == 0 && covered <= from {
		return chunks, to, nil
	} else if g.sparse == 0 && covered < to {
		to = covered
	}
	var read []posting
	for end = from; end < to && len(read) < maxPostings/2 && err == nil; {
		end, err = s.walk(g, end, min(to, end+pointStride), func(at place, record messages.Record) {
			read = appendPostings(read, at.entry, record)
		})
	}
	return [][]posting{read}, end, err
}
