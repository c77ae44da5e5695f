package actors

import (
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
