package client

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/filter"
)

// Strategy divides a topic's queues among a group's members. Members that disagree about it all follow
// the first of them that has a built-in one.
type Strategy struct {
	name  string
	owner func(topic string, queue, queues int, members []string) int
}

// Average gives each member a run of neighbouring queues; the runs differ in length by at most one.
func Average() Strategy {
	return Strategy{"average", func(_ string, queue, queues int, members []string) int {
		short, longRuns := queues/len(members), queues%len(members)
		if inLongRuns := longRuns * (short + 1); queue >= inLongRuns {
			return longRuns + (queue-inLongRuns)/short
		}
		return queue / (short + 1)
	}}
}

// Circular deals the queues out in turn.
func Circular() Strategy {
	return Strategy{"circular", func(_ string, queue, _ int, members []string) int { return queue % len(members) }}
}

// ConsistentHash moves only the queues that a joining member gains or a leaving one had, at the price of
// uneven shares. Each queue goes to the member with which it hashes highest.
func ConsistentHash() Strategy {
	return Strategy{"consistent-hash", func(topic string, queue, _ int, members []string) (owner int) {
		var highest uint64
		key := binary.BigEndian.AppendUint32([]byte(topic), uint32(queue))
		for i, member := range members {
			if hash := xxhash.Sum64(append(key, member...)); hash > highest {
				owner, highest = i, hash
			}
		}
		return owner
	}}
}

// StrategyFunc lets owner return the index of the member that gets a queue. The members are sorted IDs,
// each a client ID, "#" and a random suffix. It must not block, and must depend only on its arguments.
// Where it panics or names no member, Average decides and the fault is logged.
func StrategyFunc(owner func(topic string, queue, queues int, members []string) int) Strategy {
	return Strategy{"custom", owner}
}

// agreedWith returns the strategy that every member arrives at, so that no queue is left unclaimed.
func (s Strategy) agreedWith(members []*messages.Member) Strategy {
	for _, member := range members {
		for _, builtIn := range [...]Strategy{Average(), Circular(), ConsistentHash()} {
			if member.Strategy == builtIn.name {
				return builtIn
			}
		}
	}
	return s
}

// ownerOf always returns a member, even with an error.
func (s Strategy) ownerOf(topic string, queue, queues int, members []string) (member string, err error) {
	defer func() {
		if reason := recover(); reason != nil {
			member = members[Average().owner(topic, queue, queues, members)]
			err = fmt.Errorf("the allocation strategy failed on queue %d of topic %s: %v", queue, topic, reason)
		}
	}()
	return members[s.owner(topic, queue, queues, members)], nil
}

// wants is the filter of each topic that a member subscribes to.
type wants map[string]*filter.Filter

func (w wants) coversTopic(other wants, topic string) bool {
	mine, subscribed := w[topic]
	return subscribed && mine.Covers(other[topic])
}

func (w wants) coversAll(other wants) bool {
	for topic := range other {
		if !w.coversTopic(other, topic) {
			return false
		}
	}
	return true
}

// roster is a group's members, sorted by ID.
type roster []rosterEntry

type rosterEntry struct {
	id    string
	wants wants
	// noRetries marks a RocketMQ pull consumer, which never reads the retry topic.
	noRetries bool
}

func newRoster(members []*messages.Member) roster {
	entries := make(roster, len(members))
	for i, member := range members {
		entries[i] = rosterEntry{member.Id, wants{}, member.Guest != nil && !member.Guest.Push}
		for _, subscription := range member.Subscriptions {
			// A filter that this client cannot read counts as selecting everything, as it does in the broker.
			entries[i].wants[subscription.Topic], _ = filter.Compile(subscription.Filter)
		}
	}
	return entries
}

// readersOf returns the members that should share a topic's queues.
func (r roster) readersOf(topic string) []string {
	subscribed := func(w wants) bool { _, ok := w[topic]; return ok }
	return r.widest(subscribed, func(a, b wants) bool { return a.coversTopic(b, topic) })
}

// retryReaders returns the members that should share the group's retry queues.
func (r roster) retryReaders() []string {
	r = slices.DeleteFunc(slices.Clone(r), func(e rosterEntry) bool { return e.noRetries })
	return r.widest(func(w wants) bool { return len(w) > 0 }, wants.coversAll)
}

// widest returns the eligible members that want all that any of them wants, since those need turn no
// message away. If there are none, it returns all the eligible ones.
func (r roster) widest(eligible func(wants) bool, covers func(a, b wants) bool) (ids []string) {
	candidates := slices.DeleteFunc(slices.Clone(r), func(e rosterEntry) bool { return !eligible(e.wants) })
	if len(candidates) == 0 {
		return nil
	}
	best := candidates[0].wants
	for _, e := range candidates {
		if covers(e.wants, best) {
			best = e.wants
		}
	}
	exists := !slices.ContainsFunc(candidates, func(e rosterEntry) bool { return !covers(best, e.wants) })
	for _, e := range candidates {
		if !exists || covers(e.wants, best) {
			ids = append(ids, e.id)
		}
	}
	return ids
}
