package mailbox

import (
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
)

// box is an actor's mailbox. It counts the messages that wait, and covers the two ends of the actor's life,
// where protoactor's would jam or drop requests in silence.
type box struct {
	actor.Mailbox
	actor.MessageInvoker
	stats *kindStats
	// stopped is the actor's last incarnation, once it has stopped.
	stopped *shell

	// Mail is held until the box is open. protoactor registers a name before its mailbox has a dispatcher:
	// a message in between panics its sender, and leaves the mailbox stuck for ever.
	open         atomic.Bool
	mu           sync.Mutex
	user, system []any
}

func (m *box) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.MessageInvoker = invoker
	m.Mailbox.RegisterHandlers(m, dispatcher)
}

func (m *box) PostUserMessage(message any) {
	m.stats.queued.Add(1)
	if !m.hold(&m.user, message) {
		m.Mailbox.PostUserMessage(message)
	}
}

func (m *box) PostSystemMessage(message any) {
	// Started comes from the spawner, once the mailbox works, and must be first.
	if _, started := message.(*actor.Started); started || !m.hold(&m.system, message) {
		m.Mailbox.PostSystemMessage(message)
	}
}

func (m *box) hold(list *[]any, message any) bool {
	if m.open.Load() {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.open.Load() {
		*list = append(*list, message)
	}
	return !m.open.Load()
}

func (m *box) Start() {
	m.Mailbox.Start()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, message := range m.system {
		m.Mailbox.PostSystemMessage(message)
	}
	for _, message := range m.user {
		m.Mailbox.PostUserMessage(message)
	}
	m.user, m.system = nil, nil
	m.open.Store(true)
}

func (m *box) InvokeUserMessage(message any) {
	m.stats.queued.Add(-1)
	if last := m.stopped; last != nil {
		last.system.bounce(message, messages.Code_CODE_UNAVAILABLE, "the "+m.stats.kind+" actor has stopped")
		return
	}
	m.MessageInvoker.InvokeUserMessage(message)
}

func (m *box) InvokeSystemMessage(message any) {
	// A restart that was waiting out its backoff would bring a stopped actor back to life.
	if _, restart := message.(*actor.Restart); restart && m.shell().stopping {
		return
	}
	m.MessageInvoker.InvokeSystemMessage(message)
	if last := m.shell(); last.stopped && m.stopped == nil {
		m.stopped = last
		m.Mailbox.PostSystemMessage(&actor.ResumeMailbox{}) // A crash may have suspended it.
	}
}

func (m *box) shell() *shell { return m.MessageInvoker.(actor.Context).Actor().(*shell) }

// Self tells a Runtime's mailbox whose it is.
func (m *box) Self() *actor.PID { return m.MessageInvoker.(actor.Context).Self() }
