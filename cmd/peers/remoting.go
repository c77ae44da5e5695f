package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupemq/troupe/cmd/internal/load"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

const (
	// pullBatch is the default of RocketMQ's clients, and the most that its broker gives.
	pullBatch = 32
	pullWait  = 15 * time.Second
)

// remotingDriver speaks RocketMQ's protocol to one broker, with binary headers and no client library.
type remotingDriver struct {
	nameServer, broker *wire.Conn
	brokerName         string
	// starts has, for each queue of a topic, the offset at which Read starts.
	starts map[string][]int64
}

func dialRemoting(ctx context.Context, address string) (*remotingDriver, error) {
	nameServer, err := wire.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	d := &remotingDriver{nameServer: nameServer, starts: map[string][]int64{}}
	master, err := d.awaitMaster(ctx)
	if err == nil {
		d.broker, err = wire.Dial(ctx, master)
	}
	if err == nil { // TroupeMQ closes a connection that never says anything, and its turn may come much later.
		_, err = d.broker.Call(ctx, wire.GetBrokerStats, nil, nil)
	}
	if err != nil {
		return nil, errors.Join(err, nameServer.Close())
	}
	return d, nil
}

// awaitMaster polls, because RocketMQ says that it has booted before its name server has heard of it.
func (d *remotingDriver) awaitMaster(ctx context.Context) (string, error) {
	var answer []byte
	for deadline := time.Now().Add(45 * time.Second); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		var info wire.ClusterInfo
		response, err := d.nameServer.Call(ctx, wire.GetClusterInfo, nil, nil)
		if err == nil {
			answer = response.Body
			err = wire.Unmarshal(answer, &info)
		}
		if err != nil {
			return "", err
		}
		for name, broker := range info.Brokers {
			if d.brokerName = name; broker.Addresses[0] != "" {
				return broker.Addresses[0], nil
			}
		}
	}
	return "", fmt.Errorf("the name server at %s knows no master: %s", d.nameServer.RemoteAddr(), answer)
}

func (d *remotingDriver) Close() error { return errors.Join(d.nameServer.Close(), d.broker.Close()) }

func (*remotingDriver) Consume(context.Context, string, func([]byte)) error {
	return errors.ErrUnsupported
}

func (d *remotingDriver) CreateTopic(ctx context.Context, topic string, queues int) error {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	fields := wire.Fields{}.With("topic", topic).With("defaultTopic", "TBW102").WithInt("readQueueNums", int64(queues)).
		WithInt("writeQueueNums", int64(queues)).WithInt("perm", wire.PermRead|wire.PermWrite).With("topicFilterType", "SINGLE_TAG").With("order", "false")
	if _, err := d.broker.Call(ctx, wire.UpdateTopic, fields, nil); err != nil {
		return err
	}
	d.starts[topic] = make([]int64, queues)
	for ; ; time.Sleep(10 * time.Millisecond) {
		if response, err := d.nameServer.Call(ctx, wire.GetRoute, fields[:1], nil); response == nil || response.Code != wire.TopicNotFound {
			return err
		}
	}
}

func (d *remotingDriver) queue(topic string, id int) wire.Queue {
	return wire.Queue{BrokerName: d.brokerName, Topic: topic, QueueID: int32(id)}
}

// ends returns where each of the topic's queues ends.
func (d *remotingDriver) ends(ctx context.Context, topic string) ([]int64, error) {
	ends := make([]int64, len(d.starts[topic]))
	for id := range ends {
		response, err := d.broker.Call(ctx, wire.GetMaxOffset, d.queue(topic, id).Fields(), nil)
		if err == nil {
			ends[id], err = response.Fields.Int("offset")
		}
		if err != nil {
			return nil, err
		}
	}
	return ends, nil
}

// skipStored makes Read pass over what the topic holds now.
func (d *remotingDriver) skipStored(ctx context.Context, topic string) (err error) {
	d.starts[topic], err = d.ends(ctx, topic)
	return err
}

// awaitStored fails unless the topic's queues come to hold so many messages.
func (d *remotingDriver) awaitStored(ctx context.Context, topic string, want uint64) error {
	for deadline := time.Now().Add(stallLimit); ; time.Sleep(10 * time.Millisecond) {
		ends, err := d.ends(ctx, topic)
		if err != nil {
			return err
		}
		var stored uint64
		for _, end := range ends {
			stored += uint64(end)
		}
		if stored == want {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("%d sends were acknowledged, and the queues hold %d messages", want, stored)
		}
	}
}

// Read keeps one pull under way for each queue.
func (d *remotingDriver) Read(ctx context.Context, topic string, receive func([]byte)) error {
	readers, reading := errgroup.WithContext(ctx)
	for id, start := range d.starts[topic] {
		readers.Go(func() error { return d.readQueue(reading, d.queue(topic, id), start, receive) })
	}
	if err := readers.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (d *remotingDriver) readQueue(ctx context.Context, queue wire.Queue, offset int64, receive func([]byte)) error {
	conn, err := wire.Dial(ctx, d.broker.RemoteAddr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	for {
		response, err := conn.Call(ctx, wire.PullMessage, wire.PullFields("TOOLS_CONSUMER", queue, uint64(offset), pullBatch, pullWait), nil)
		if response == nil || err != nil && response.Code != wire.PullNothingNew && response.Code != wire.PullNothingMatched {
			return err
		}
		for rest := response.Body; len(rest) > 0; {
			var message wire.Stored
			if message, rest, err = wire.CutStored(rest); err != nil {
				return err
			}
			receive(message.Body)
		}
		if offset, err = response.Fields.Int("nextBeginOffset"); err != nil {
			return err
		}
	}
}

func (d *remotingDriver) Producer(ctx context.Context, topic string, inFlight int) (load.Producer, error) {
	conn, err := wire.Dial(ctx, d.broker.RemoteAddr().String())
	if err != nil {
		return nil, err
	}
	p := &remotingProducer{
		conn: conn, topic: topic, queues: len(d.starts[topic]),
		sends: make(chan remotingSend, inFlight), expected: make(chan struct{}, inFlight), waiting: map[int32]func(error){},
	}
	go p.write()
	go p.collect()
	return p, nil
}

// remotingProducer sends each message in a frame of its own, to the queues in turn, over one connection.
type remotingProducer struct {
	conn   *wire.Conn
	topic  string
	queues int
	sends  chan remotingSend
	// expected has a token for each response to come.
	expected chan struct{}

	mu      sync.Mutex
	opaque  int32
	waiting map[int32]func(error)
}

type remotingSend struct {
	opaque int32
	body   []byte
}

func (p *remotingProducer) Send(body []byte, done func(error)) {
	p.mu.Lock()
	p.opaque++
	p.waiting[p.opaque] = done
	p.mu.Unlock()
	p.sends <- remotingSend{p.opaque, body}
	p.expected <- struct{}{}
}

// write ignores errors, since collect meets the same broken connection.
func (p *remotingProducer) write() {
	out := bufio.NewWriterSize(p.conn, 256<<10)
	// Clients give each message an ID, which the broker indexes.
	properties := fmt.Appendf(nil, "WAIT\x01true\x02%s\x01%X", messages.PropertyID, time.Now().UnixNano())
	for send := range p.sends {
		b := wire.Begin(out.AvailableBuffer(), wire.RequestHeader(wire.SendMessageV2, send.opaque), "")
		b.Text("a", "bench")
		b.Text("b", p.topic)
		b.Text("c", "TBW102")
		b.Text("d", "4")
		b.Uint("e", uint64(int(send.opaque)%p.queues))
		b.Text("f", "0")
		b.Uint("g", uint64(time.Now().UnixMilli()))
		b.Text("h", "0")
		var room [64]byte
		b.Bytes("i", strconv.AppendInt(append(room[:0], properties...), int64(send.opaque), 10))
		_, _ = out.Write(b.End(len(send.body)))
		if _, _ = out.Write(send.body); len(p.sends) == 0 {
			_ = out.Flush()
		}
	}
}

func (p *remotingProducer) collect() {
	defer p.conn.Close()
	var broken error
	for range p.expected {
		var response *wire.Command
		if broken == nil {
			_ = p.conn.SetReadDeadline(time.Now().Add(stallLimit)) // A broken connection fails the read.
			response, broken = p.conn.Response()
		}
		p.mu.Lock()
		var opaque int32
		if broken == nil && p.waiting[response.Opaque] == nil {
			broken = fmt.Errorf("a response to no send: %w", response.Err())
		}
		err := broken
		if broken == nil {
			opaque, err = response.Opaque, response.Err()
		} else {
			for opaque = range p.waiting {
				break
			}
		}
		done := p.waiting[opaque]
		delete(p.waiting, opaque)
		p.mu.Unlock()
		done(err)
	}
}

func (p *remotingProducer) Close() error {
	close(p.sends)
	close(p.expected)
	return nil
}
