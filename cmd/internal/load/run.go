package load

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"time"

	"github.com/bits-and-blooms/bitset"
)

// A body is one line of text: a header, and random base64 that compression can shrink by only a quarter.
//
//	run ID 8 | base64 of (sequence number 6, nanoseconds from the run's start until it was due 6) 16 | filler
const (
	// MinSize is the smallest body.
	MinSize = 24
	idSize  = 8
	// The filler starts at one of this many places in the run's random text, so that neighbours differ.
	fillerShifts = 4093
)

// Run is the messages that one measurement sends to one topic.
type Run struct {
	// Keys, unless zero, says that message n has the ordering key n%Keys. One message of a key is in flight
	// at a time, and readers must keep their order.
	Keys uint64
	// OneIn, unless zero, says that readers filter, and must bring only the messages whose numbers it divides.
	OneIn uint64

	topic string
	size  int
	// text is the ID, and then what the fillers are cut from.
	text    []byte
	started time.Time
	next    uint64
	acked   bitset.BitSet
}

// NewRun prepares to send bodies of size bytes, which is at least MinSize.
func NewRun(topic string, size int) *Run {
	noise := make([]byte, size+fillerShifts)
	rand.Read(noise)
	return &Run{topic: topic, size: size, text: base64.RawURLEncoding.AppendEncode(nil, noise)[:len(noise)], started: time.Now()}
}

// Topic returns where the run sends.
func (r *Run) Topic() string { return r.topic }

// Expected counts the messages that a reader must bring.
func (r *Run) Expected() uint64 { return uint64(r.acked.Count()) }

// Text returns the ID and the text that fillers are cut from, for a generator in another process.
func (r *Run) Text() []byte { return r.text }

// Delegate lets such a generator send. It gets the first number to use, and returns how many messages in a row
// were acknowledged.
func (r *Run) Delegate(send func(first uint64) uint64) {
	for range send(r.next) {
		r.expect(r.next)
		r.next++
	}
}

// Sequence returns the number of a body that a Run has made, from which a Driver derives its key or tag.
func Sequence(body []byte) uint64 { return decodeNumber(body[idSize:]) }

func (r *Run) now() time.Duration { return time.Since(r.started) }

func (r *Run) selects(sequence uint64) bool { return r.OneIn == 0 || sequence%r.OneIn == 0 }

func (r *Run) expect(sequence uint64) {
	if r.selects(sequence) {
		r.acked.Set(uint(sequence))
	}
}

// keyInFlight reports whether the next message must wait for the last one with its key.
func (r *Run) keyInFlight() bool {
	return r.Keys > 0 && r.next >= r.Keys && !r.acked.Test(uint(r.next-r.Keys))
}

func (r *Run) fillerOf(sequence uint64) []byte {
	return r.text[idSize+sequence%fillerShifts:][:r.size-MinSize]
}

func (r *Run) encode(body []byte, sequence uint64, due time.Duration) []byte {
	body = append(body[:0], r.text[:idSize]...)
	body = appendNumber(appendNumber(body, sequence), uint64(due))
	return append(body, r.fillerOf(sequence)...)
}

func (r *Run) owns(body []byte) bool { return bytes.HasPrefix(body, r.text[:idSize]) }

func (r *Run) decode(body []byte) (sequence uint64, due time.Duration, intact bool) {
	if len(body) != r.size {
		return 0, 0, false
	}
	sequence = Sequence(body)
	return sequence, time.Duration(decodeNumber(body[idSize+8:])), bytes.Equal(body[MinSize:], r.fillerOf(sequence))
}

func appendNumber(text []byte, number uint64) []byte {
	var raw [8]byte
	binary.LittleEndian.PutUint64(raw[:], number)
	return base64.RawURLEncoding.AppendEncode(text, raw[:6])
}

func decodeNumber(text []byte) uint64 {
	var raw [8]byte
	if _, err := base64.RawURLEncoding.Decode(raw[:], text[:8]); err != nil {
		return 1<<48 - 1 // No run gets so far, so it counts as damage.
	}
	return binary.LittleEndian.Uint64(raw[:])
}
