package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupemq/troupe/messages"
)

// maxPollBytes ends a Poll's batch, however well its bodies were compressed.
const maxPollBytes = 32 << 20

// Poll waits for messages and returns up to limit of them, those of each queue in order. They stay
// unfinished until Finish or Commit, and a queue that another member is to take over waits for that up to
// the drain timeout. With NoGroup there is no progress to keep, and Poll finishes them itself.
func (k *Consumer) Poll(ctx context.Context, limit int) ([]*Delivery, error) {
	if limit < 1 {
		return nil, invalid("Poll needs a limit of at least 1, not %d", limit)
	}
	for {
		slots, err := k.awaitSlots(ctx, limit)
		if err != nil {
			return nil, err
		}
		if deliveries := k.openPolled(slots); len(deliveries) > 0 {
			return deliveries, nil
		}
	}
}

func (k *Consumer) awaitSlots(ctx context.Context, limit int) (slots []*slot, err error) {
	b := k.board
	defer context.AfterFunc(ctx, func() { b.locked(b.work.Broadcast) })()
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.wake()
	for ; ; b.awaitWork() {
		if err := cmp.Or(k.start(nil), b.fatal, context.Cause(ctx)); err != nil {
			return nil, err
		}
		for now := time.Now(); len(slots) < limit && b.readyHead != nil; {
			before := len(slots)
			if slots = b.take(slots, limit-before, now); len(slots) > before {
				b.refill(slots[before].window)
			}
		}
		if len(slots) > 0 {
			return slots, nil
		}
	}
}

// openPolled stops early at a message that cannot be read, or when the bodies have grown too large.
func (k *Consumer) openPolled(slots []*slot) []*Delivery {
	b, deliveries := k.board, make([]*Delivery, 0, len(slots))
	var unreadable error
	for bytes := 0; len(deliveries) < len(slots) && bytes < maxPollBytes; {
		s := slots[len(deliveries)]
		delivery, err := s.open(0)
		if unreadable = err; err != nil {
			b.logUnretried(s, err)
			break
		}
		deliveries, bytes = append(deliveries, delivery), bytes+len(delivery.Body)
	}
	if rest := slots[len(deliveries):]; len(rest) > 0 {
		b.locked(func() {
			if unreadable != nil {
				b.fail(rest[0], failureOf(unreadable))
				rest = rest[1:]
			}
			for _, s := range slices.Backward(rest) {
				b.putBack(s)
			}
			b.wake()
		})
	}
	if k.local != nil && k.local.file == nil {
		k.Finish(deliveries...)
	}
	return deliveries
}

// Finish marks exactly these polled messages as done, without waiting. The progress is committed within
// moments, and by Close. Messages of a queue that the consumer has lost meanwhile will come again.
func (k *Consumer) Finish(deliveries ...*Delivery) {
	k.board.locked(func() { k.finishPolled(deliveries) })
}

// finishPolled returns a window that it came too late for, if there is one.
func (k *Consumer) finishPolled(deliveries []*Delivery) (lost *window) {
	b := k.board
	for _, d := range deliveries {
		switch s := d.slot; {
		case s == nil || s.window.share.board != b || !b.polled:
		case s.live():
			b.succeeded++
			b.finish(s)
		case s.state != slotGone || s.window.dropped && s.window.committed < s.window.changes:
			lost = s.window
		}
	}
	return lost
}

// Commit is Finish, and then waits until all that has been finished is stored. ErrLeaseLost says that
// a queue went to another member first, which will get those messages again.
func (k *Consumer) Commit(ctx context.Context, deliveries ...*Delivery) error {
	b, awaited := k.board, map[*window]uint64{}
	var lost *window
	b.locked(func() {
		lost = k.finishPolled(deliveries)
		for _, s := range b.shares {
			for _, w := range slices.Concat(s.dirty, s.committing) {
				awaited[w] = w.changes
				b.hurry(s)
			}
		}
	})
	if err := b.awaitCommits(ctx, awaited); err != nil || lost == nil {
		return err
	}
	return leaseLost(lost.name)
}

// awaitCommits waits until each window has committed so many changes. It takes the mutex itself.
func (b *board) awaitCommits(ctx context.Context, awaited map[*window]uint64) (lost error) {
	var failure *messages.Failure
	err := b.await(ctx, func() bool {
		for w, changes := range awaited {
			if w.committed < changes && !w.dropped {
				failure = w.share.commitFailure
				return false
			}
			if delete(awaited, w); w.committed < changes {
				lost = leaseLost(w.name)
			}
		}
		return true
	})
	if err != nil && failure != nil {
		return fmt.Errorf("%w: %w", err, failure)
	}
	return cmp.Or(err, lost)
}

func leaseLost(name queueName) error {
	return messages.Fail(messages.Code_CODE_FENCED, "the consumer does not hold queue %d of topic %s", name.queue, name.topic)
}

// Seek moves a polling consumer to an offset of a queue, forwards or back, and commits that. An offset
// outside the queue means its nearest end. It first waits for the consumer to get its share of the queues;
// one that is not among them is ErrLeaseLost.
func (k *Consumer) Seek(ctx context.Context, queue Queue, offset uint64) error {
	b, name := k.board, queueName{queue.Topic, uint32(queue.Number)}
	awaited := map[*window]uint64{}
	var refusal error
	err := b.await(ctx, func() bool {
		w := b.windows[name]
		switch refusal = cmp.Or(k.start(nil), b.fatal); {
		case refusal != nil:
		case w != nil && !w.draining() && int(name.queue) == queue.Number:
			b.rewind(w, 0, offset)
			awaited[w] = w.changes
		case b.settled():
			refusal = leaseLost(name)
		default:
			return false
		}
		return true
	})
	if err := cmp.Or(err, refusal); err != nil {
		return err
	}
	return b.awaitCommits(ctx, awaited)
}
