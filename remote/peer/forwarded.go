package peer

import (
	"maps"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/mailbox"
)

// forgetAfter is how long past its wait an unanswered request is remembered. Its sender has given up by then.
const forgetAfter = 30 * time.Second

type forwardedKey struct {
	asker string
	id    uint64
}

type forwardedEntry struct {
	asker  *actor.PID
	peer   string
	forget time.Time
}

// forwarded holds the requests that this node has written to peers and not seen answered.
type forwarded struct {
	mu      sync.Mutex
	entries map[forwardedKey]forwardedEntry
	swept   time.Time
}

func (f *forwarded) add(peer string, p *parcel) {
	now := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.Sub(f.swept) > forgetAfter {
		f.swept = now
		maps.DeleteFunc(f.entries, func(_ forwardedKey, entry forwardedEntry) bool { return now.After(entry.forget) })
	}
	f.entries[forwardedKey{p.asker.Id, p.id}] = forwardedEntry{p.asker, peer, now.Add(p.wait + forgetAfter)}
}

func (f *forwarded) answered(asker string, replies ...*messages.Reply) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, reply := range replies {
		delete(f.entries, forwardedKey{asker, reply.Id})
	}
}

// interrupt answers everything that was written to the peer.
func (f *forwarded) interrupt(system *mailbox.System, peer string) {
	lost := map[forwardedKey]*actor.PID{}
	f.mu.Lock()
	for key, entry := range f.entries {
		if entry.peer == peer {
			lost[key] = entry.asker
			delete(f.entries, key)
		}
	}
	f.mu.Unlock()
	failure := messages.Fail(messages.Code_CODE_INTERRUPTED, "the link to node %s broke while the request was under way", peer)
	for key, asker := range lost {
		system.Send(asker, &messages.Reply{Id: key.id, Failure: failure})
	}
}
