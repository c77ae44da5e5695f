package client

import (
	"slices"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/filter"
)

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
