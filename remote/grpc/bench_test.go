package grpc_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupemq/troupe/cluster"
	"github.com/troupemq/troupe/remote/grpc/wire"
)

var benchBody = strings.Repeat("a", 1024)

// inParallel repeats work, which returns how many messages it has handled, until they make up b.N.
func inParallel(b *testing.B, callers int, work func() int) {
	var done atomic.Int64
	var running sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range callers {
		running.Go(func() {
			for done.Load() < int64(b.N) && !b.Failed() {
				done.Add(int64(work()))
			}
		})
	}
	running.Wait()
}

func BenchmarkSend(b *testing.B) {
	s, message := openShop(b, func(c *cluster.Config) { c.AsyncFlush = true }), order(benchBody)
	inParallel(b, 64, func() int { return len(s.send(message)) })
}

// The official clients acknowledge each message by a call of its own.
func BenchmarkReceiveAndAcknowledge(b *testing.B) {
	s := openShop(b, func(c *cluster.Config) { c.AsyncFlush = true })
	backlog := make([]*wire.Message, 256)
	for i := range backlog {
		backlog[i] = order(benchBody)
	}
	for range b.N/len(backlog) + 1 {
		s.send(backlog...)
	}
	java := s.with(wire.HeaderLanguage, "JAVA")
	inParallel(b, 64, func() int {
		received := java.receiveOnce()
		for _, message := range received {
			s.ok(s.ack(message))
		}
		return len(received)
	})
}
