package load

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/bits-and-blooms/bitset"
)

// A body is a header and random filler, which no broker can shrink by compressing it:
//
//	run ID 8 | sequence number 8 | nanoseconds from the run's start until it was due 8 | filler
const (
	// MinSize is the smallest body.
	MinSize = 24
	// The filler starts at one of this many places in the run's random bytes, so that neighbours differ.
	fillerShifts = 4093
)

// Run is the messages that one measurement sends to one topic.
type Run struct {
	topic   string
	size    int
	id      [8]byte
	filler  []byte
	started time.Time
	next    uint64
	acked   bitset.BitSet
}

// NewRun prepares to send bodies of size bytes, which is at least MinSize.
func NewRun(topic string, size int) *Run {
	r := &Run{topic: topic, size: size, filler: make([]byte, size+fillerShifts), started: time.Now()}
	rand.Read(r.id[:])
	rand.Read(r.filler)
	return r
}

func (r *Run) now() time.Duration { return time.Since(r.started) }

func (r *Run) fillerOf(sequence uint64) []byte {
	return r.filler[sequence%fillerShifts:][:r.size-MinSize]
}

func (r *Run) encode(body []byte, sequence uint64, due time.Duration) []byte {
	body = append(body[:0], r.id[:]...)
	body = binary.LittleEndian.AppendUint64(body, sequence)
	body = binary.LittleEndian.AppendUint64(body, uint64(due))
	return append(body, r.fillerOf(sequence)...)
}

func (r *Run) owns(body []byte) bool { return bytes.HasPrefix(body, r.id[:]) }

func (r *Run) decode(body []byte) (sequence uint64, due time.Duration, intact bool) {
	if len(body) != r.size {
		return 0, 0, false
	}
	sequence = binary.LittleEndian.Uint64(body[8:])
	due = time.Duration(binary.LittleEndian.Uint64(body[16:]))
	return sequence, due, bytes.Equal(body[MinSize:], r.fillerOf(sequence))
}
