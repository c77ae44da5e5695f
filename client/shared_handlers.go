package client

import (
	"context"
	"fmt"
	"time"
)

// handful is the messages of one call of a handler, and what came of it.
type handful struct {
	messages   []*popped
	deliveries []*Delivery
	finished   int
	err        error
}

// work is one handler goroutine of a SharedConsumer. Its messages share one context, so once that has been
// cancelled it hands over to a new goroutine. It takes the mutex itself.
func (t *tray) work(parent context.Context, code *application) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	var h handful
	defer func() {
		if len(h.messages) > 0 {
			t.locked(func() { t.handled(&h, time.Now()) })
			go t.work(parent, code)
		}
	}()
	for t.next(ctx, cancel, &h) {
		h.finished, h.err = 0, errGoexit
		h.finished, h.err = h.handle(ctx, code)
	}
}

// next settles the last messages and waits for others, under one lock, which it takes itself. It does
// neither if the context has been cancelled, and finds none once the consumer is closing.
func (t *tray) next(ctx context.Context, cancel context.CancelCauseFunc, h *handful) (found bool) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	if len(h.messages) > 0 {
		t.handled(h, now)
	}
	for t.fill(h, now); len(h.messages) == 0; t.fill(h, time.Now()) {
		if t.closing {
			return false
		}
		t.arrived.Wait()
	}
	for _, m := range h.messages {
		m.cancel = cancel
	}
	t.busy++
	return true
}

// fill takes ready messages for as long as they are of one queue, and in its order.
func (t *tray) fill(h *handful, now time.Time) {
	for len(h.messages) < t.batchSize && len(t.ready) > 0 {
		if count, next := len(h.messages), t.ready[0]; count > 0 && (next.name != h.messages[0].name || next.offset <= h.messages[count-1].offset) {
			return
		}
		if m := t.takeFirst(now); m != nil {
			h.messages = append(h.messages, m)
		}
	}
}

func (t *tray) handled(h *handful, now time.Time) {
	// The pace follows a slow handler at once, and a quick one by degrees.
	const smoothing = 8
	took := max(now.Sub(h.messages[0].startedAt), 1)
	t.pace = max(took/2, t.pace+(took-t.pace)/smoothing, 1)
	var f *failure
	if h.err != nil {
		f = failureOf(h.err)
	}
	failed := countFailed(len(h.messages)-h.finished, f, t.settings.order != unordered)
	for i, m := range h.messages {
		switch m.cancel = nil; {
		case i < h.finished:
			t.settle(m, nil)
		case i < h.finished+failed:
			t.settle(m, f)
		default:
			t.giveBack(m)
			t.ring()
		}
	}
	clear(h.messages)
	h.messages = h.messages[:0]
	if t.busy--; t.closing {
		t.notify()
	}
}

// handle stops short of a message that cannot be read, unless that is the first. It needs no mutex.
func (h *handful) handle(ctx context.Context, code *application) (finished int, err error) {
	defer func() { clear(h.deliveries) }()
	h.deliveries = h.deliveries[:0]
	for _, m := range h.messages {
		delivery, unreadable := m.open()
		if err = unreadable; err != nil {
			break
		}
		h.deliveries = append(h.deliveries, delivery)
	}
	if len(h.deliveries) == 0 {
		return 0, err
	}
	return code.handle(ctx, h.deliveries)
}

// timeOut fails a message that has been out for too long. A handler that keeps a key's order is only
// cancelled, since the next delivery must not overtake it.
func (t *tray) timeOut(m *popped) {
	cause := fmt.Errorf("the handler %w after %v", ErrTimeout, t.settings.handlerTimeout)
	if m.cancel != nil {
		m.cancel(cause)
	}
	if m.cancel == nil || t.settings.order == unordered {
		t.settle(m, failureOf(cause))
	}
}
