package admin

import (
	"time"

	"github.com/troupemq/troupe/messages"
)

// ActorKind reports on all of a node's actors of one kind, since the node started.
type ActorKind struct {
	Kind string
	// Queued counts the messages in the mailboxes of the Live actors.
	Live, Queued, Crashes int64
	// LastCrash is zero if there has been none. The node's log has all of LastReason, and the stack.
	LastCrash  time.Time `json:",omitzero"`
	LastReason string
}

func describeActors(census []*messages.ActorCensus) []ActorKind {
	kinds := make([]ActorKind, len(census))
	for i, kind := range census {
		kinds[i] = ActorKind{kind.Kind, kind.Live, kind.Queued, kind.Crashes, timeAtMs(kind.LastCrashMs), kind.LastReason}
	}
	return kinds
}
