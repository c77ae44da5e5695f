package rocketmq

import (
	"context"
	"time"

	"github.com/troupemq/troupe/messages"
)

const (
	pollMs    = 50_000
	pollPause = 500 * time.Millisecond
	// maxWatchers leaves room for every consumer group of a connection, and as many producer groups.
	maxWatchers = 2 * maxGroups
)

type watcherName struct{ kind, subject string }

// watcher is a goroutine that keeps a request parked on the client's behalf.
type watcher struct{ stop context.CancelFunc }

// watch starts a watcher, unless it is running.
func (s *session) watch(name watcherName, run func(context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[name] == nil && len(s.watchers) < maxWatchers {
		ctx, stop := context.WithCancel(s.ctx)
		s.watchers[name] = &watcher{stop}
		s.socket.Go(func() { run(ctx) })
	}
}

func (s *session) unwatch(name watcherName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if running := s.watchers[name]; running != nil {
		running.stop()
		delete(s.watchers, name)
	}
}

// poll repeats a request that parks, until the context ends or the request fails for good.
func (s *session) poll(ctx context.Context, next func() *messages.Request, use func(*messages.Reply)) {
	for ctx.Err() == nil {
		request := next()
		cancellation := request.Cancellation()
		reply, err := s.askUntil(ctx, request)
		switch code := messages.CodeOf(err); {
		case err == nil:
			use(reply)
		case ctx.Err() != nil && cancellation != nil:
			s.tell(cancellation)
		case code == messages.Code_CODE_BAD_NAME || code == messages.Code_CODE_FORBIDDEN:
			return
		default:
			pause(ctx, pollPause)
		}
	}
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
