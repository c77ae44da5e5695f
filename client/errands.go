package client

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/client/internal/link"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/mailbox"
)

// errands is how the actor of a group's member makes its requests.
type errands struct {
	post
	to coordinator
	// now is when the actor took its current message.
	now time.Time
	// replies says what to do with the reply to each request under way; lastID is the latest of them.
	replies map[uint64]func(*messages.Reply)
	lastID  uint64
}

func (a *errands) prepare(system *mailbox.System, self *actor.PID, to coordinator) {
	a.attach(system, self)
	a.to, a.replies = to, map[uint64]func(*messages.Reply){}
}

func (a *errands) takeReplies() {
	a.eachReply(func(reply *messages.Reply) {
		handle := a.replies[reply.Id]
		delete(a.replies, reply.Id)
		handle(reply)
	})
}

// errand is a kind of request, of which one is under way at a time.
type errand struct {
	inFlight  bool
	failures  int
	notBefore time.Time
}

// due reports whether an errand may start now, and otherwise arranges to look again when it may.
func (a *errands) due(e *errand) bool {
	if !e.inFlight && a.now.Before(e.notBefore) {
		a.wakeAt(e.notBefore)
		return false
	}
	return !e.inFlight
}

// run starts an errand, whose failures space out its repetitions.
func (a *errands) run(e *errand, call *link.Call, onReply func(*messages.Reply)) {
	e.inFlight = true
	a.lastID = a.to.Start(call)
	a.replies[a.lastID] = func(reply *messages.Reply) {
		e.inFlight = false
		switch code := reply.Failure.GetCode(); {
		case reply.Failure == nil:
			e.failures = 0
		case code.Retryable() || code == messages.Code_CODE_UNKNOWN_MEMBER:
			e.failures++
			e.notBefore = a.now.Add(link.Backoff(e.failures))
		default:
			e.notBefore = a.now.Add(refusalPause)
		}
		onReply(reply)
	}
}

// refusesForGood reports whether a heartbeat that failed so ends the consumer.
func refusesForGood(code messages.Code) bool {
	switch code {
	case messages.Code_CODE_BAD_REQUEST, messages.Code_CODE_BAD_NAME, messages.Code_CODE_BAD_FILTER, messages.Code_CODE_TOO_LARGE,
		messages.Code_CODE_UNSUPPORTED, messages.Code_CODE_FORBIDDEN, messages.Code_CODE_UNAUTHENTICATED, messages.Code_CODE_LIMIT:
		return true
	default:
		return false
	}
}
