package grpc

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/internal/errand"
)

const (
	// maxRenewal is RocketMQ's time limit for a handler. It also frees a message whose client never got it.
	maxRenewal = 15 * time.Minute
	// maxRenewed limits the deliveries that a connection renews. Push consumers hold 1,024 by default.
	maxRenewed      = 100_000
	renewalsPerHold = 4
)

// renewals has the deliveries that a connection's push consumers have yet to answer for.
type renewals struct {
	mu    sync.Mutex
	held  map[consumer]*holding
	count int
}

type holding struct {
	login *messages.Login
	since map[receipt]time.Time
}

// keepHidden renews deliveries until they are forgotten.
func (c *call) keepHidden(who consumer, deliveries []delivery) {
	r, now := &c.renewals, time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held == nil {
		r.held = map[consumer]*holding{}
		c.calls.Go(c.renew)
	}
	if r.held[who] == nil {
		r.held[who] = &holding{since: map[receipt]time.Time{}}
	}
	held := r.held[who]
	held.login = c.login
	for _, d := range deliveries[:min(len(deliveries), maxRenewed-r.count)] {
		held.since[d.receipt] = now
		r.count++
	}
}

func (r *renewals) forget(who consumer, receipts ...receipt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if held := r.held[who]; held != nil {
		r.count -= len(held.since)
		for _, gone := range receipts {
			delete(held.since, gone)
		}
		r.count += len(held.since)
	}
}

func (r *renewals) forgetMember(member string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for who, held := range r.held {
		if who.member == member {
			r.count -= len(held.since)
			delete(r.held, who)
		}
	}
}

// renewal is the deliveries of one consumer from one broker group, so that a group without a leader holds up no other.
type renewal struct {
	consumer
	broker uint32
	login  *messages.Login
}

// due returns the deliveries that are at least this old, and drops those that are too old.
func (r *renewals) due(age time.Duration) map[renewal][]receipt {
	due, now := map[renewal][]receipt{}, time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count = 0
	for who, held := range r.held {
		maps.DeleteFunc(held.since, func(_ receipt, since time.Time) bool { return now.Sub(since) > maxRenewal })
		if r.count += len(held.since); len(held.since) == 0 {
			delete(r.held, who)
		}
		for delivered, since := range held.since {
			if key := (renewal{who, delivered.broker, held.login}); now.Sub(since) >= age {
				due[key] = append(due[key], delivered)
			}
		}
	}
	return due
}

func (s *session) renew() {
	hold := s.gateway.options.Hold
	for interval := hold / renewalsPerHold; s.ctx.Err() == nil; errand.Pause(s.ctx, interval) {
		for key, receipts := range s.renewals.due(interval) {
			s.calls.Go(func() {
				slices.SortFunc(receipts, func(a, b receipt) int { return cmp.Compare(a.queue, b.queue) })
				for ended, err := range s.extend(key.login, key.consumer, receipts, hold.Milliseconds()) {
					if !messages.CodeOf(err).Retryable() {
						s.renewals.forget(key.consumer, ended)
					}
				}
			})
		}
	}
}
