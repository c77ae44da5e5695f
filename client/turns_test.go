package client_test

import (
	"sync/atomic"
	"testing"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/messages"
)

func TestManyQueuesTakeTurnsToPull(t *testing.T) {
	t.Parallel()
	const queues, limit = 1200, 512
	broker, c := setUp(t, queues)
	var sends []*client.Pending
	for n := range 2 * queues {
		sends = append(sends, c.SendAsync(t.Context(), "orders", numbered(n), client.WithQueue(n%queues)))
	}
	waitAll(t, sends)

	// The first pulls are lost, and so stay in flight until the connection breaks.
	var lost, beats atomic.Int32
	var healed atomic.Bool
	losing := relay{request: func(_ string, request *messages.Request) *messages.Reply {
		if request.GetPull() != nil && !healed.Load() {
			lost.Add(1)
			return swallow
		}
		if request.GetHeartbeat() != nil && lost.Load() >= limit {
			beats.Add(1)
		}
		return nil
	}}
	var seen tally
	k := join(t, dial(t, broker.Addr(), losing.option()), seen.handle, client.WithPullBatch(1))
	await(t, "a second has passed", func() bool { return beats.Load() >= 2 })
	if got := lost.Load(); got != limit {
		t.Fatalf("%d pulls went out at once, not %d", got, limit)
	}
	healed.Store(true)
	broker.Restart()
	seen.await(t, 2*queues)
	awaitIdle(t, k)

	// Every queue has a pull parked now, and none of those holds a turn.
	sendRange(t, c, 2*queues, 3*queues)
	seen.await(t, 3*queues)
	expect(t, seen.sorted(), span(0, 3*queues))
}
