package store

import (
	"sync"
	"time"

	"github.com/bits-and-blooms/bitset"
)

const (
	// warmChunk is the unit in which a segment is brought into memory.
	warmChunk = 64 << 10
	// warmFor is how long the system is trusted to keep it there. A wrong guess costs only a page fault.
	warmFor = 2 * time.Second
)

// warmth remembers which chunks of a file were fetched lately. The records of many queues lie side by side,
// and would otherwise cost a system call each.
type warmth struct {
	mu     sync.Mutex
	since  time.Time
	chunks bitset.BitSet
}

// ensure calls fetch with the chunks that hold a range of the file, unless they are all warm.
func (w *warmth) ensure(from, to int64, fetch func(from, to int64)) {
	first, end := uint(from/warmChunk), uint((to+warmChunk-1)/warmChunk)
	w.mu.Lock()
	if time.Since(w.since) > warmFor {
		w.since = time.Now()
		w.chunks.ClearAll()
	}
	for first < end && w.chunks.Test(first) {
		first++
	}
	if w.mu.Unlock(); first >= end {
		return
	}
	fetch(int64(first)*warmChunk, int64(end)*warmChunk)
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; first < end; first++ {
		w.chunks.Set(first)
	}
}
