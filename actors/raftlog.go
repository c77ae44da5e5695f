package actors

import (
	"context"
	"fmt"
	"log/slog"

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

// raftLogger sends Raft's running commentary to the debug level; the Replica logs what matters itself.
type raftLogger struct{ log *slog.Logger }

func (l raftLogger) printf(level slog.Level, format string, v ...any) {
	if l.log.Enabled(context.Background(), level) {
		l.log.Log(context.Background(), level, "raft: "+fmt.Sprintf(format, v...))
	}
}

func (raftLogger) Debug(...any)                       {}
func (raftLogger) Debugf(string, ...any)              {}
func (l raftLogger) Info(v ...any)                    { l.Infof("%s", fmt.Sprint(v...)) }
func (l raftLogger) Infof(format string, v ...any)    { l.printf(slog.LevelDebug, format, v...) }
func (l raftLogger) Warning(v ...any)                 { l.Warningf("%s", fmt.Sprint(v...)) }
func (l raftLogger) Warningf(format string, v ...any) { l.printf(slog.LevelDebug, format, v...) }
func (l raftLogger) Error(v ...any)                   { l.Errorf("%s", fmt.Sprint(v...)) }
func (l raftLogger) Errorf(format string, v ...any)   { l.printf(slog.LevelError, format, v...) }
func (raftLogger) Fatal(v ...any)                     { panic(fmt.Sprint(v...)) }
func (raftLogger) Fatalf(format string, v ...any)     { panic(fmt.Sprintf(format, v...)) }
func (raftLogger) Panic(v ...any)                     { panic(fmt.Sprint(v...)) }
func (raftLogger) Panicf(format string, v ...any)     { panic(fmt.Sprintf(format, v...)) }
