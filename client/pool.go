package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/compress"
)

// pool is the goroutines that run a consumer's handler.
type pool struct {
	board *board
	// ctx has the values of Run's context, and not its end.
	ctx context.Context
	application
	// running counts the workers that have been neither ended nor abandoned.
	running sync.WaitGroup
}

// worker is one goroutine of the pool. It keeps one context until that is cancelled, and the Rebalancer
// checks how long it has been busy, so a message needs neither a context nor a timer.
type worker struct {
	pool       *pool
	deliveries []*Delivery

	// The board's mutex guards the rest, which only the worker's goroutine may also read without it
	// up to startedAt.
	ctx       context.Context
	cancel    context.CancelCauseFunc
	slots     []*slot
	attempts  []int
	startedAt time.Time
	// interrupted says that the consumer cancelled the handler through no fault of the message.
	interrupted, lingers, abandoned bool
}

// startWorker needs the board's mutex.
func (p *pool) startWorker() {
	w := &worker{pool: p}
	p.board.workers[w] = struct{}{}
	p.running.Add(1)
	go w.run()
}

func (w *worker) run() {
	b := w.pool.board
	finished, failure := 0, (*failure)(nil)
	exited := true
	defer func() {
		if exited { // The handler called runtime.Goexit, as a test's Fatal does.
			b.locked(func() {
				w.abandon(errGoexit)
				w.settle(0, nil)
			})
		}
	}()
	for w.turn(finished, failure) {
		finished, failure = w.handle()
	}
	exited = false
}

// turn settles the last messages and waits for the next, under one lock. It returns false at the end.
func (w *worker) turn(finished int, f *failure) bool {
	b, now := w.pool.board, time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if w.settle(finished, f); w.abandoned {
		return false
	}
	for w.slots = b.take(w.slots, w.pool.batchSize, now); len(w.slots) == 0; w.slots = b.take(w.slots, w.pool.batchSize, now) {
		if b.closing {
			w.retire()
			return false
		}
		b.awaitWork()
		now = time.Now()
	}
	if w.ctx == nil {
		w.ctx, w.cancel = context.WithCancelCause(w.pool.ctx)
	}
	w.startedAt, w.attempts = now, w.attempts[:0]
	for _, s := range w.slots {
		w.attempts = append(w.attempts, int(s.deliveries))
	}
	b.wake()
	return true
}

func (w *worker) retire() {
	delete(w.pool.board.workers, w)
	w.pool.running.Done()
}

func (w *worker) settle(finished int, f *failure) {
	b := w.pool.board
	if len(w.slots) == 0 {
		return
	}
	if w.lingers {
		name := w.slots[0].window.name
		if b.lingering[name]--; b.lingering[name] == 0 {
			delete(b.lingering, name)
		}
		b.unstall()
	}
	if w.interrupted {
		f = nil
	}
	if !w.abandoned {
		b.settle(w.slots, finished, f)
	}
	if w.cancel == nil {
		w.ctx = nil
	}
	clear(w.slots)
	w.slots, w.interrupted, w.lingers = w.slots[:0], false, false
}

// settle finishes the first slots and fails the others. With no failure it puts them back uncounted.
func (b *board) settle(slots []*slot, finished int, f *failure) {
	b.succeeded += uint64(finished)
	for _, s := range slots[:finished] {
		b.finish(s)
	}
	failed := slots[finished:][:countFailed(len(slots)-finished, f, b.ordered())]
	for _, s := range slices.Backward(slots[finished+len(failed):]) {
		b.putBack(s)
	}
	for _, s := range failed {
		b.fail(s, f)
	}
}

// handle runs the handler. It returns a failure if and only if the first unfinished message failed.
func (w *worker) handle() (finished int, f *failure) {
	defer func() { clear(w.deliveries) }()
	w.deliveries = w.deliveries[:0]
	var err error
	for i, s := range w.slots {
		delivery, unreadable := s.open(w.attempts[i])
		if err = unreadable; err != nil {
			break
		}
		w.deliveries = append(w.deliveries, delivery)
	}
	if len(w.deliveries) > 0 {
		finished, err = w.pool.handle(w.ctx, w.deliveries)
	}
	if err == nil {
		return finished, nil
	}
	w.pool.board.logUnretried(w.slots[finished], err)
	return finished, failureOf(err)
}

// open returns the delivery for an attempt. The slot's own is used only once, since a handler that
// was abandoned may still be reading it.
func (s *slot) open(failedHere int) (*Delivery, error) {
	d := &s.delivery
	body, err := compress.Unpack(d.record.Body(), d.record.Flags())
	if err != nil {
		return nil, Permanent(err)
	}
	// An inflated body also goes in a copy, so that the window does not keep it.
	if failedHere > 0 || d.record.Flags()&messages.FlagCompressed != 0 {
		again := *d
		again.Body, again.Attempt = body, int(s.failedBefore())+failedHere+1
		d = &again
	}
	return d, nil
}

// logUnretried reports a failure that nothing else will remember. It needs no mutex.
func (b *board) logUnretried(s *slot, err error) {
	if !b.clustered {
		b.log.Error("a message failed, and without a group it is not retried",
			"topic", s.window.name.topic, "queue", s.window.name.queue, "offset", s.offset, "error", err)
	}
}

// stop cancels the running handler. The worker makes a new context for the next.
func (w *worker) stop(cause error) {
	if w.cancel != nil {
		w.cancel(cause)
		w.cancel = nil
	}
}

// abandon fails the messages of a handler that will not be waited for, and replaces its worker.
func (w *worker) abandon(cause error) {
	b := w.pool.board
	if w.abandoned {
		return
	}
	w.stop(cause)
	w.abandoned = true
	b.settle(w.slots, 0, failureOf(cause))
	if !b.closing {
		w.pool.startWorker()
	}
	w.retire()
	b.wake()
}

// interruptHandlers cancels the handlers that run for a window whose lease is ending.
func (b *board) interruptHandlers(window *window, cause error) {
	if window.out == 0 {
		return
	}
	for w := range b.workers {
		if len(w.slots) > 0 && w.slots[0].window == window {
			w.stop(cause)
			if w.interrupted = true; b.ordered() && !w.lingers {
				w.lingers = true
				b.lingering[window.name]++
			}
		}
	}
}

// superviseHandlers cancels the handlers that have run too long, or whose leases may have ended unheard of.
func (b *board) superviseHandlers(now time.Time) {
	limit := b.settings.handlerTimeout
	for w := range b.workers {
		switch {
		case len(w.slots) == 0:
		case now.Sub(w.startedAt) > limit:
			if cause := fmt.Errorf("the handler %w after %v", ErrTimeout, limit); b.ordered() {
				w.stop(cause)
			} else {
				w.abandon(cause)
			}
		case !w.slots[0].window.share.trusted(now):
			w.stop(ErrLeaseLost)
			w.interrupted = true
		}
	}
}
