package chaos

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupemq/troupe/messages"
)

const (
	floodTopic = "flood"
	// Each flooder alone offers what the disk takes, if the broker lets it.
	flooders      = 10
	deafConsumers = 8
	floodBodySize = 64 << 10
	floodInterval = floodBodySize * time.Second / floodedDiskRate
	deafInterval  = 10 * time.Millisecond
)

// flood slows every disk to a known rate, offers one node ten times as much, and has consumers pull it all
// without ever reading their sockets.
func (b *blow) flood() {
	queues, err := b.createTopic(b.ctx, floodTopic)
	if err != nil {
		return
	}
	ctx, stop := context.WithCancel(b.ctx)
	var clients sync.WaitGroup
	var taken atomic.Int64
	record := messages.AppendRecord(nil, &messages.Draft{Topic: floodTopic, Body: make([]byte, floodBodySize)})
	for i := range flooders {
		queue := queues[i%len(queues)]
		send := &messages.Request{Broker: queue.broker, Records: record, Body: &messages.Request_Send{Send: &messages.Send{Topic: floodTopic, Queue: uint32(queue.Number)}}}
		clients.Go(func() { taken.Add(b.pester(ctx, send, floodInterval) * floodBodySize) })
	}
	for i := range deafConsumers {
		queue := queues[i%len(queues)]
		pull := &messages.Pull{Topic: floodTopic, Queue: uint32(queue.Number), MaxMessages: messages.MaxPullCount, MaxBytes: messages.MaxPullSize}
		clients.Go(func() {
			b.pester(ctx, &messages.Request{Broker: queue.broker, Body: &messages.Request_Pull{Pull: pull}}, deafInterval)
		})
	}
	b.record.Begin, b.record.Overload = b.clock.now(), true
	b.command(b.nodes)
	stop()
	clients.Wait()
	b.record.Detail = fmt.Sprintf("%d MiB/s offered to a disk of %d MiB/s; %d MiB let in; %d deaf consumers",
		flooders*floodedDiskRate>>20, floodedDiskRate>>20, taken.Load()>>20, deafConsumers)
	_ = b.admin.DeleteTopic(b.ctx, floodTopic) // That only frees the space sooner.
}

// pester repeats a request on schedule without waiting for answers, and returns how many it could write.
// It reads only the answers to sends.
func (b *blow) pester(ctx context.Context, request *messages.Request, interval time.Duration) (written int64) {
	for due := time.Now(); sleep(ctx, deafInterval); {
		w, err := openWire(ctx, dialTCP, b.targets[0].BrokerAddr())
		if err != nil {
			continue
		}
		release := context.AfterFunc(ctx, func() { _ = w.Close() })
		if request.GetSend() != nil {
			go func() { _, _ = io.Copy(io.Discard, w) }()
		}
		for ; sleep(ctx, time.Until(due)); due = due.Add(interval) {
			if request.Id++; writeRequest(w, request) != nil {
				break
			}
			written++
		}
		release()
		_ = w.Close()
	}
	return written
}
