package mailbox

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupemq/troupe/messages"
)

// Reply answers a request. One without an origin is answered by nobody.
func (s *System) Reply(request *messages.Request, reply *messages.Reply) {
	if to := request.GetOrigin().GetReplyTo(); to != nil {
		reply.Id = request.Id
		s.Send(to, reply)
	}
}

// Refuse answers a request with a failure. An error that has no code counts as unavailability.
func (s *System) Refuse(request *messages.Request, err error) {
	s.Reply(request, &messages.Reply{Failure: messages.AsFailure(err, messages.Code_CODE_UNAVAILABLE)})
}

// Carrier is a message that passes a request on, and with it the duty to answer.
type Carrier interface {
	GetRequest() *messages.Request
}

// bounce answers the requests in a message that no actor will handle.
func (s *System) bounce(message any, code messages.Code, why string) {
	request, _ := message.(*messages.Request)
	if carrier, ok := message.(Carrier); ok {
		request = carrier.GetRequest()
	}
	if request != nil {
		s.Refuse(request, messages.Fail(code, "%s", why))
	}
	// These requests have been decided, so they may have taken effect whatever the code.
	answers, _ := message.(*messages.Answers)
	for _, answer := range answers.GetAnswers() {
		for _, reply := range answer.Replies.Replies {
			s.Send(answer.To, &messages.Reply{Id: reply.Id, Failure: messages.Fail(messages.Code_CODE_INTERRUPTED, "%s", why)})
		}
	}
}

// Ask gives the request an origin, hands it to deliver and waits for the reply, whose failure it
// returns as the error. It must not be called from an actor.
func (s *System) Ask(ctx context.Context, request *messages.Request, deliver func(*messages.Request)) (*messages.Reply, error) {
	replies := make(inbox, 1)
	pid, _ := s.ProcessRegistry.Add(replies, "ask"+s.ProcessRegistry.NextId())
	defer s.ProcessRegistry.Remove(pid)
	request.Origin = &messages.Origin{ReplyTo: pid, Address: request.GetOrigin().GetAddress(), Login: request.GetOrigin().GetLogin()}
	deliver(request)
	select {
	case reply := <-replies:
		if reply.Failure != nil {
			return nil, reply.Failure
		}
		return reply, nil
	case <-ctx.Done():
		return nil, messages.Fail(messages.Code_CODE_TIMEOUT, "no answer in time: %v", context.Cause(ctx))
	}
}

// inbox is an actor.Process that keeps the first reply that it is sent.
type inbox chan *messages.Reply

func (i inbox) SendUserMessage(_ *actor.PID, message any) {
	reply, _ := message.(*messages.Reply)
	if batch, ok := message.(*messages.Replies); ok && len(batch.Replies) > 0 {
		reply = batch.Replies[0]
	}
	if reply != nil {
		select {
		case i <- reply:
		default:
		}
	}
}

func (inbox) SendSystemMessage(*actor.PID, any) {}
func (inbox) Stop(*actor.PID)                   {}
