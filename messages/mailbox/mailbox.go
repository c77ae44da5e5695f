package mailbox

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
)

// countedMailbox counts the messages that wait for actors of one kind, and answers the requests that are
// left when its actor stops, which protoactor would drop in silence.
type countedMailbox struct {
	actor.Mailbox
	actor.MessageInvoker
	stats *kindStats
	// stopped is the actor's last incarnation, once it has stopped.
	stopped *shell
}

func newMailbox(queue actor.Mailbox, stats *kindStats) actor.Mailbox {
	return &countedMailbox{Mailbox: queue, stats: stats}
}

func (m *countedMailbox) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.MessageInvoker = invoker
	m.Mailbox.RegisterHandlers(m, dispatcher)
}

func (m *countedMailbox) PostUserMessage(message any) {
	m.stats.queued.Add(1)
	m.Mailbox.PostUserMessage(message)
}

func (m *countedMailbox) InvokeUserMessage(message any) {
	m.stats.queued.Add(-1)
	if last := m.stopped; last != nil {
		last.system.bounce(message, messages.Code_CODE_UNAVAILABLE, "the "+m.stats.kind+" actor has stopped")
		return
	}
	m.MessageInvoker.InvokeUserMessage(message)
}

func (m *countedMailbox) InvokeSystemMessage(message any) {
	// A restart that was waiting out its backoff would bring a stopped actor back to life.
	if _, restart := message.(*actor.Restart); restart && m.shell().stopping {
		return
	}
	m.MessageInvoker.InvokeSystemMessage(message)
	if last := m.shell(); last.stopped && m.stopped == nil {
		m.stopped = last
		m.PostSystemMessage(&actor.ResumeMailbox{}) // A crash may have suspended it.
	}
}

func (m *countedMailbox) shell() *shell { return m.MessageInvoker.(actor.Context).Actor().(*shell) }

// Self tells a Runtime's mailbox whose it is.
func (m *countedMailbox) Self() *actor.PID { return m.MessageInvoker.(actor.Context).Self() }
