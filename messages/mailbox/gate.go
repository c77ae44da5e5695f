package mailbox

import (
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
)

// gate holds an actor's mail until it has been spawned. protoactor registers a name before its mailbox
// has a dispatcher: a message in between panics its sender, and leaves the mailbox stuck for ever.
type gate struct {
	actor.Mailbox
	open atomic.Bool

	mu           sync.Mutex
	user, system []any
}

func (g *gate) hold(list *[]any, message any) bool {
	if g.open.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.open.Load() {
		*list = append(*list, message)
	}
	return !g.open.Load()
}

func (g *gate) PostUserMessage(message any) {
	if !g.hold(&g.user, message) {
		g.Mailbox.PostUserMessage(message)
	}
}

func (g *gate) PostSystemMessage(message any) {
	// Started comes from the spawner, once the mailbox works, and must be first.
	if _, started := message.(*actor.Started); started || !g.hold(&g.system, message) {
		g.Mailbox.PostSystemMessage(message)
	}
}

func (g *gate) Start() {
	g.Mailbox.Start()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, message := range g.system {
		g.Mailbox.PostSystemMessage(message)
	}
	for _, message := range g.user {
		g.Mailbox.PostUserMessage(message)
	}
	g.user, g.system = nil, nil
	g.open.Store(true)
}
