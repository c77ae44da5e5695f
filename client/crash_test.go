package client_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/messages/mailbox"
)

// crashes panics in one of every so many messages of an actor kind, and counts that.
type crashes struct {
	kind  string
	oneIn int
	mu    sync.Mutex
	count int
	dice  *rand.Rand
}

func (c *crashes) intercept(kind string, _ proto.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kind == c.kind && c.dice.IntN(c.oneIn) == 0 {
		c.count++
		panic("injected")
	}
}

func (c *crashes) enough() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count >= 30
}

func TestAnyActorMayPanicAtAnyMessage(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Producer", "Rebalancer", "ProcessQueue"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			broker, healthy := setUp(t, 4)
			injected := &crashes{kind: kind, oneIn: 6, dice: rand.New(rand.NewPCG(1, 2))}
			c := dialContext(mailbox.WithIntercept(t.Context(), injected.intercept), t, broker.Addr())
			var seen tally
			handle := func(ctx context.Context, d *client.Delivery) error {
				if numberOf(d)%10 == 0 && d.Attempt == 1 {
					return client.RetryAfter(time.Millisecond, errDeclined)
				}
				return seen.handle(ctx, d)
			}
			k, sent := join(t, c, handle), 0
			for ; sent < 1000 || !injected.enough(); sent += 100 {
				sendRange(t, c, sent, sent+100, client.WithQueue(sent/100%4))
				if sent%300 == 0 {
					next := join(t, c, handle)
					check(t, k.Close())
					k = next
				}
			}
			seen.await(t, sent)
			check(t, c.Close())
			expect(t, seen.sorted(), span(0, sent))
			expect(t, leftOver(t, healthy), nil)
			last := map[int]int{}
			for _, d := range readAll(t, healthy, "orders") {
				if numberOf(d) < last[d.Queue] {
					t.Fatalf("message %d is stored after %d", numberOf(d), last[d.Queue])
				}
				last[d.Queue] = numberOf(d) + 1
			}
		})
	}
}

func TestFlakyNetworkLosesNothing(t *testing.T) {
	t.Parallel()
	broker, c := setUp(t, 4)
	var flaky network
	var seen tally
	for range 2 {
		join(t, dial(t, broker.Addr(), flaky.option()), seen.handle)
	}
	stop := every(20*time.Millisecond, func() { flaky.cut(false) })
	for n := 0; n < 3000; n += 10 {
		sendRange(t, c, n, n+10)
	}
	stop()
	await(t, "every message is handled", func() bool { return len(slices.Compact(seen.sorted())) == 3000 })
}

// It is not parallel, since it counts the whole process's goroutines and descriptors.
func TestThousandStartsAndStopsLeaveNothing(t *testing.T) {
	broker, c := setUp(t, 2)
	descriptors := func() int {
		entries, _ := os.ReadDir("/proc/self/fd") // Elsewhere only goroutines are counted.
		return len(entries)
	}
	cycle := func(n int) {
		var unreachable network
		if n%4 == 3 {
			unreachable.cut(true)
			if _, err := client.Dial(t.Context(), broker.Addr(), unreachable.option(), client.WithTimeout(time.Millisecond)); err == nil {
				t.Fatal("dialling succeeded without a network")
			}
			return
		}
		visitor, err := client.Dial(t.Context(), broker.Addr(), client.WithTimeout(patience))
		check(t, err)
		if _, err := visitor.NewConsumer(client.Group("bad name")); !errors.Is(err, client.ErrBadName) {
			t.Fatalf("a bad group: %v", err)
		}
		var seen tally
		join(t, visitor, seen.handle, client.WithHandlers(2))
		if n%4 == 0 { // The others close in the middle of starting.
			send(t, visitor, "orders", numbered(n))
			seen.await(t, 1)
		}
		check(t, visitor.Close())
	}
	cycle(0)
	// The broker keeps up to 64 idle goroutines for its actors.
	goroutines, files := runtime.NumGoroutine()+64, descriptors()
	for n := range 1000 {
		cycle(n)
	}
	await(t, "goroutines and descriptors are back to where they were", func() bool {
		return runtime.NumGoroutine() <= goroutines && descriptors() <= files+2
	})
	expect(t, leftOver(t, c), nil)
}
