package main

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/troupemq/troupe/cmd/internal/load"
)

const (
	// maxBatch is JetStream's limit for an atomic batch, and so everyone's.
	maxBatch      = 1000
	maxBatchBytes = 2 << 20

	singleSends mode = "single sends"
	oneBatch    mode = "one batch"
	twoBatches  mode = "two batches"
)

// batchSize is how many messages a mode puts in a batch.
func (s shape) batchSize(m mode, inFlight int) int {
	if m != oneBatch {
		inFlight /= 2
	}
	return max(1, min(inFlight, maxBatch, maxBatchBytes/s.size))
}

// sendModes are those of a client that has a call for one message and a call for a batch.
func (s shape) sendModes() []mode {
	switch {
	case s.singles || s.batchSize(oneBatch, s.inFlight) == 1:
		return []mode{singleSends}
	case s.batchSize(oneBatch, s.inFlight) == s.batchSize(twoBatches, s.inFlight):
		return []mode{twoBatches, singleSends}
	}
	return []mode{twoBatches, oneBatch, singleSends}
}

// window is room for all that one connection has in flight, and socketBuffer is a lean producer's buffer.
func (s shape) window() int       { return s.inFlight/s.connections + 64 }
func (s shape) socketBuffer() int { return max(4<<10, 256<<10/s.connections) }

// batcher is a load.Producer that hands on full batches.
type batcher struct {
	size int
	// publish starts a send, and calls done with its outcome.
	publish func(bodies [][]byte, done func(error))

	bodies  [][]byte
	waiting []func(error)
}

// blockingBatcher sends each batch on a goroutine of its own.
func blockingBatcher(size int, send func(bodies [][]byte) error) *batcher {
	return &batcher{size: size, publish: func(bodies [][]byte, done func(error)) { go func() { done(send(bodies)) }() }}
}

func (b *batcher) Send(body []byte, done func(error)) {
	b.bodies, b.waiting = append(b.bodies, body), append(b.waiting, done)
	if len(b.bodies) >= b.size {
		b.flush()
	}
}

func (b *batcher) flush() {
	bodies, waiting := b.bodies, b.waiting
	b.bodies, b.waiting = make([][]byte, 0, b.size), make([]func(error), 0, b.size)
	b.publish(bodies, func(err error) {
		for _, done := range waiting {
			done(err)
		}
	})
}

func (b *batcher) Close() error {
	if len(b.bodies) > 0 {
		b.flush()
	}
	return nil
}

// senders is a load.Producer with a goroutine for each message in flight, as in a busy service.
type senders chan sendersTask

type sendersTask struct {
	body []byte
	done func(error)
}

func newSenders(count int, send func(body []byte) error) senders {
	tasks := make(senders, count)
	for range count {
		go func() {
			for task := range tasks {
				task.done(send(task.body))
			}
		}()
	}
	return tasks
}

func (s senders) Send(body []byte, done func(error)) { s <- sendersTask{body, done} }

func (s senders) Close() error {
	close(s)
	return nil
}

// manyClients is a driver that sends through each of several in turn. All else goes through the first.
type manyClients struct {
	load.Driver
	all []load.Driver
}

func dialMany(count int, dial func() (load.Driver, error)) (load.Driver, error) {
	if count == 1 {
		return dial()
	}
	var many manyClients
	for range count {
		driver, err := dial()
		if err != nil {
			return nil, errors.Join(err, many.Close())
		}
		many.all = append(many.all, driver)
	}
	many.Driver = many.all[0]
	return many, nil
}

func (m manyClients) Close() error {
	var closing errgroup.Group
	for _, driver := range m.all {
		closing.Go(driver.Close)
	}
	return closing.Wait()
}

func (m manyClients) Producer(ctx context.Context, topic string, inFlight int) (load.Producer, error) {
	each := (inFlight + len(m.all) - 1) / len(m.all)
	p := &manyProducers{free: make(chan load.Producer, each*len(m.all))}
	for _, driver := range m.all {
		producer, err := driver.Producer(ctx, topic, each)
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.all = append(p.all, producer)
	}
	for i := range cap(p.free) {
		p.free <- p.all[i%len(p.all)]
	}
	return p, nil
}

type manyProducers struct {
	all []load.Producer
	// free has a producer once for each further message that it may have in flight.
	free chan load.Producer
}

func (p *manyProducers) Send(body []byte, done func(error)) {
	producer := <-p.free
	producer.Send(body, func(err error) {
		p.free <- producer
		done(err)
	})
}

func (p *manyProducers) Close() (err error) {
	for _, producer := range p.all {
		err = errors.Join(err, producer.Close())
	}
	return err
}

// together runs readers until ctx ends or one fails. Errors that follow the end of ctx are its doing.
func together(ctx context.Context, count int, read func(ctx context.Context, n int) error) error {
	reading, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var readers sync.WaitGroup
	for n := range count {
		readers.Go(func() { fail(read(reading, n)) })
	}
	if readers.Wait(); ctx.Err() != nil {
		return nil
	}
	return context.Cause(reading)
}

// next takes an item, unless there is none and the end has come.
func next[T any](items <-chan T, end <-chan struct{}) (item T, ok bool) {
	if len(items) > 0 { // This spares a lean producer the select.
		return <-items, true
	}
	select {
	case item = <-items:
		return item, true
	case <-end:
		return item, false
	}
}
