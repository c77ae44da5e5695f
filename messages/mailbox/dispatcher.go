package mailbox

import "sync"

const (
	maxIdleWorkers = 64
	// messagesPerTurn is how many messages an actor takes before it lets other goroutines run.
	messagesPerTurn = 300
)

// dispatcher runs mailboxes on lasting goroutines. protoactor's own starts one for every wake-up,
// and growing its stack costs more than most messages do.
type dispatcher struct {
	mu     sync.Mutex
	idle   []chan func() // The most recently used is last, so that its stack is still in cache.
	closed bool
}

func (d *dispatcher) Throughput() int { return messagesPerTurn }

func (d *dispatcher) Schedule(run func()) {
	d.mu.Lock()
	if len(d.idle) == 0 {
		d.mu.Unlock()
		go d.work(run)
		return
	}
	worker := d.idle[len(d.idle)-1]
	d.idle = d.idle[:len(d.idle)-1]
	d.mu.Unlock()
	worker <- run
}

func (d *dispatcher) work(run func()) {
	next := make(chan func(), 1)
	for ; run != nil; run = <-next {
		run()
		if !d.rest(next) {
			return
		}
	}
}

func (d *dispatcher) rest(worker chan func()) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed || len(d.idle) >= maxIdleWorkers {
		return false
	}
	d.idle = append(d.idle, worker)
	return true
}

func (d *dispatcher) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, worker := range d.idle {
		close(worker)
	}
	d.idle, d.closed = nil, true
}
