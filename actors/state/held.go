package state

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/troupemq/troupe/messages"
)

// Held is a queue of records that wait for a time or a decision. A record's offset in it is its ticket.
// This set is the only truth about what still waits, so each record leaves it exactly once.
type Held struct {
	Pending *roaring64.Bitmap
	Next    uint64
}

func newHeld() *Held { return &Held{Pending: roaring64.New()} }

// Image encodes the queue.
func (h *Held) Image(topicID uint64) (*messages.HeldImage, error) {
	h.Pending.RunOptimize()
	pending, err := h.Pending.MarshalBinary()
	return &messages.HeldImage{TopicId: topicID, NextTicket: h.Next, Pending: pending}, err
}

// RestoreHeld decodes a queue.
func RestoreHeld(image *messages.HeldImage) (*Held, error) {
	held := &Held{Pending: roaring64.New(), Next: image.NextTicket}
	return held, held.Pending.UnmarshalBinary(image.Pending)
}

func (s *State) unhold(command *messages.Unhold) {
	held := s.Held[command.TopicId]
	for _, ticket := range command.Tickets {
		held.Pending.Remove(ticket)
	}
	s.observer.HeldChanged(command.TopicId, command.Tickets)
}
