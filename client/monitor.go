package client

import (
	"context"
	"sync"
	"time"
)

// monitor is the mutex that a consumer's actors, handlers and callers share, with a way to wait for what it guards.
type monitor struct {
	mu sync.Mutex
	// changed is made only while someone waits.
	changed chan struct{}
}

// locked runs change under the mutex, which an actor's panic then cannot leave locked.
func (m *monitor) locked(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// notify has those who await look again. It needs the mutex.
func (m *monitor) notify() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// await waits until done, which runs under the mutex, is true. It takes the mutex itself.
func (m *monitor) await(ctx context.Context, done func() bool) error {
	next := func() <-chan struct{} {
		m.mu.Lock()
		defer m.mu.Unlock()
		if done() {
			return nil
		}
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		return m.changed
	}
	for changed := next(); changed != nil; changed = next() {
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// awaitFor is await for a caller that goes on either way.
func (m *monitor) awaitFor(limit time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_ = m.await(ctx, done)
}
