package actors

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/mailbox"
	"github.com/troupemq/troupe/store"
)

const maxReaders = 8

// readers are the I/O workers, which do for actors the reads that may wait for the disk. Each job
// belongs to a request, so the connections' credits bound how many can queue.
type readers struct {
	system  *mailbox.System
	mu      sync.Mutex
	queue   []func()
	running int
	workers sync.WaitGroup
	closed  bool
}

func (r *readers) submit(job func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	r.queue = append(r.queue, job)
	if r.running < maxReaders {
		r.running++
		r.system.Go(&r.workers, func() {
			for job := r.next(); job != nil; job = r.next() {
				job()
			}
		})
	}
	return true
}

func (r *readers) next() (job func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		r.running--
		return nil
	}
	job, r.queue[0] = r.queue[0], nil
	r.queue = r.queue[1:]
	return job
}

func (r *readers) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.workers.Wait()
}

// offload runs a job on an I/O worker. The job answers the request or passes it on, unless it fails.
func (i *Incarnation) offload(request *messages.Request, job func() error) {
	accepted := i.readers.submit(func() {
		defer func() {
			if reason := recover(); reason != nil {
				i.log.Error("a read crashed", "reason", reason, "stack", string(debug.Stack()))
				i.system.Refuse(request, fmt.Errorf("the read crashed: %v", reason))
			}
		}()
		if err := job(); err != nil {
			i.system.Refuse(request, err)
		}
	})
	if !accepted {
		i.system.Refuse(request, store.ErrClosed)
	}
}

// repairing runs a read of a queue, and once more after rebuilding the index if that is damaged.
// It waits for the disk.
func (i *Incarnation) repairing(key store.QueueKey, read func() error) error {
	err := read()
	if store.IsDamage(err) {
		if err = i.store.RepairIndex(key); err == nil {
			err = read()
		}
	}
	return i.met(err)
}

// recordAt returns a copy of the record at an offset. It waits for the disk.
func (i *Incarnation) recordAt(key store.QueueKey, offset uint64) (copied messages.Record, err error) {
	err = i.repairing(key, func() error {
		slots, err := i.store.Slots(key, offset, make([]store.Slot, 0, 1))
		if err != nil {
			return err
		}
		if len(slots) == 0 {
			return store.ErrNoRecord
		}
		if !i.store.Hot(key, offset) {
			i.store.Prefetch(slots)
		}
		return i.store.Verified(slots, func(_ int, record messages.Record) bool {
			copied = append(copied[:0], record...)
			return true
		})
	})
	return copied, err
}

func isGone(err error) bool {
	return errors.Is(err, store.ErrTrimmed) || errors.Is(err, store.ErrNoRecord)
}

// offsetAtTime returns the first offset in [low, high) that was stored at or after a time, or high.
// It waits for the disk.
func (i *Incarnation) offsetAtTime(key store.QueueKey, low, high uint64, timeMs int64) (uint64, error) {
	if timeMs <= 0 {
		return low, nil
	}
	for low < high {
		middle := low + (high-low)/2
		switch record, err := i.recordAt(key, middle); {
		case isGone(err), err == nil && record.StoreMs() < timeMs:
			low = middle + 1
		case err == nil:
			high = middle
		default:
			return 0, err
		}
	}
	return low, nil
}
