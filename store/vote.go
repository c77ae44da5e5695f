package store

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupemq/troupe/store/disk"
)

// The vote file has two copies, a page apart, that are overwritten in turn. The later one counts.
//
//	preamble 16, sequence 8, term 8, vote 8, synced position 8, commit index 8, CRC 4
const (
	voteCopySize   = preambleSize + 5*8 + 4
	voteCopyStride = 4096
)

type voteState struct{ sequence, term, vote, synced, commit uint64 }

func (v voteState) encode() []byte {
	return seal(appendNumbers(voteKind.preamble(), v.sequence, v.term, v.vote, v.synced, v.commit))
}

type voteFile struct {
	folder
	state atomic.Pointer[voteState]

	mu     sync.Mutex
	file   disk.File // Nil until something is saved.
	closed bool
}

// load reads the file, if it is among the names.
func (v *voteFile) load(names []string) error {
	v.state.Store(&voteState{})
	if !slices.Contains(names, voteKind.name) {
		return nil
	}
	data, err := v.read(voteKind.name)
	if err != nil {
		return err
	}
	state, err := decodeVote(v.path(voteKind.name), data)
	if err != nil {
		return err
	}
	v.state.Store(state)
	v.file, _, err = v.open(voteKind.name)
	return err
}

func decodeVote(path string, data []byte) (*voteState, error) {
	var latest *voteState
	for at := 0; at <= voteCopyStride && at+voteCopySize <= len(data); at += voteCopyStride {
		b := data[at : at+voteCopySize]
		if err := voteKind.check(path, b); errors.Is(err, ErrNewerFormat) {
			return nil, err
		} else if err != nil || !sealed(b) {
			continue
		}
		b = b[preambleSize:]
		state := &voteState{be.Uint64(b), be.Uint64(b[8:]), be.Uint64(b[16:]), be.Uint64(b[24:]), be.Uint64(b[32:])}
		if latest == nil || state.sequence > latest.sequence {
			latest = state
		}
	}
	if latest == nil {
		return nil, &DamageError{path, 0, "both copies of the vote fail their checksums"}
	}
	return latest, nil
}

// create makes sure that the file exists.
func (v *voteFile) create() error { return v.update(func(*voteState) {}) }

// update durably changes the state.
func (v *voteFile) update(change func(*voteState)) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	old := *v.state.Load()
	next := old
	change(&next)
	var err error
	switch {
	case v.closed:
		return ErrClosed
	case v.file == nil:
		data := make([]byte, voteCopyStride, voteCopyStride+voteCopySize)
		copy(data, next.encode())
		if err = v.writeBytes(voteKind.name, append(data, next.encode()...)); err == nil {
			v.file, _, err = v.open(voteKind.name)
		}
	case next != old:
		// Damage to one copy must not bring back an old vote, nor a claim to bytes that were erased.
		both := next.term != old.term || next.vote != old.vote || next.synced < old.synced
		if err = v.overwrite(&next); err == nil && both {
			err = v.overwrite(&next)
		}
	}
	if err == nil {
		v.state.Store(&next)
	}
	return err
}

func (v *voteFile) overwrite(state *voteState) error {
	state.sequence++
	if _, err := v.file.WriteAt(state.encode(), int64(state.sequence%2)*voteCopyStride); err != nil {
		return err
	}
	return v.file.Sync()
}

func (v *voteFile) close() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed = true; v.file == nil {
		return nil
	}
	return v.file.Close()
}

// SaveVote durably records Raft's term and vote.
func (s *Store) SaveVote(term, vote uint64) error {
	if err := s.failure(); err != nil {
		return err
	}
	return s.poison(s.vote.update(func(v *voteState) { v.term, v.vote = term, vote }))
}

// Vote returns what SaveVote last recorded.
func (s *Store) Vote() (term, vote uint64) {
	state := s.vote.state.Load()
	return state.term, state.vote
}
