package history

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

// MaxMemory is what a node with default limits may use under any load, not counting mapped files.
const MaxMemory = 1 << 30

// Under a flood that is long enough to measure, goodput must stay above this share of its peak.
const minGoodput, shortestJudgedFlood = 0.8, 10 * time.Second

const never = time.Duration(math.MaxInt64)

// Service tells when messages got through, from sender to handler.
type Service struct{ queues map[Queue][]Span }

// Service indexes the messages that are neither held nor retried.
func (h *History) Service() Service {
	queues := h.trips()
	for _, trips := range queues {
		for i := len(trips) - 2; i >= 0; i-- {
			trips[i].End = min(trips[i].End, trips[i+1].End)
		}
	}
	return Service{queues}
}

// trips has, for each queue and in the order sent, the spans from a send to the first call of its handler.
// The trip of a message that no handler wanted ends when it is acknowledged.
func (h *History) trips() map[Queue][]Span {
	delivered := h.first(func(*Delivery) bool { return true })
	queues := map[Queue][]Span{}
	for _, send := range h.Sends {
		if send.Outcome == Acknowledged && !send.Held {
			at, seen := delivered[send.Message]
			if !seen && send.Unwanted {
				at = send.End
			} else if !seen {
				at = never
			}
			if send.Resizable { // Some of its queues may take no more sends.
				send.Number = 0
			}
			queues[send.Queue] = append(queues[send.Queue], Span{send.Begin, at})
		}
	}
	for _, trips := range queues {
		slices.SortFunc(trips, func(a, b Span) int { return cmp.Compare(a.Begin, b.Begin) })
	}
	return queues
}

// Recovery returns how long after a moment every queue had carried a message sent since, if they all did.
func (s Service) Recovery(after time.Duration) (took time.Duration, recovered bool) {
	latest := after
	for _, trips := range s.queues {
		next := sort.Search(len(trips), func(i int) bool { return trips[i].Begin >= after })
		if next == len(trips) {
			return 0, false
		}
		latest = max(latest, trips[next].End)
	}
	return latest - after, latest != never && len(s.queues) > 0
}

func (c *checker) recovery(f *Finding) {
	for _, what := range c.Stuck {
		f.require(false, "%s", what)
	}
	service := c.Service()
	for _, fault := range c.Faults {
		_, recovered := service.Recovery(fault.End)
		f.require(recovered, "after the %s of %s ended at %v, some queue never carried another message", fault.Kind, fault.Target, fault.End)
	}
}

func (c *checker) overload(f *Finding) {
	for _, sample := range c.Memory {
		f.require(sample.Bytes <= MaxMemory, "at %v %s used %d MiB", sample.At, sample.Process, sample.Bytes>>20)
	}
	for _, fault := range c.Faults {
		if !fault.Overload {
			continue
		}
		var sent, stored int
		for _, send := range c.Sends {
			if fault.Begin <= send.Begin && send.Begin <= fault.End {
				sent++
				if send.Outcome != Refused && send.Outcome != Unknown {
					stored++
				}
			}
		}
		f.require(2*stored > sent, "under the %s that began at %v, only %d of other clients' %d sends succeeded", fault.Kind, fault.Begin, stored, sent)
		if rates := fault.Goodput; rates != nil && fault.End-fault.Begin >= shortestJudgedFlood && c.alone(fault) {
			f.require(rates.Flooded > minGoodput*rates.Peak, "under the %s that began at %v, %.1f MiB/s were acknowledged in time, after a peak of %.1f",
				fault.Kind, fault.Begin, rates.Flooded/(1<<20), rates.Peak/(1<<20))
		}
	}
}

// alone reports whether no other fault overlaps this one.
func (c *checker) alone(fault Fault) bool {
	return !slices.ContainsFunc(c.Faults, func(other Fault) bool {
		return other != fault && other.Begin <= fault.End && fault.Begin <= other.End
	})
}
