package client

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"
)

// work is one handler goroutine of a SharedConsumer. Its messages share one context, so once that has been
// cancelled it hands over to a new goroutine. It takes the mutex itself.
func (t *tray) work(parent context.Context, handler Handler) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	var m *popped
	var err error
	defer func() {
		if m != nil {
			t.locked(func() { t.handled(m, err, time.Now()) })
			go t.work(parent, handler)
		}
	}()
	for {
		next, cancelled := t.next(ctx, cancel, m, err)
		if cancelled {
			return
		}
		if m = next; m == nil {
			return
		}
		err = errGoexit
		err = t.handle(ctx, m, handler)
	}
}

// next settles the last message and waits for another, under one lock, which it takes itself. It does
// neither if the context has been cancelled, and returns nil once the consumer is closing.
func (t *tray) next(ctx context.Context, cancel context.CancelCauseFunc, last *popped, err error) (m *popped, cancelled bool) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() != nil {
		return nil, true
	}
	if last != nil {
		t.handled(last, err, now)
	}
	for m = t.take(now); m == nil && !t.closing; m = t.take(time.Now()) {
		t.arrived.Wait()
	}
	if m != nil {
		m.cancel = cancel
		t.busy++
	}
	return m, false
}

func (t *tray) handled(m *popped, err error, now time.Time) {
	// The pace follows a slow handler at once, and a quick one by degrees.
	const smoothing = 8
	took := max(now.Sub(m.startedAt), 1)
	t.pace, m.cancel = max(took/2, t.pace+(took-t.pace)/smoothing, 1), nil
	if err == nil {
		t.settle(m, nil)
	} else {
		t.settle(m, failureOf(err))
	}
	if t.busy--; t.closing {
		t.notify()
	}
}

// handle needs no mutex.
func (t *tray) handle(ctx context.Context, m *popped, handler Handler) error {
	delivery, err := m.open()
	if err != nil {
		return err
	}
	return t.callHooked(ctx, delivery, t.settings.hooks, handler)
}

func (t *tray) callHooked(ctx context.Context, delivery *Delivery, hooks []ConsumeHook, handler Handler) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("panic: %v", reason)
			t.client.log().Error("a handler panicked", "topic", delivery.Topic, "reason", reason, "stack", string(debug.Stack()))
		}
	}()
	if len(hooks) == 0 {
		return handler(ctx, delivery)
	}
	ctx, end := hooks[0](ctx, delivery)
	if err = t.callHooked(ctx, delivery, hooks[1:], handler); end != nil {
		end(err)
	}
	return err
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
