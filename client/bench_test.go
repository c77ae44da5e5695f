package client_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/messages/mailbox"
)

// These run the broker, with asynchronous flushing, in the same process, so they count its time and
// allocations too.

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s") }

func BenchmarkSend(b *testing.B) {
	for _, size := range []int{128, 1024} {
		for _, senders := range []int{1, 64, 256} {
			b.Run(fmt.Sprintf("%dB/%dsenders", size, senders), func(b *testing.B) {
				_, c := setUp(b, 8)
				message := client.Message{Body: make([]byte, size)}
				var sent atomic.Int64
				var running sync.WaitGroup
				b.ResetTimer()
				for range senders {
					running.Go(func() {
						for ctx := b.Context(); sent.Add(1) <= int64(b.N); {
							if _, err := c.Send(ctx, "orders", message); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				running.Wait()
				reportRate(b)
			})
		}
	}
}

func pipeline(b *testing.B, c *client.Client, size, inFlight int) {
	ctx, message, ring := b.Context(), client.Message{Body: make([]byte, size)}, make([]*client.Pending, inFlight)
	for n := range b.N + inFlight {
		if oldest := ring[n%inFlight]; oldest != nil {
			if _, err := oldest.Wait(ctx); err != nil {
				b.Fatal(err)
			}
		}
		if n < b.N {
			ring[n%inFlight] = c.SendAsync(ctx, "orders", message)
		}
	}
}

func BenchmarkSendAsync(b *testing.B) {
	for _, shape := range [][3]int{{128, 64, 8}, {1024, 64, 8}, {128, 4096, 8}, {1024, 4096, 8}, {128, 4096, 10_000}} {
		b.Run(fmt.Sprintf("%dB/%dinflight/%dqueues", shape[0], shape[1], shape[2]), func(b *testing.B) {
			_, c := setUp(b, shape[2])
			b.ResetTimer()
			pipeline(b, c, shape[0], shape[1])
			reportRate(b)
		})
	}
}

func BenchmarkConsume(b *testing.B) {
	for _, shape := range [][2]int{{128, 8}, {1024, 8}, {128, 10_000}} {
		b.Run(fmt.Sprintf("%dB/%dqueues", shape[0], shape[1]), func(b *testing.B) {
			_, c := setUp(b, shape[1])
			pipeline(b, c, shape[0], 50_000)
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			var handled atomic.Int64
			b.ResetTimer()
			check(b, c.Consume(ctx, "orders", client.Group("billing"), func(context.Context, *client.Delivery) error {
				if handled.Add(1) == int64(b.N) {
					cancel()
				}
				return nil
			}))
			reportRate(b)
		})
	}
}

// timeEach reports the median and the worst of the times that a situation returns.
func timeEach(b *testing.B, situation func(round int) time.Duration) {
	var times []time.Duration
	for b.Loop() {
		times = append(times, situation(len(times)))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "worst-ms")
}

func timed(event func()) time.Duration {
	start := time.Now()
	event()
	return time.Since(start)
}

// BenchmarkHandover times how long it takes, under 10,000 messages a second, until queues have a new owner.
func BenchmarkHandover(b *testing.B) {
	for _, event := range []string{"join", "leave", "kill", "freeze"} {
		b.Run(event, func(b *testing.B) {
			broker, c := setUp(b, 8)
			defer every(time.Millisecond, func() {
				for range 10 {
					c.SendAsync(b.Context(), "orders", numbered(0))
				}
			})()
			ignore := func(context.Context, *client.Delivery) error { return nil }
			stayer := join(b, c, ignore)
			timeEach(b, func(int) time.Duration {
				var wire network
				visitor := dial(b, broker.Addr(), wire.option())
				var k *client.Consumer
				took := timed(func() {
					k = join(b, visitor, ignore)
					awaitQueues(b, k, 4)
				})
				leaving := timed(func() {
					switch event {
					case "kill":
						wire.cut(true)
					case "freeze":
						wire.lose(true, true)
					default:
						check(b, k.Close())
					}
					awaitQueues(b, stayer, 8)
				})
				wire.cut(false)
				_ = visitor.Close() // One that has lost its queues says so.
				if event == "join" {
					return took
				}
				return leaving
			})
		})
	}
}

// BenchmarkFirstMessage times an event until a waiting consumer has handled a message sent after it.
func BenchmarkFirstMessage(b *testing.B) {
	for _, event := range []string{"broker-restarted", "topic-created", "queue-added"} {
		b.Run(event, func(b *testing.B) {
			broker, c := setUp(b, 1)
			arrived := make(chan struct{}, 1)
			k := join(b, dial(b, broker.Addr()), func(context.Context, *client.Delivery) error {
				arrived <- struct{}{}
				return nil
			})
			timeEach(b, func(round int) time.Duration {
				topic, queue := "orders", 0
				if event == "topic-created" {
					topic = fmt.Sprint("topic", round)
					check(b, k.Subscribe(b.Context(), topic))
					defer func() { check(b, k.Unsubscribe(topic)) }()
				}
				awaitIdle(b, k)
				if event == "broker-restarted" {
					check(b, k.Commit(b.Context())) // A repeat of the last message would pass for the next.
					broker.Stop()
					time.Sleep(300 * time.Millisecond) // Long enough for the pauses between attempts to reach their longest.
					broker.Restart()
				}
				return timed(func() {
					if event == "queue-added" {
						queue = round + 1
						_, err := c.UpdateTopic(b.Context(), topic, client.WithQueues(queue+1))
						check(b, err)
					}
					send(b, c, topic, numbered(0), client.WithQueue(queue))
					<-arrived
				})
			})
		})
	}
}

// BenchmarkPanic times a message from its send to its commit, with one actor panicking on the way.
func BenchmarkPanic(b *testing.B) {
	for _, kind := range []string{"Producer", "Rebalancer", "ProcessQueue"} {
		b.Run(kind, func(b *testing.B) {
			broker, _ := setUp(b, 1)
			var armed atomic.Bool
			c := dialContext(mailbox.WithIntercept(b.Context(), func(actor string, _ proto.Message) {
				if actor == kind && armed.Swap(false) {
					panic("injected")
				}
			}), b, broker.Addr())
			k := subscribe(b, c, client.Group("billing"), "orders")
			timeEach(b, func(int) time.Duration {
				armed.Store(true)
				return timed(func() {
					send(b, c, "orders", numbered(0))
					check(b, k.Commit(b.Context(), poll(b, k, 1)...))
				})
			})
		})
	}
}
