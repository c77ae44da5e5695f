package client

import (
	"fmt"
	"time"

	"github.com/troupemq/troupe/messages"
)

// A first commit leaves at once. While messages keep being finished these intervals space the next ones,
// each of which costs a disk sync, and bound what a crash makes come again.
const (
	commitInterval      = 5 * time.Millisecond
	localCommitInterval = 100 * time.Millisecond
	// These keep a request far below the broker's limits on its size and parts. The other queues go with the next.
	maxCommitRanges, maxRequestQueues = 1 << 16, 1 << 15
)

// committing is a window's part in a commit.
type committing struct {
	window  *window
	changes uint64
	release bool
}

func (a *rebalancer) commitIfDue(s *session) {
	share, interval := s.share, commitInterval
	if !a.board.clustered {
		interval = localCommitInterval
	}
	switch at := s.committedAt.Add(interval); {
	case s.commit.inFlight:
	case len(share.dirty) == 0:
		share.rung, share.urgent = false, false
	case a.now.Before(at) && !share.urgent:
		a.wakeAt(at)
	case a.due(&s.commit):
		a.sendCommit(s)
	}
}

func (a *rebalancer) sendCommit(s *session) {
	commit := &messages.Commit{Group: a.consumer.group, Member: a.consumer.memberID}
	var parts []committing
	s.share.committing = nil
	dirty := s.share.dirty
	for ranges := 0; len(dirty) > 0 && ranges < maxCommitRanges && len(parts) < maxRequestQueues; dirty = dirty[1:] {
		w := dirty[0]
		if w.dirty = false; w.dropped {
			continue
		}
		lease := &messages.Lease{Topic: w.name.topic, Queue: w.name.queue, Fence: w.fence, Progress: w.progress()}
		commit.Queues = append(commit.Queues, &messages.QueueCommit{Lease: lease, Release: w.sealed, Seek: w.rewoundAt > w.committed})
		parts, s.share.committing = append(parts, committing{w, w.changes, w.sealed}), append(s.share.committing, w)
		if w.sealed {
			w.releases++
		}
		if ranges += len(lease.Progress.Finished) / 2; a.consumer.local != nil {
			a.consumer.local.noteEpoch(w.name, w.epoch)
		}
	}
	s.share.dirty, s.committedAt = append([]*window(nil), dirty...), a.now
	if s.share.urgent = len(dirty) > 0; len(parts) == 0 {
		s.share.rung = false
		return
	}
	call := a.request(s)
	call.Request.Body = &messages.Request_Commit{Commit: commit}
	a.run(&s.commit, call, func(reply *messages.Reply) { a.onCommitted(s, parts, reply) })
}

func (a *rebalancer) onCommitted(s *session, parts []committing, reply *messages.Reply) {
	s.share.committing = nil
	if failure := reply.Failure; failure != nil {
		if !failure.Code.Retryable() && s.share.commitFailure.GetCode() != failure.Code {
			a.reports = append(a.reports, fmt.Errorf("cannot commit: %w", failure))
		}
		s.share.commitFailure = failure
		for _, part := range parts {
			a.board.markDirty(part.window)
		}
		return
	}
	s.share.commitFailure = nil
	stale := map[queueName]bool{}
	for _, lease := range reply.GetLeases().GetLeases() {
		stale[queueName{lease.Topic, lease.Queue}] = true
	}
	for _, part := range parts {
		w := part.window
		if !stale[w.name] {
			w.committed = part.changes
		} else if a.board.closing && !w.dropped && w.changes > w.committed && w.releases <= 1 {
			a.consumer.closeErr = lastProgressLost(w, leaseLost(w.name))
		}
		if stale[w.name] || part.release {
			a.drop(s, w)
		}
	}
	a.board.notify()
}

func lastProgressLost(w *window, cause error) error {
	return fmt.Errorf("commit the last progress in topic %s, whose messages may come again: %w", w.name.topic, cause)
}
