package messages

import (
	"cmp"
	"slices"
)

// Named is a catalog entry that is kept sorted by name.
type Named interface{ GetName() string }

// Search returns where a name is, or belongs, in a sorted list.
func Search[T Named](sorted []T, name string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(entry T, name string) int { return cmp.Compare(entry.GetName(), name) })
}

// Find returns the entry of that name in a sorted list, or nil.
func Find[T Named](sorted []T, name string) (entry T) {
	if at, found := Search(sorted, name); found {
		entry = sorted[at]
	}
	return entry
}

// Put returns a copy of a sorted list in which the entries replace those of the same name.
func Put[T Named](sorted []T, entries ...T) []T {
	if len(entries) == 0 {
		return sorted
	}
	sorted = slices.Clone(sorted)
	for _, entry := range entries {
		if at, found := Search(sorted, entry.GetName()); found {
			sorted[at] = entry
		} else {
			sorted = slices.Insert(sorted, at, entry)
		}
	}
	return sorted
}

// Remove returns a copy of a list without the named entries.
func Remove[T Named](entries []T, names ...string) []T {
	if len(names) == 0 {
		return entries
	}
	return slices.DeleteFunc(slices.Clone(entries), func(entry T) bool { return slices.Contains(names, entry.GetName()) })
}

// CheckBroker returns a failure unless name can name a broker group.
func CheckBroker(name string) error { return checkName("broker group", name, MaxTopicName) }

// GroupTopic returns the settings of a retry or dead-letter topic: queue n lives in broker group n.
func GroupTopic(name string, brokers int) *Topic {
	topic := &Topic{Name: name, WriteQueues: uint32(brokers), Placement: make([]uint32, brokers)}
	for broker := range topic.Placement {
		topic.Placement[broker] = uint32(broker)
	}
	return topic
}

// Member returns the replica with this Raft ID, or nil.
func (m *Membership) Member(id uint64) *ReplicaMember {
	for _, replica := range m.GetReplicas() {
		if replica.Id == id {
			return replica
		}
	}
	return nil
}

// Voters counts the replicas that vote.
func (m *Membership) Voters() int {
	voters := 0
	for _, replica := range m.GetReplicas() {
		if replica.Voter {
			voters++
		}
	}
	return voters
}

// MissingReplicas lists the nodes that the layout wants in a broker group, and that are not in it in that role.
func MissingReplicas(wanted *BrokerLayout, actual *Membership) []string {
	return slices.DeleteFunc(slices.Concat(wanted.Voters, wanted.Learners), func(node string) bool {
		return slices.ContainsFunc(actual.GetReplicas(), func(member *ReplicaMember) bool {
			return member.Node == node && member.Voter == slices.Contains(wanted.Voters, node)
		})
	})
}
