package client

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/client/internal/link"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/mailbox"
)

// post is how the world reaches one incarnation of an actor: by replies, and by a single alarm.
type post struct {
	system *mailbox.System
	self   *actor.PID
	reply  func(*messages.Reply)
	timer  *time.Timer
	due    time.Time
}

func newPost(system *mailbox.System, self *actor.PID) post {
	return post{system: system, self: self, reply: func(reply *messages.Reply) { system.Send(self, reply) }}
}

// call returns a call whose reply comes to the actor.
func (p *post) call(broker uint32, timeout time.Duration) *link.Call {
	return &link.Call{Request: messages.Request{Broker: broker}, Timeout: timeout, Done: p.reply}
}

// wakeAt asks for a ClientAlarm no later than due. After an alarm the actor asks anew for all it needs.
func (p *post) wakeAt(due time.Time) {
	if !p.due.IsZero() && !due.Before(p.due) {
		return
	}
	if p.due = due; p.timer == nil {
		p.timer = p.system.After(time.Until(due), p.self, &messages.ClientAlarm{})
	} else {
		p.timer.Reset(time.Until(due))
	}
}

// cancelAlarm is also how the actor notes that an alarm has arrived.
func (p *post) cancelAlarm() {
	if p.due = (time.Time{}); p.timer != nil {
		p.timer.Stop()
	}
}
