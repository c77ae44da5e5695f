package actors

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/troupemq/troupe/store"
)

// raftLog is the store as Raft sees it. Recent entries come from memory, and older ones from the segments.
type raftLog struct {
	store *store.Store
	// met reports damage.
	met func(error) error
	// hard and conf are how the replica started.
	hard *raftpb.HardState
	conf *raftpb.ConfState
	// recent is consecutive, and ends with the last entry handed to the Flusher.
	recent      []*raftpb.Entry
	recentBytes int
}

func storeEntry(entry *raftpb.Entry) store.Entry {
	return store.Entry{Term: entry.GetTerm(), Index: entry.GetIndex(), Type: uint8(entry.GetType()), Data: entry.Data}
}

func (l *raftLog) remember(entries []*raftpb.Entry) {
	// Raft may still hold slices of recent, so a conflicting suffix is not overwritten in place.
	for last := len(l.recent) - 1; last >= 0 && l.recent[last].GetIndex() >= entries[0].GetIndex(); last-- {
		l.recentBytes -= weight(l.recent[last])
		l.recent = l.recent[:last:last]
	}
	for _, entry := range entries {
		l.recentBytes += weight(entry)
	}
	l.recent = append(l.recent, entries...)
}

// forget drops applied entries until at most keepBytes remain.
func (l *raftLog) forget(applied uint64, keepBytes int) {
	for len(l.recent) > 0 && l.recent[0].GetIndex() <= applied && l.recentBytes > keepBytes {
		l.recentBytes -= weight(l.recent[0])
		l.recent[0], l.recent = nil, l.recent[1:]
	}
}

func weight(entry *raftpb.Entry) int { return len(entry.Data) + 128 }

func (l *raftLog) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return l.hard, l.conf, nil
}

func (l *raftLog) FirstIndex() (uint64, error) { return l.store.FirstIndex(), nil }
func (l *raftLog) LastIndex() (uint64, error)  { return l.store.LastIndex(), nil }

func (l *raftLog) Term(index uint64) (uint64, error) {
	if term, known := l.store.Term(index); known {
		return term, nil
	}
	if index < l.store.FirstIndex() {
		return 0, raft.ErrCompacted
	}
	return 0, raft.ErrUnavailable
}

func (l *raftLog) Entries(lo, hi, maxBytes uint64) ([]*raftpb.Entry, error) {
	if len(l.recent) > 0 && lo >= l.recent[0].GetIndex() {
		var entries []*raftpb.Entry
		var size uint64
		for _, entry := range l.recent[lo-l.recent[0].GetIndex() : hi-l.recent[0].GetIndex()] {
			if size += uint64(len(entry.Data)); size > maxBytes && len(entries) > 0 {
				break
			}
			entries = append(entries, entry)
		}
		return entries, nil
	}
	stored, err := l.store.Entries(lo, hi, maxBytes)
	if err != nil {
		// Any other error makes Raft panic. This one makes it try a snapshot, while the damage is mended.
		if _ = l.met(err); lo < l.store.FirstIndex() || store.IsDamage(err) {
			return nil, raft.ErrCompacted
		}
		return nil, err
	}
	entries := make([]*raftpb.Entry, len(stored))
	for i, entry := range stored {
		entries[i] = &raftpb.Entry{Term: new(entry.Term), Index: new(entry.Index), Type: raftpb.EntryType(entry.Type).Enum(), Data: entry.Data}
	}
	return entries, nil
}

// Snapshot only names a point in the log. The data does not travel through Raft.
func (l *raftLog) Snapshot() (*raftpb.Snapshot, error) {
	index := l.store.FirstIndex() - 1
	term, known := l.store.Term(index)
	if !known || index == 0 {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: &index, Term: &term}}, nil
}
