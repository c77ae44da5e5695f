package client

import (
	"math/rand/v2"
	"slices"
)

const (
	// maxRun is how many sends a queue can be ahead of another.
	maxRun = 256
	// exactSends are dealt singly, so that small jobs are spread exactly. From then on each runGrowth sends
	// lengthen the runs by one.
	exactSends = 1024
	runGrowth  = 64
	// maxRunBytes ends a turn early, since large messages gain more from queues working side by side.
	maxRunBytes = 256 << 10
)

// dealer is round robin. A request costs far more than a message in it, so the sends that the Producer takes
// together stay on one queue, until that is a whole run ahead of another. The order never changes, so that the next
// queue is the least likely to have a request in flight.
type dealer struct {
	queues []int
	// counts has each queue's sends. None may pass limit, which is renewed for each round.
	counts []int
	limit  int
	// turn is an index of queues. It starts at random, so that short-lived producers do not all use one queue.
	turn, turnsLeft int
	// take and bytes describe the current turn.
	take  uint64
	bytes int
	dealt int
}

func (d *dealer) use(queues []int) {
	if !slices.Equal(d.queues, queues) {
		*d = dealer{queues: queues, counts: make([]int, len(queues)), turn: rand.IntN(max(len(queues), 1)), dealt: d.dealt}
	}
}

// deal returns the queue for a send of this size that came with the given take.
func (d *dealer) deal(take uint64, size int) int {
	for take != d.take || d.bytes >= maxRunBytes || d.counts[d.turn] >= d.limit {
		if d.turnsLeft == 0 {
			d.turnsLeft, d.limit = len(d.queues), slices.Min(d.counts)+min(maxRun, 1+max(d.dealt-exactSends, 0)/runGrowth)
		}
		d.turn, d.turnsLeft, d.take, d.bytes = (d.turn+1)%len(d.queues), d.turnsLeft-1, take, 0
	}
	d.counts[d.turn]++
	d.bytes, d.dealt = d.bytes+size, min(d.dealt+1, exactSends+maxRun*runGrowth)
	return d.queues[d.turn]
}
