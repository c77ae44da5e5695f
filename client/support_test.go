package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/cluster/clustertest"
)

// patience is only ever used up by a test that fails.
const patience = 30 * time.Second

func startBroker(t testing.TB) *clustertest.Broker {
	t.Helper()
	return clustertest.Start(t, func(config *cluster.Config) { config.AsyncFlush = true })
}

func dial(t testing.TB, address string, options ...client.DialOption) *client.Client {
	t.Helper()
	return dialContext(t.Context(), t, address, options...)
}

func dialContext(ctx context.Context, t testing.TB, address string, options ...client.DialOption) *client.Client {
	t.Helper()
	defaults := []client.DialOption{client.WithTimeout(patience), client.WithLogger(slog.New(slog.DiscardHandler))}
	c, err := client.Dial(ctx, address, append(defaults, options...)...)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// setUp returns a client of a new broker that has the topic "orders".
func setUp(t testing.TB, queues int) (*clustertest.Broker, *client.Client) {
	t.Helper()
	broker := startBroker(t)
	c := dial(t, broker.Addr())
	_, err := c.CreateTopic(t.Context(), "orders", client.WithQueues(queues))
	check(t, err)
	return broker, c
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func numbered(n int) client.Message {
	return client.Message{Body: strconv.AppendInt(nil, int64(n), 10)}
}

func numberOf(d *client.Delivery) int {
	n, _ := strconv.Atoi(string(d.Body))
	return n
}

// sendRange sends the numbers in [from, to) to "orders".
func sendRange(t testing.TB, c *client.Client, from, to int, options ...client.SendOption) {
	t.Helper()
	var sends []*client.Pending
	for n := from; n < to; n++ {
		sends = append(sends, c.SendAsync(t.Context(), "orders", numbered(n), options...))
	}
	waitAll(t, sends)
}

func waitAll(t testing.TB, sends []*client.Pending) {
	t.Helper()
	for _, send := range sends {
		_, err := send.Wait(t.Context())
		check(t, err)
	}
}

func send(t testing.TB, c *client.Client, topic string, message client.Message, options ...client.SendOption) client.Receipt {
	t.Helper()
	receipt, err := c.Send(t.Context(), topic, message, options...)
	check(t, err)
	return receipt
}

func subscribe(t testing.TB, c *client.Client, membership client.Membership, topic string, options ...client.ConsumerOption) *client.Consumer {
	t.Helper()
	k, err := c.NewConsumer(membership, options...)
	check(t, err)
	check(t, k.Subscribe(t.Context(), topic))
	return k
}

// run runs a consumer until it is closed, at the latest with its client.
func run(k *client.Consumer, handler client.Handler) *client.Consumer {
	go func() { _ = k.Run(context.Background(), handler) }() // Close returns the same error.
	return k
}

// join runs a member of the group "billing" on "orders".
func join(t testing.TB, c *client.Client, handler client.Handler, options ...client.ConsumerOption) *client.Consumer {
	t.Helper()
	return run(subscribe(t, c, client.Group("billing"), "orders", options...), handler)
}

func awaitQueues(t testing.TB, k *client.Consumer, count int) {
	t.Helper()
	await(t, fmt.Sprintf("the consumer holds %d queues", count), func() bool {
		status := k.Status()
		return status.Settled && len(status.Queues) == count
	})
}

func awaitIdle(t testing.TB, k *client.Consumer) {
	t.Helper()
	await(t, "the consumer has nothing to do", func() bool {
		status := k.Status()
		return status.Idle && status.Unfinished == 0
	})
}

func poll(t testing.TB, k *client.Consumer, count int) (deliveries []*client.Delivery) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for len(deliveries) < count {
		batch, err := k.Poll(ctx, count-len(deliveries))
		if err != nil {
			t.Fatalf("after %d of %d messages: %v (%+v)", len(deliveries), count, err, k.Status())
		}
		deliveries = append(deliveries, batch...)
	}
	return deliveries
}

// pollRest returns all that a polling consumer has yet to read.
func pollRest(t testing.TB, k *client.Consumer) (deliveries []*client.Delivery) {
	t.Helper()
	await(t, "the consumer has read everything", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		batch, err := k.Poll(ctx, 4096)
		if !errors.Is(err, context.DeadlineExceeded) {
			check(t, err)
		}
		k.Finish(batch...)
		deliveries = append(deliveries, batch...)
		return k.Status().Idle
	})
	check(t, k.Close())
	return deliveries
}

func readAll(t testing.TB, c *client.Client, topic string) []*client.Delivery {
	t.Helper()
	return pollRest(t, subscribe(t, c, client.NoGroup(), topic))
}

// leftOver returns, and finishes, the numbers that "billing" has not finished.
func leftOver(t testing.TB, c *client.Client) []int {
	t.Helper()
	return slices.Sorted(slices.Values(numbers(pollRest(t, subscribe(t, c, client.Group("billing"), "orders")))))
}

func numbers(deliveries []*client.Delivery) (list []int) {
	for _, d := range deliveries {
		list = append(list, numberOf(d))
	}
	return list
}

func span(from, to int) (list []int) {
	for n := from; n < to; n++ {
		list = append(list, n)
	}
	return list
}

func expect[T comparable](t testing.TB, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("got %d items, want %d; from number %d they are %v, want %v",
			len(got), len(want), at, got[at:min(at+10, len(got))], want[at:min(at+10, len(want))])
	}
}

// tally records the numbers that handlers get.
type tally struct {
	mu   sync.Mutex
	seen []int
}

func (c *tally) handle(_ context.Context, d *client.Delivery) error {
	c.add(numberOf(d))
	return nil
}

func (c *tally) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = append(c.seen, n)
}

func (c *tally) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.seen)
}

func (c *tally) inOrder() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.seen)
}

func (c *tally) sorted() []int { return slices.Sorted(slices.Values(c.inOrder())) }

func (c *tally) await(t testing.TB, count int) {
	t.Helper()
	await(t, fmt.Sprintf("%d messages are handled", count), func() bool { return c.count() >= count })
}

// logbook is a logger's text.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logbook) option() client.DialOption {
	return client.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *logbook) await(t testing.TB, phrase string) {
	t.Helper()
	await(t, "the log says "+phrase, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), phrase)
	})
}

// network is one client's sockets, with faults.
type network struct {
	mu      sync.Mutex
	sockets []net.Conn
	down    bool
	// While deaf the client hears nothing, and while mute the broker does not; neither is told.
	deaf, mute bool
}

func (n *network) option() client.DialOption {
	return client.WithDialer(func(ctx context.Context, address string) (net.Conn, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.down {
			return nil, errors.New("the test's network is down")
		}
		socket, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		n.sockets = append(n.sockets, socket)
		return faultySocket{socket, n}, nil
	})
}

// cut breaks the sockets, and heals every other fault. If down, no new socket can be made.
func (n *network) cut(down bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, socket := range n.sockets {
		_ = socket.Close()
	}
	n.sockets, n.down, n.deaf, n.mute = nil, down, false, false
}

func (n *network) lose(replies, requests bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.deaf, n.mute = replies, requests
}

func (n *network) loses() (replies, requests bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.deaf, n.mute
}

type faultySocket struct {
	net.Conn
	network *network
}

func (s faultySocket) Read(into []byte) (int, error) {
	for {
		n, err := s.Conn.Read(into)
		if deaf, _ := s.network.loses(); !deaf || err != nil {
			return n, err
		}
	}
}

func (s faultySocket) Write(data []byte) (int, error) {
	if _, mute := s.network.loses(); mute {
		return len(data), nil
	}
	return s.Conn.Write(data)
}

// Close is not heard by the broker either while the client is mute, as if its process were frozen.
func (s faultySocket) Close() error {
	if _, mute := s.network.loses(); mute {
		return s.SetReadDeadline(time.Now())
	}
	return s.Conn.Close()
}

// every runs a fault repeatedly until the function that it returns is called.
func every(interval time.Duration, fault func()) (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stopping:
				return
			case <-time.After(interval):
				fault()
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopping)
		running.Wait()
	})
}
