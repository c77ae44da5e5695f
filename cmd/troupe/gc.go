package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// minGarbage is how much may be allocated between collections, however small the live heap is. A broker's
	// is a few MiB, so by default the collector would run after every few thousand messages.
	minGarbage = 32 << 20
	// smallestHeap is the size below which the runtime does not scale its goal.
	smallestHeap = 4 << 20
)

// paceCollector sets the collector's goal now and after each collection, unless GOGC has.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(100, 100*minGarbage/max(live[0].Value.Uint64(), smallestHeap))))
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceCollector() }, struct{}{})
}
