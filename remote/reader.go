package remote

import (
	"errors"
	"net"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/frame"
)

// lendsAfter is how many batches make a connection busy enough for the deep stack that running actors takes.
const lendsAfter = 32

// reader takes credit for a socket's frames and passes their requests to its actor, all that one read
// brought at a time.
type reader struct {
	socket     *Socket
	in         *frame.Input
	translator Translator

	batch []*messages.Request
	// lastBatch is a guess at the next one's length.
	lastBatch int
	// taken is the credit held for the batch and the frame being decoded.
	taken   int
	batches int
	// relief goes on reading on another goroutine.
	relief func()
}

// errRelieved ends a goroutine's reading because another has taken over.
var errRelieved = errors.New("relieved")

func (r *reader) start() {
	r.relief = func() { r.run(r.readFrame) }
	r.run(func() error { return r.socket.watched(false, r.translator.Greet) })
}

func (r *reader) run(first func() error) {
	if err := r.read(first); !errors.Is(err, errRelieved) {
		r.flush()
		r.socket.finish(r.translator, err)
	}
}

func (r *reader) read(first func() error) (err error) {
	defer r.socket.contain(&err)
	for err = first(); err == nil; {
		err = r.readFrame()
	}
	return err
}

func (r *reader) readFrame() error {
	if !r.translator.Ready() {
		if err := r.handOver(); err != nil {
			return err
		}
		if err := r.awaitFrame(); err != nil {
			return err
		}
	}
	size, err := r.translator.Next()
	if err != nil {
		return err
	}
	cost := frameCost(size)
	if !r.socket.requests.try(cost) {
		r.flush() // The batch's own credit may be what is missing.
		if !r.socket.requests.take(cost) {
			return net.ErrClosed
		}
	}
	r.taken += cost
	if r.translator.Ready() {
		return r.decode()
	}
	return r.socket.watched(true, r.decode)
}

func (r *reader) decode() (err error) {
	if r.batch == nil {
		r.batch = make([]*messages.Request, 0, r.lastBatch)
	}
	r.batch, err = r.translator.Decode(r.batch)
	return err
}

// awaitFrame waits until the client has taken enough of its replies, and then for a frame or as much of
// one as the buffer holds. Announcing a frame is therefore not enough to hold credit.
func (r *reader) awaitFrame() error {
	if !r.socket.replies.take(0) {
		return net.ErrClosed
	}
	if _, err := r.in.Peek(1); err != nil || r.translator.Ready() {
		return err
	}
	return r.socket.watched(false, func() error {
		size, err := r.translator.Next()
		if err == nil {
			_, err = r.in.Peek(min(size.Total(), frame.BufferSize))
		}
		return err
	})
}

// handOver flushes before the reader waits. With nothing more to read, it runs the actors itself.
func (r *reader) handOver() error {
	if r.batches++; r.batches < lendsAfter || len(r.batch) == 0 || r.in.Buffered() > 0 {
		r.flush()
		return nil
	}
	batch, taken := r.take()
	if !r.socket.server.system.Lend(func() { r.socket.submit(batch, taken) }, r.relief) {
		return errRelieved
	}
	return nil
}

func (r *reader) take() (batch []*messages.Request, taken int) {
	batch, taken = r.batch, r.taken
	r.lastBatch, r.batch, r.taken = len(batch), nil, 0
	return batch, taken
}

func (r *reader) flush() { r.socket.submit(r.take()) }
