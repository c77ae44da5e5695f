package state

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"time"

	"github.com/troupemq/troupe/messages"
)

type producerKey struct {
	producer, topicID uint64
	queue             uint32
}

// producers remembers each producer's latest send to each queue for at least messages.SequenceWindow.
type producers struct {
	latest  map[producerKey]*messages.ProducerMark
	sweptMs int64
}

func (p *producers) put(mark *messages.ProducerMark) {
	p.latest[producerKey{mark.Producer, mark.TopicId, mark.Queue}] = mark
}

func (p *producers) expire(nowMs int64) {
	if nowMs-p.sweptMs < time.Minute.Milliseconds() {
		return
	}
	p.sweptMs = nowMs
	maps.DeleteFunc(p.latest, func(_ producerKey, mark *messages.ProducerMark) bool {
		return nowMs-mark.TimeMs > messages.SequenceWindow.Milliseconds()
	})
}

// Mark remembers a send of the current entry, taking over the mark.
func (s *State) Mark(mark *messages.ProducerMark) {
	mark.TimeMs = s.TimeMs
	s.producers.put(mark)
}

// LatestSend returns a producer's latest send to a queue, or nil.
func (s *State) LatestSend(producer, topicID uint64, queue uint32) *messages.ProducerMark {
	return s.producers.latest[producerKey{producer, topicID, queue}]
}

// Digest stands for an idempotency key within a topic.
type Digest [16]byte

// DigestOf returns a key's digest.
func DigestOf(topicID uint64, key []byte) Digest {
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(nil, topicID), key...))
	return Digest(sum[:])
}

// keys remembers idempotency keys within the window that messages.IdempotencyWindow states.
type keys struct {
	byDigest map[Digest]*messages.KeyMark
	order    []*messages.KeyMark
}

func (k *keys) add(mark *messages.KeyMark) {
	k.byDigest[Digest(mark.Digest)] = mark
	k.order = append(k.order, mark)
}

func (k *keys) expire(nowMs int64) {
	for len(k.order) > messages.MaxIdempotencyKeys ||
		len(k.order) > 0 && nowMs-k.order[0].TimeMs > messages.IdempotencyWindow.Milliseconds() {
		delete(k.byDigest, Digest(k.order[0].Digest))
		k.order[0], k.order = nil, k.order[1:]
	}
}

// FirstWithKey returns the receipt of the message that had this key, or nil.
func (s *State) FirstWithKey(digest Digest) *messages.Receipt {
	return s.keys.byDigest[digest].GetReceipt()
}
