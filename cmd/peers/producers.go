package main

// maxBatch is JetStream's limit for an atomic batch, and so everyone's.
const maxBatch = 1000

// batcher is a load.Producer that sends full batches, each on a goroutine of its own.
type batcher struct {
	size    int
	publish func(bodies [][]byte) error

	bodies  [][]byte
	waiting []func(error)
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
	go func() {
		err := b.publish(bodies)
		for _, done := range waiting {
			done(err)
		}
	}()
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
