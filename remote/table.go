package remote

import (
	"time"

	"github.com/troupemq/troupe/messages"
)

// pending is what a connection remembers of an unanswered request. It does not keep the request itself.
type pending struct {
	clientID uint64
	// deadline counts from the connection's start.
	deadline time.Duration
	// It holds either bytes of the requests budget or units of the parked one.
	bytes, parked int
	leaving       *member
	// cancellation withdraws a parked request once its client has gone.
	cancellation *messages.Request
}

// table holds a connection's unanswered requests under numbers of its own, so that a client's choice of
// IDs can confuse nobody else.
type table struct {
	entries map[uint64]pending
	last    uint64
	// active counts the entries that are not parked.
	active int
}

// nextNumber returns what add will return next.
func (t *table) nextNumber() uint64 { return t.last + 1 }

func (t *table) add(entry pending) uint64 {
	if t.entries == nil {
		t.entries = map[uint64]pending{}
	}
	t.last++
	t.entries[t.last] = entry
	if entry.parked == 0 {
		t.active++
	}
	return t.last
}

func (t *table) remove(number uint64) (pending, bool) {
	entry, ok := t.entries[number]
	if ok {
		delete(t.entries, number)
		if entry.parked == 0 {
			t.active--
		}
	}
	return entry, ok
}

// sweep calls expire, which must remove it, for each overdue entry. It returns the earliest deadline
// that is left, or zero.
func (t *table) sweep(now time.Duration, expire func(number uint64)) (next time.Duration) {
	for number, entry := range t.entries {
		if entry.deadline <= now {
			expire(number)
		} else if next == 0 || entry.deadline < next {
			next = entry.deadline
		}
	}
	if next == 0 {
		t.entries = nil // A map never shrinks, and the connection may stay idle.
	}
	return next
}
