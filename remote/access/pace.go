package access

import (
	"sync/atomic"
	"time"

	"github.com/troupemq/troupe/messages"
)

// origin has a monotonic reading, and lies before any clock's now.
var origin = time.Now().Add(-50 * 365 * 24 * time.Hour)

// pace limits a rate, such as that of a user's sends. Unlike a token bucket it lets a batch of any size through and makes the
// following ones wait for it, so no rate is too low for a batch.
type pace struct {
	// paidUntil is the time since origin at which all that was admitted has been earned.
	paidUntil atomic.Int64
}

func (p *pace) admit(records []byte, perSecond uint32) bool {
	var count int64
	for err := error(nil); len(records) > 0 && err == nil; count++ {
		_, records, err = messages.CutRecord(records)
	}
	return p.take(count, perSecond)
}

func (p *pace) spent() bool {
	return time.Duration(p.paidUntil.Load()) >= time.Since(origin)+time.Second
}

func (p *pace) take(count int64, perSecond uint32) bool {
	now := time.Since(origin)
	for {
		paid := p.paidUntil.Load()
		if time.Duration(paid) >= now+time.Second {
			return false
		}
		if p.paidUntil.CompareAndSwap(paid, max(paid, int64(now))+count*int64(time.Second)/int64(perSecond)) {
			return true
		}
	}
}
