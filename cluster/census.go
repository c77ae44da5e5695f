package cluster

import (
	"strings"

	"github.com/troupemq/troupe/messages"
)

// maxReason keeps a heartbeat small whatever an actor panicked with.
const maxReason = 200

func (n *Node) reportActors() (census []*messages.ActorCensus) {
	for _, kind := range n.Census() {
		counted := &messages.ActorCensus{Kind: kind.Name, Live: kind.Live, Queued: kind.Queued, Crashes: kind.Crashes}
		if crash := kind.LastCrash; !crash.At.IsZero() {
			counted.LastCrashMs = crash.At.UnixMilli()
			counted.LastReason = strings.ToValidUTF8(crash.Reason[:min(len(crash.Reason), maxReason)], "")
		}
		census = append(census, counted)
	}
	return census
}
