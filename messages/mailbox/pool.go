package mailbox

import "sync"

const maxIdleWorkers = 64

// pool runs functions on lasting goroutines. protoactor starts one for every wake-up, and growing its
// stack costs more than most messages do.
type pool struct {
	mu     sync.Mutex
	idle   []chan func() // The most recently used is last, so that its stack is still in cache.
	closed bool
}

func (p *pool) start(run func()) {
	p.mu.Lock()
	if len(p.idle) == 0 {
		p.mu.Unlock()
		go p.work(run)
		return
	}
	worker := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	p.mu.Unlock()
	worker <- run
}

func (p *pool) work(run func()) {
	next := make(chan func(), 1)
	for ; run != nil; run = <-next {
		run()
		if !p.rest(next) {
			return
		}
	}
}

func (p *pool) rest(worker chan func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) >= maxIdleWorkers {
		return false
	}
	p.idle = append(p.idle, worker)
	return true
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, worker := range p.idle {
		close(worker)
	}
	p.idle, p.closed = nil, true
}

// Start runs work on a goroutine of its own, whose stack has already grown.
func (s *System) Start(work func()) { s.dispatcher.pool.start(work) }
